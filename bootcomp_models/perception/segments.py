"""Cuts worn garments out of a photo: S(y, m) in BootComp, Section 3.1."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from bootcomp_models.pixels import to_images, to_tensor
from bootcomp_models.text.categories import ATR, LabelIds

Box = tuple[int, int, int, int]
"""Left, top, right, bottom, with both ends included."""


@dataclass(frozen=True)
class Segment:
    category: str
    box: Box
    area: float  # the share of the photo that the garment covers
    pixels: Tensor  # [3, height, width] in [-1, 1]; exactly 0, a mid grey, outside the garment

    @property
    def image(self) -> Image.Image:
        return to_images(self.pixels[None])[0]


def _grow(first: int, last: int, length: int, limit: int) -> tuple[int, int]:
    """Slides inward at the near edge but is cut short at the far one, as the released weights expect."""
    start = max(0, first - (length - (last - first + 1)) // 2)
    return start, min(limit - 1, start + length - 1)


def framing_box(mask: NDArray[np.bool_]) -> Box:
    """The mask's tight box, grown along one axis to the picture's proportions."""
    height, width = mask.shape
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    left, top, right, bottom = int(columns[0]), int(rows[0]), int(columns[-1]), int(rows[-1])
    across, down = right - left + 1, bottom - top + 1
    if across * height > down * width:
        top, bottom = _grow(top, bottom, across * height // width, height)
    else:
        left, right = _grow(left, right, max(1, down * width // height), width)
    return left, top, right, bottom


def without_specks(mask: NDArray[np.bool_], least_area: float) -> NDArray[np.bool_]:
    """Drop islands that cover less than this share of the picture. One stray pixel would blow up a garment's box."""
    from scipy import ndimage

    islands, _ = ndimage.label(mask, structure=np.ones((3, 3)))
    return mask & (np.bincount(islands.ravel()) >= least_area * mask.size)[islands]


def cut_segments(
    photo: Image.Image, labels: NDArray[np.uint8], ids: LabelIds = ATR, least_area: float = 0.0
) -> list[Segment]:
    """One segment for each category in the label map, which has the photo's size, as the segments do.

    The authors keep every speck, and so does the default `least_area`.
    """
    if labels.shape != (photo.height, photo.width):
        raise ValueError(f"The label map must have the photo's shape, {photo.size[::-1]}, not {labels.shape}.")
    pixels = to_tensor([photo])
    segments = []
    for category, values in ids.items():
        mask = np.isin(labels, values)
        if least_area and mask.any():
            mask = without_specks(mask, least_area)
        if not mask.any():
            continue
        left, top, right, bottom = box = framing_box(mask)
        crop = (pixels * torch.from_numpy(mask))[..., top : bottom + 1, left : right + 1]
        enlarged = F.interpolate(crop, labels.shape, mode="bilinear", align_corners=False, antialias=True)
        segments.append(Segment(category, box, float(mask.mean()), enlarged[0]))
    return segments
