"""The labels that a parser learns, and which of them each value in a source's label files may be."""

from collections.abc import Mapping, Sequence
from typing import Any

from bootcomp_models.keys import key_of
from bootcomp_models.text.categories import ARM, FACE, LEG, OUTERWEAR, SKIN, UPPER, body_part, category_of, same_word
from bootcomp_pipeline.project.categories import Categories
from bootcomp_pipeline.sources.schemes import names_in, spellings_for

BACKGROUND = "background"

Files = Sequence[Mapping[str, Any]]
"""A photo's `labels`."""

_FINER = {UPPER: (OUTERWEAR,), SKIN: (FACE, ARM, LEG)}


class LabelSets:
    def __init__(self, categories: Categories, photos: Sequence[Files]) -> None:
        self._categories, files = categories, [file for each in photos for file in each]
        meanings = {scheme: self._meanings(scheme) for scheme in sorted({file["scheme"] for file in files} - {None})}
        seen = {file["category"] for file in files} | {name for names in meanings.values() for name in names}
        garments = [name for name in categories.spellings if name in seen]
        body = sorted(name for name in seen - {*garments, BACKGROUND} if name)
        self.labels = [BACKGROUND, *garments, *(name for name in body if name != SKIN or not {*_FINER[SKIN]} <= seen)]
        self.has_garments, self.key = bool(garments), key_of(self.labels, [*meanings.values()])

    def _meanings(self, scheme: str) -> list[str | None]:
        """None is a word that could be anything, such as "suit"."""
        spellings, other = spellings_for(scheme, self._categories), self._categories.other
        return [BACKGROUND] + [
            category_of(name, spellings)
            or body_part(name)
            or (BACKGROUND if any(same_word(name, word) for word in other) else None)
            for name in names_in(scheme)[1:]
        ]

    def of_scheme(self, scheme: str | None) -> list[set[str]]:
        """By value. What a scheme has no label for may lie under its broader label, or else in its background."""
        if scheme is None:
            return [{*self.labels}]
        meanings = self._meanings(scheme)
        lacking = {*self.labels} - {*meanings}
        broad = {name: {name, *lacking.intersection(_FINER.get(name, ()))} for name in meanings if name}
        covered = set[str]().union(*broad.values(), [SKIN] * bool(broad.keys() & {*_FINER[SKIN]}))
        broad[BACKGROUND] |= lacking - covered
        return [(broad[name] & {*self.labels} if name else None) or {*self.labels} for name in meanings]
