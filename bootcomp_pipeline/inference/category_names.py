"""From the category that a user types to the one that a model has learnt."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from bootcomp_models.errors import BootCompError
from bootcomp_models.text.categories import same_word, stand_in
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.project.categories import Categories


@dataclass(frozen=True)
class LearntCategories:
    """A model is told the category as text, so any other word would be one that it has never seen."""

    model: str  # what to call it in a message
    names: Sequence[str]
    vocabulary: Categories
    override: str = "pass --categories-as-typed"

    def __call__(self, typed: str) -> str:
        if exact := [name for name in self.names if same_word(typed, name)]:
            return typed if typed in exact else exact[0]
        meanings = Vocabulary(self.vocabulary).choices(typed)
        if self.vocabulary.has_layers:
            meanings = [*dict.fromkeys(stand_in(name, self.names) for name in meanings)]
        learnt = [name for name in meanings if name in self.names]
        if len(learnt) == len(meanings) == 1:
            return learnt[0]
        words = {word: name for name in self.names for word in (name, *self.vocabulary.spellings.get(name, ()))}
        nearest = learnt or [*dict.fromkeys(words[word] for word in get_close_matches(typed.lower(), words))]
        hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
        raise BootCompError(
            f"The {self.model} was not trained on the category '{typed}'.{hint}\n"
            f"Use one of: {', '.join(self.names)}. To use your own word anyway, {self.override}."
        )
