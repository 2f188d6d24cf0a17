"""Garment categories, and the words and label ids that people, parsers and corpora have for them."""

import re
from collections.abc import Container, Mapping, Sequence

from bootcomp_models.errors import BootCompError

Spellings = Mapping[str, Sequence[str]]
LabelIds = Mapping[str, tuple[int, ...]]
"""For each category, the values that mean it in a label map."""

HAT = "hat"
SUNGLASSES = "sunglasses"
UPPER = "upper garment"
OUTERWEAR = "outerwear"
SKIRT = "skirt"
PANTS = "pants"
DRESS = "dress"
SHOES = "shoes"
BAG = "bag"
SCARF = "scarf"


def _words(text: str) -> list[str]:
    return text.split(", ")


# The default vocabulary: each category with its other names, parsers' labels included. Segments are cut in this order.
SPELLINGS: Spellings = {
    HAT: _words("cap, beanie, headwear"),
    SUNGLASSES: _words("glasses, eyeglasses, eyewear"),
    UPPER: _words(
        "top, t-shirt, tee, shirt, blouse, polo, sweater, jumper, pullover, knitwear, cardigan, hoodie, sweatshirt, "
        "vest, jacket, blazer, coat, outerwear, outwear, upper body, upper-clothes"
    ),
    SKIRT: [],
    PANTS: _words("trousers, jeans, shorts, leggings, chinos, joggers"),
    DRESS: _words("gown, jumpsuit, romper"),
    SHOES: _words("boots, sneakers, trainers, sandals, heels, loafers, footwear, left-shoe, right-shoe"),
    BAG: _words("handbag, backpack, purse, tote"),
    SCARF: _words("scarves, shawl, neckwear"),
}

_OUTER = _words("coat, jacket, blazer, cardigan, outwear, cape, parka, anorak, raincoat, overcoat, poncho, gilet")
_MORE = {
    HAT: _words("fascinator, turban, beret, headdress"),
    UPPER: _words("longsleeve, jersey, tank, tunic, camisole"),
    SKIRT: ["skort"],
    PANTS: ["sweatpants"],
    DRESS: _words("overalls, dungarees, playsuit, dirndl"),
    SHOES: _words("pumps, wedges, flats, clogs, slippers, mules"),
    BAG: ["clutch"],
}
# With more words, and with a coat as a garment of its own.
WIDER_SPELLINGS: Spellings = {
    name: [word for word in words if word not in (OUTERWEAR, *_OUTER)] + _MORE.get(name, [])
    for name, words in SPELLINGS.items()
} | {OUTERWEAR: _OUTER}

FACE, HAIR, ARM, LEG = BODY = ("face", "hair", "arm", "leg")
SKIN = "skin"  # for labels that do not tell the face, arms and legs apart

# The names of the ATR labels, by id, as the clothes SegFormers spell them.
ATR_NAMES = _words(
    "Background, Hat, Hair, Sunglasses, Upper-clothes, Skirt, Pants, Dress, Belt, Left-shoe, Right-shoe, Face, "
    "Left-leg, Right-leg, Left-arm, Right-arm, Bag, Scarf"
)


def _letters(word: str) -> str:
    return re.sub(r"[\W_]", "", word.casefold())


def same_word(first: str, second: str) -> bool:
    """Letter case, spaces, punctuation and a plural ending do not count."""
    shorter, longer = sorted((_letters(first), _letters(second)), key=len)
    return bool(shorter) and longer in (shorter, f"{shorter}s", f"{shorter}es")


def category_of(word: str, spellings: Spellings = SPELLINGS) -> str | None:
    """A category's own name wins over another category's spelling."""
    names = [*((name, name) for name in spellings), *((each, name) for name in spellings for each in spellings[name])]
    return next((category for spelling, category in names if same_word(word, spelling)), None)


def body_part(label: str) -> str | None:
    """A "leg warmer" or a "hair accessory" is none."""
    words = [word for word in re.split(r"[\W_]+", label.lower()) if word not in ("left", "right", "and", "neck")]
    return next((part for part in (*BODY, SKIN) if words and same_word(words[-1], part)), None)


def stand_in(category: str, known: Container[str]) -> str:
    """To a model or a parser that does not know outerwear, a coat is an upper garment."""
    return UPPER if category == OUTERWEAR and category not in known else category


def without_outerwear(spellings: Spellings) -> Spellings:
    merged = {**spellings, UPPER: [*spellings.get(UPPER, ()), OUTERWEAR, *spellings.get(OUTERWEAR, ())]}
    return {name: words for name, words in merged.items() if name != OUTERWEAR}


def slot_of(category: str) -> str:
    """The default category that is worn in the same place on the body."""
    spellings = {**WIDER_SPELLINGS, PANTS: [*WIDER_SPELLINGS[PANTS], "lower garment", "lower body", "bottoms"]}
    if slot := category_of(category, spellings):
        return slot
    known = ", ".join(SPELLINGS)
    raise BootCompError(f"Try-on does not know where '{category}' is worn. Give a mask, or use one of: {known}.")


def label_ids(names: Mapping[int, str], spellings: Spellings = SPELLINGS) -> LabelIds:
    """Match a label map's own names to the categories, leaving out the categories that it does not have."""
    meanings = {label: category_of(name, spellings) for label, name in sorted(names.items())}
    found = {category: tuple(label for label in meanings if meanings[label] == category) for category in spellings}
    return {category: labels for category, labels in found.items() if labels}


ATR = label_ids(dict(enumerate(ATR_NAMES)))
