"""Parses users' photos, which may show anybody or nobody, into label maps at a working size."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.images import Fit, fit_image, fit_labels, settled_fit
from bootcomp_models.perception.detector import Box, Detector, main_person
from bootcomp_models.perception.parser import Parser

_MARGIN = 0.06  # of the person's height: room for a hat or a bag
_LONGEST_SIDE = 1024

Edges = tuple[int, int, int, int]


def _edges(person: Box, size: tuple[int, int], least_ratio: float = 0) -> Edges:
    """In pixels, with a margin, and widened towards that ratio of width to height."""
    left, top, right, bottom = np.multiply(person, [*size, *size])
    margin = _MARGIN * (bottom - top)
    across = max(margin, (least_ratio * (bottom - top + 2 * margin) - (right - left)) / 2)
    grown = np.clip([left - across, top - margin, right + across + 1, bottom + margin + 1], 0, [*size, *size])
    return int(grown[0]), int(grown[1]), int(grown[2]), int(grown[3])


def for_parsing(photo: Image.Image) -> Image.Image:
    """No parser sees more, and a batch of 200-megapixel photos would fill the memory."""
    scale = min(1, _LONGEST_SIDE / max(photo.size))
    return photo.resize((max(1, round(photo.width * scale)), max(1, round(photo.height * scale))), reducing_gap=3)


class MainPersonParser:
    def __init__(self, parser: Parser, detector: Detector | None, height: int, width: int, fit: Fit) -> None:
        self.parser, self._detector, self._size, self._fit = parser, detector, (height, width), fit

    def prepare(self, photo: Image.Image) -> Image.Image:
        """What to call it with. Other parsers than our own read the working size, as the authors' did."""
        if self._detector or self.parser.is_trained:
            return for_parsing(photo)
        return fit_image(photo, *self._size, self._fit)

    def __call__(self, photos: Sequence[Image.Image]) -> list[NDArray[np.uint8] | UnreadableImage]:
        """Each photo's labels, or why it has no main person."""
        people = [self._detector(photo) if self._detector else [Box(0, 0, 1, 1)] for photo in photos]
        found = [*zip(photos, map(main_person, people), people, strict=True)]
        crops = [photo.crop(_edges(main, photo.size, 2 / 3)) for photo, main, _ in found if isinstance(main, Box)]
        parsed = iter(self.parser(crops))
        return [
            self._placed(next(parsed), photo.size, main, is_alone=len(everyone) == 1) if isinstance(main, Box) else main
            for photo, main, everyone in found
        ]

    def _placed(
        self, labels: NDArray[np.uint8], size: tuple[int, int], main: Box, *, is_alone: bool
    ) -> NDArray[np.uint8]:
        (whole := Image.new("L", size)).paste(Image.fromarray(labels), _edges(main, size, 2 / 3)[:2])
        if not is_alone:
            own, whole = whole.crop(edges := _edges(main, size)), Image.new("L", size)
            whole.paste(own, edges[:2])
        return fit_labels(whole, *self._size, settled_fit(self._fit, size, *self._size))
