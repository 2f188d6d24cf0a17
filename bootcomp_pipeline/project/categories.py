"""The settings' vocabulary of garment categories, and the built-in ones that it extends."""

from itertools import chain
from typing import Any, Literal, Self

from pydantic import model_validator

from bootcomp_models.text.categories import (
    BAG,
    DRESS,
    HAT,
    PANTS,
    SCARF,
    SHOES,
    SKIRT,
    SPELLINGS,
    SUNGLASSES,
    WIDER_SPELLINGS,
)
from bootcomp_pipeline.project.section import Section

OTHER = "other"

# A project names the vocabulary that it builds on, so these never change. A wider one gets a new name.
_VOCABULARIES: dict[str, dict[str, Any]] = {
    "none": {"spellings": {}, "coarse": {}, "other": []},
    "fashion-1": {
        "spellings": {name: list(words) for name, words in SPELLINGS.items()},
        "coarse": {
            "lower body": [SKIRT, PANTS],
            "lower garment": [SKIRT, PANTS],
            "bottoms": [SKIRT, PANTS],
            "whole body": [DRESS, OTHER],
            "head": [HAT, SUNGLASSES, OTHER],
            "neck": [SCARF, OTHER],
            "feet": [SHOES, OTHER],
            "accessories": [HAT, SUNGLASSES, BAG, SCARF, OTHER],
            "hands": [OTHER],
            "waist": [OTHER],
        },
        "other": ["belt", "gloves", "socks", "tie", "necklace", "earrings", "bracelet", "ring", "watch", "swimwear"],
    },
}
_FIRST = _VOCABULARIES["fashion-1"]
_ANYTHING = [*WIDER_SPELLINGS, OTHER]
# From Google's apparel taxonomy. Unlike those in "other", these are not offered to the classifier.
_NO_SINGLE_GARMENT = (
    "underwear, lingerie, hosiery, sleepwear, loungewear, pajamas, suit, tuxedo, uniform, outfit, outfit sets, "
    "costume, leotard, unitard, bodysuit, skinsuit, bibs, chaps, coveralls, kimono, yukata, sari, lehenga, "
    "diaper covers, baby one-pieces, jewelry, jewellery, mittens, warmers, muffs, earmuffs, balaclava, bandana, "
    "headties, arm warmers & sleeves, necktie, suspenders, cufflinks, buckles, clips, studs, stays, buttons, fans, "
    "handkerchief, leis, sashes, wristband, gaiters, veil, baby protective wear, maternity belts & support bands, "
    "hair accessories, shoe accessories, costumes & accessories, handbag & wallet accessories, "
    "traditional clothing accessories, badge & pass holders, business card cases, gift card"
)
_VOCABULARIES["fashion-2"] = {
    "spellings": {name: list(words) for name, words in WIDER_SPELLINGS.items()},
    "coarse": {
        **_FIRST["coarse"],
        **dict.fromkeys(("apparel", "apparel & accessories", "clothing", "clothes", "activewear"), _ANYTHING),
        "clothing accessories": _FIRST["coarse"]["accessories"],
        "one-pieces": [DRESS, OTHER],
        **{word: [OTHER] for word in _NO_SINGLE_GARMENT.split(", ")},
    },
    "other": [*_FIRST["other"], "bra", "panties", "stockings", "tights", "umbrella", "wallet"],
}
NEWEST_VOCABULARY = "fashion-2"


class Categories(Section):
    extends: Literal["fashion-1", "fashion-2", "none"] = "fashion-1"
    """The built-in vocabulary that is added to the entries below. To delete built-in entries, first set "none"."""
    spellings: dict[str, list[str]] = {}
    """Each category, with the synonyms that catalogues and parsers' labels may use for it."""
    coarse: dict[str, list[str]] = {}
    """Broad words, each with the categories that the classifier chooses among. "other" means none of them."""
    other: list[str] = []
    """Kinds of product that belong to no category, and are skipped."""

    @property
    def has_layers(self) -> bool:
        """Whether its outerwear is the built-in one, for which an upper garment can stand in."""
        return self.extends == "fashion-2"

    @model_validator(mode="after")
    def _add_to_the_built_in(self) -> Self:
        """A word that the project gives a meaning loses its built-in one."""
        built_in = _VOCABULARIES[self.extends]
        claimed = {*self.spellings, *chain(*self.spellings.values()), *self.coarse, *self.other}

        def joined(usual: list[str], own: list[str]) -> list[str]:
            return [*dict.fromkeys([*(word for word in usual if word in own or word not in claimed), *own])]

        spellings = {
            name: joined(built_in["spellings"].get(name, []), self.spellings.get(name, []))
            for name in built_in["spellings"] | self.spellings
        }
        if not spellings:
            raise ValueError('spellings must list at least one category when extends is "none"')
        vars(self).update(
            spellings=spellings, coarse=built_in["coarse"] | self.coarse, other=joined(built_in["other"], self.other)
        )
        return self
