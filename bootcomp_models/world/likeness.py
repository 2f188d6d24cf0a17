"""The world's measure of whether a picture shows the right garment: colours and pattern, with no learned model.

It reads only the pixels inside a mask, and ignores shape and scale, so a worn garment compares with a product view.
"""

from dataclasses import dataclass, replace
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bootcomp_models.world.cast import PATTERNS, Garment, random_garment
from bootcomp_models.world.drawing import PRODUCT_BACKDROP, draw_product

Mask = NDArray[np.bool_]

_LEAST_PIXELS = 20
_QUANTILES = np.linspace(0.1, 0.9, 9)
_AXES = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1], [1, -1, 0], [0, 1, -1], [1, 0, -1]], dtype=float)
_AXES /= np.linalg.norm(_AXES, axis=1, keepdims=True)
_PATTERN_WEIGHT = 0.2
_FULL_CONTRAST = 0.1  # cloth whose colours spread less than this counts, in proportion, as plain


@dataclass(frozen=True)
class Look:
    colours: NDArray[np.floating]  # quantiles of the colours along fixed axes
    pattern: NDArray[np.floating]  # contrast, then the direction of the edges, in the structure tensor's terms

    def distance(self, other: "Look") -> float:
        colour = np.abs(self.colours - other.colours).mean()  # a sliced Wasserstein distance
        return float(colour + _PATTERN_WEIGHT * np.linalg.norm(self.pattern - other.pattern))


def _eroded(mask: Mask) -> Mask:
    padded = np.pad(mask, 1)
    return mask & padded[2:, 1:-1] & padded[:-2, 1:-1] & padded[1:-1, 2:] & padded[1:-1, :-2]


def look_of(image: Image.Image, mask: Mask) -> Look | None:
    """None if the mask is all but empty. Its rim is left out, since that mixes with the surroundings."""
    inside = _eroded(_eroded(mask))
    if inside.sum() < _LEAST_PIXELS:
        return None
    pixels = np.asarray(image) / 255
    down, across = (gradient[inside] for gradient in np.gradient(pixels, axis=(0, 1)))
    xx, yy, xy = (across**2).sum(), (down**2).sum(), (across * down).sum()
    # Stripes give (1, 0), hoops (-1, 0), diagonals (0, 1) and checks (0, 0).
    direction = np.array([xx - yy, 2 * xy]) / (xx + yy + 1e-9)
    quantiles = np.quantile(pixels[inside] @ _AXES.T, _QUANTILES, axis=0)
    contrast = min(1.0, float((quantiles[-2] - quantiles[1]).max()) / 2 / _FULL_CONTRAST)
    return Look(quantiles, contrast * np.array([1.0, *direction]))


def product_look(image: Image.Image) -> Look | None:
    """The look of whatever differs from the white backdrop."""
    return look_of(image, np.abs(np.asarray(image) - np.array(PRODUCT_BACKDROP)).max(axis=-1) > 48)


def line_up(garment: Garment) -> list[Garment]:
    """Nine other garments of its category, three of which have its colours in another pattern."""
    rng = Random(repr(garment))
    patterns = rng.sample([pattern for pattern in PATTERNS if pattern != garment.pattern], 3)
    strangers = [random_garment(rng, garment.category) for _ in range(6)]
    return [*(replace(garment, pattern=pattern) for pattern in patterns), *strangers]


def true_look(garment: Garment) -> Look:
    look = product_look(draw_product(garment).image)
    assert look is not None, garment
    return look


def picks_out(look: Look | None, garment: Garment) -> bool:
    """Whether the true garment is strictly nearer than all nine others. A garment that is absent is a miss."""
    if look is None:
        return False
    return look.distance(true_look(garment)) < min(look.distance(true_look(other)) for other in line_up(garment))
