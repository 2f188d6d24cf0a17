"""Garment categories, and the label ids that parsers and corpora give them."""

from collections.abc import Mapping

LabelIds = Mapping[str, tuple[int, ...]]
"""For each category, the values that mean it in a label map."""

HAT = "hat"
SUNGLASSES = "sunglasses"
UPPER = "upper garment"
SKIRT = "skirt"
PANTS = "pants"
DRESS = "dress"
SHOES = "shoes"
BAG = "bag"
SCARF = "scarf"

# The names of the ATR labels, by id, as the clothes SegFormers spell them.
ATR_NAMES = (
    "Background", "Hat", "Hair", "Sunglasses", "Upper-clothes", "Skirt", "Pants", "Dress", "Belt",
    "Left-shoe", "Right-shoe", "Face", "Left-leg", "Right-leg", "Left-arm", "Right-arm", "Bag", "Scarf",
)  # fmt: skip

# What parsers call each category, in lower case. Segments are cut in this order.
LABEL_NAMES: Mapping[str, tuple[str, ...]] = {
    HAT: ("hat",),
    SUNGLASSES: ("sunglasses",),
    UPPER: ("upper-clothes", "coat"),
    SKIRT: ("skirt",),
    PANTS: ("pants",),
    DRESS: ("dress",),
    SHOES: ("left-shoe", "right-shoe"),
    BAG: ("bag",),
    SCARF: ("scarf",),
}


def label_ids(names: Mapping[int, str]) -> LabelIds:
    """Match a parser's own label names to the categories, leaving out those it does not know."""
    found = {
        category: tuple(label for label, name in names.items() if name.lower() in spellings)
        for category, spellings in LABEL_NAMES.items()
    }
    return {category: labels for category, labels in found.items() if labels}


ATR = label_ids(dict(enumerate(ATR_NAMES)))
