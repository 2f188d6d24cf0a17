"""What a source's word for a product may mean, in the project's categories."""

import math
import re
from collections.abc import Sequence
from functools import cache

from bootcomp_models.text.categories import category_of, same_word
from bootcomp_pipeline.project.categories import OTHER, Categories


class Vocabulary:
    def __init__(self, categories: Categories) -> None:
        self._categories = categories
        self.choices = cache(self._choices)

    def _meanings(self, word: str) -> list[str]:
        known = self._categories
        if category := category_of(word, known.spellings):
            return [category]
        for coarse, names in known.coarse.items():
            if same_word(word, coarse):
                return [name for name in names if name in known.spellings or name == OTHER]
        return [OTHER] if any(same_word(word, other) for other in (OTHER, *known.other)) else []

    def _choices(self, text: str | None) -> list[str]:
        """One category if the text is clear, several if the classifier must choose, and none if it is unknown."""
        if text is None:
            return [*self._categories.spellings, OTHER]
        if meanings := self._meanings(text):
            return meanings
        if ">" in text and self._categories.has_layers:
            # In a taxonomy's path the last known step decides, but a "wig cap" under "hair accessories" is no hat.
            steps = [found for step in text.split(">") if (found := self._choices(step))]
            return [OTHER] if [OTHER] in steps else next(reversed(steps), [])
        # "Women > Tops" and "running shoes" end in what they are. "Tops & dresses" and "dress shirt" leave a choice.
        words = [self._meanings(word) for word in re.findall(r"[\w-]+", text)]
        return list(dict.fromkeys(name for names in words for name in names)) if words and words[-1] else []

    def clearest(self, texts: Sequence[str]) -> str | None:
        """Of a product's several names, the first of those that leave the least choice."""
        return min(texts, key=lambda text: len(self.choices(text)) or math.inf, default=None)

    def labels(self, choices: list[str]) -> dict[str, str]:
        """The words that the classifier compares a picture with, each with the choice that it stands for."""
        known = self._categories
        return {
            word: choice
            for choice in choices
            for word in (known.other if choice == OTHER else (choice, *known.spellings[choice]))
        }
