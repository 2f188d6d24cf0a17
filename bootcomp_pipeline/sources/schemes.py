"""The names of the labels in a source's own label maps, by id."""

from collections.abc import Sequence

from bootcomp_models.text.categories import ATR_NAMES, Spellings, without_outerwear
from bootcomp_models.text.prompts import well_formed
from bootcomp_pipeline.project.categories import Categories

ATR, VITON_HD, MULTIMODAL = "atr", "viton-hd", "deepfashion-multimodal"

SCHEMES: dict[str, list[str]] = {
    ATR: ATR_NAMES,
    # LIP's labels, but for two. Every product of VITON-HD is a top, and the dataset's own loader counts LIP's dress (6)
    # as one. LIP's jumpsuit (10) marks the neck.
    VITON_HD: [
        "background", "hat", "hair", "glove", "sunglasses", "upper-clothes", "upper-clothes", "coat", "socks", "pants",
        "neck", "scarf", "skirt", "face", "left-arm", "right-arm", "left-leg", "right-leg", "left-shoe", "right-shoe",
    ],
    MULTIMODAL: [
        "background", "top", "outerwear", "skirt", "dress", "pants", "leggings", "headwear", "eyeglasses", "neckwear",
        "belt", "footwear", "bag", "hair", "face", "skin", "ring", "wrist wear", "socks", "gloves", "necklace",
        "romper", "earrings", "tie",
    ],
}  # fmt: skip
MOST_LABELS = 256


def scheme_of(names: Sequence[str]) -> str:
    """A source's own scheme is the list itself, so that what is stored needs no other file."""
    return well_formed("\n".join(["", *names]))


def spellings_for(scheme: str, categories: Categories) -> Spellings:
    """A coat in VITON-HD is the top that its product photo shows."""
    is_merged = scheme == VITON_HD and categories.has_layers
    return without_outerwear(categories.spellings) if is_merged else categories.spellings


def names_in(scheme: str) -> list[str]:
    return SCHEMES.get(scheme) or scheme.split("\n")[1:]
