"""Who and what is in the world: garments, people and poses, each a function of a seed."""

import colorsys
from dataclasses import dataclass
from random import Random

from bootcomp_models.text.categories import BAG, DRESS, HAT, PANTS, SCARF, SHOES, SKIRT, SUNGLASSES, UPPER
from bootcomp_models.text.prompts import outfit_prompt

Colour = tuple[int, int, int]

PATTERNS = ("plain", "hoops", "stripes", "diagonals", "checks")
BACKDROPS: dict[str, Colour] = {
    "grey": (214, 214, 218),
    "blue": (190, 216, 242),
    "green": (196, 232, 202),
    "pink": (246, 204, 216),
    "yellow": (246, 236, 186),
    "lilac": (216, 202, 242),
}
_HAIR: tuple[Colour, ...] = ((32, 26, 24), (88, 56, 34), (150, 72, 36), (206, 168, 92), (150, 150, 154))
_LIGHTEST_SKIN, _DARKEST_SKIN = (250, 212, 184), (96, 60, 40)
_LEAST_CONTRAST = 60  # in 8-bit luma, between a garment's two colours


@dataclass(frozen=True)
class Garment:
    category: str
    pattern: str
    colours: tuple[Colour, Colour]
    long: bool  # the longer of the category's two cuts


@dataclass(frozen=True)
class Pose:
    """Lengths are in pixels of a 128x96 picture; angles are in degrees from hanging straight down."""

    shift: float
    scale: float
    arms: tuple[float, float]
    legs: tuple[float, float]
    bag_side: int  # -1 or 1


@dataclass(frozen=True)
class Person:
    outfit: tuple[Garment, ...]
    pose: Pose
    build: float  # half the width of the torso
    skin: Colour
    hair: Colour
    backdrop: str

    @property
    def caption(self) -> str:
        """Names the categories but never their looks, which must come from the reference pictures."""
        return f"{outfit_prompt(garment.category for garment in self.outfit)}, {self.backdrop} backdrop"


def _dye(rng: Random) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.4, 1), rng.uniform(0.25, 1))
    return round(255 * red), round(255 * green), round(255 * blue)


def _luma(colour: Colour) -> float:
    return 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]


def random_garment(rng: Random, category: str) -> Garment:
    """Colours are continuous, so two seeds never give the same garment."""
    first, second = _dye(rng), _dye(rng)
    while abs(_luma(first) - _luma(second)) < _LEAST_CONTRAST:
        second = _dye(rng)
    pattern = "plain" if category == SUNGLASSES else rng.choice(PATTERNS)
    return Garment(category, pattern, (first, second), long=rng.random() < 0.5)


def random_outfit(rng: Random) -> tuple[Garment, ...]:
    """At least three garments, not counting sunglasses."""
    body = rng.choices([[UPPER, PANTS], [UPPER, SKIRT], [DRESS]], weights=[5, 3, 2])[0]
    extras = [category for category in (HAT, BAG, SCARF) if rng.random() < 0.2]
    if body == [DRESS] and not extras:
        extras = [rng.choice((HAT, BAG, SCARF))]
    if rng.random() < 0.1:
        extras.append(SUNGLASSES)
    return tuple(random_garment(rng, category) for category in (*body, SHOES, *extras))


def random_person(rng: Random, outfit: tuple[Garment, ...] | None = None) -> Person:
    tone = rng.random()
    red, green, blue = (
        round(light + tone * (dark - light)) for light, dark in zip(_LIGHTEST_SKIN, _DARKEST_SKIN, strict=True)
    )
    pose = Pose(
        shift=rng.uniform(-6, 6),
        scale=rng.uniform(0.94, 1.0),
        arms=(rng.uniform(10, 42), rng.uniform(10, 42)),
        legs=(rng.uniform(1, 9), rng.uniform(1, 9)),
        bag_side=rng.choice((-1, 1)),
    )
    return Person(
        outfit=outfit or random_outfit(rng),
        pose=pose,
        build=rng.uniform(15.5, 19),
        skin=(red, green, blue),
        hair=rng.choice(_HAIR),
        backdrop=rng.choice(list(BACKDROPS)),
    )


def resident(name: str) -> Person:
    """The person of this name. The shipped models were trained on other people only."""
    return random_person(Random(f"resident/{name}"))
