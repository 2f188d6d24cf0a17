"""A window of the working proportions on a photo of any size. Does not import torch."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, as Pillow has them."""


@dataclass(frozen=True)
class Frame:
    """Where the subject is too wide or too tall for any crop, the window reaches past the photo."""

    in_photo: Box  # the part of the photo that it shows
    in_window: Box  # where that lies at the working size
    size: tuple[int, int]

    @classmethod
    def around(cls, subject: NDArray[np.bool_], photo: tuple[int, int], size: tuple[int, int]) -> "Frame":
        """The largest crop that holds the subject, whose mask may be a smaller copy of the photo."""
        corners = np.array(Image.fromarray(subject).getbbox()).reshape(2, 2) * np.divide(photo, subject.shape[::-1])
        scale = max(np.divide(photo, size).min(), (np.ptp(corners, axis=0) / size).max())
        extent = scale * np.array(size)
        slack = photo - extent
        start = np.clip(corners.mean(axis=0) - extent / 2, np.minimum(slack, 0), np.maximum(slack, 0))
        shown = np.clip([start, start + extent], 0, photo).round()
        placed = np.clip(((shown - start) / scale).round(), 0, size)
        return cls(_box(shown), _box(placed), size)

    def cut(self, image: Image.Image, padding: Literal["edge", "constant"] = "edge") -> Image.Image:
        left, top, right, bottom = self.in_window
        inner = np.asarray(image.crop(self.in_photo).resize((right - left, bottom - top), Image.Resampling.BICUBIC))
        margins = [(top, self.size[1] - bottom), (left, self.size[0] - right), (0, 0)]
        return Image.fromarray(np.pad(inner, margins[: inner.ndim], padding))

    def laid_on(self, photo: Image.Image, window: Image.Image) -> Image.Image:
        """The reverse of `cut`, on a copy of the photo."""
        left, top, right, bottom = self.in_photo
        whole = photo.copy()
        whole.paste(
            window.crop(self.in_window).resize((right - left, bottom - top), Image.Resampling.BICUBIC), self.in_photo
        )
        return whole


def _box(corners: NDArray[np.floating]) -> Box:
    left, top, right, bottom = map(int, corners.ravel())
    return left, top, max(right, left + 1), max(bottom, top + 1)
