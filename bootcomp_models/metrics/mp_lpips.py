"""Matched-points LPIPS (Chen et al., Magic Clothing), for a garment of any category and a picture of any size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import ndimage
from torch import Tensor

from bootcomp_models.files.label_maps import Mask
from bootcomp_models.metrics.regions import product_mask
from bootcomp_models.perception.lpips import Lpips, squared_distance
from bootcomp_models.pixels import to_tensor

Matcher = Callable[[Image.Image], Tensor]
"""A square picture's features, as [channels, rows, columns]."""

# The original's lengths in pixels, which shrink with a smaller picture.
_SIDE, _GRID, _PATCH, _REACH = 512, 40, 33, 8


@dataclass(frozen=True)
class Product:
    """The grid points on a product photo."""

    features: Tensor  # [points, channels]
    patches: Tensor  # their LPIPS embeddings


@dataclass(frozen=True)
class Worn:
    pixels: Tensor
    near: Mask  # the garment and a margin around it
    features: Tensor  # as the matcher gives them
    lengths: Tensor  # of the features, once they are enlarged to every pixel


class MpLpips:
    def __init__(self, lpips: Lpips, matcher: Matcher, longest_side: int) -> None:
        self._lpips, self._matcher, self._side = lpips, matcher, min(_SIDE, longest_side)
        self._patch = max(lpips.least_side, round(_PATCH * self._side / _SIDE)) | 1
        self._grid, self._reach = round(_GRID * self._patch / _PATCH), round(_REACH * self._side / _SIDE)
        white = torch.ones(1, 3, self._patch, self._patch)
        self.miss = float(squared_distance(lpips.embed(white), lpips.embed(-white)))

    def _alone(self, image: Image.Image, mask: Mask) -> tuple[Image.Image, Mask]:
        """Square, and black but for the garment. A mask of one pixel survives."""
        size = (self._side, self._side)
        share = np.asarray(Image.fromarray(mask.astype(np.float32)).resize(size, Image.Resampling.BOX))
        mask = share >= share.max() / 2
        return Image.fromarray(np.asarray(image.resize(size, Image.Resampling.BICUBIC)) * mask[..., None]), mask

    def _enlarged(self, maps: Tensor) -> Tensor:
        return F.interpolate(maps[None], (self._side, self._side), mode="bilinear")[0]

    def _patches(self, pixels: Tensor, points: list[tuple[int, int]]) -> Tensor:
        padded, side = F.pad(pixels, [self._patch // 2] * 4, value=-1), self._patch
        return self._lpips.embed(torch.stack([padded[:, y : y + side, x : x + side] for y, x in points]))

    def product(self, image: Image.Image) -> Product:
        alone, mask = self._alone(image, product_mask(image))
        lines = range(self._grid // 2, self._side, self._grid)
        points = [(y, x) for y in lines for x in lines if mask[y, x]]
        if not points:  # a thin belt can pass between them, so its innermost point stands in
            points = [divmod(int(ndimage.distance_transform_edt(mask).argmax()), self._side)]
        maps = self._matcher(alone)
        places = (maps.new_tensor(points).flip(1) + 0.5) * 2 / self._side - 1
        features = F.grid_sample(maps[None], places[None, None], padding_mode="border", align_corners=False)
        return Product(features[0, :, 0].T, self._patches(to_tensor([alone])[0], points))

    def worn(self, person: Image.Image, mask: Mask) -> Worn:
        alone, mask = self._alone(person, mask)
        features = self._matcher(alone)
        squares = torch.stack([self._enlarged(some).square().sum(dim=0) for some in features.split(32)])
        near = ndimage.maximum_filter(mask, 2 * self._reach + 1)
        return Worn(to_tensor([alone])[0], near, features, squares.sum(dim=0).sqrt().clamp_min(1e-12))

    def __call__(self, product: Product, worn: Worn) -> float:
        # Enlarging is linear, so the dot products can be taken first, at the matcher's own size.
        cosines = self._enlarged(torch.einsum("pc,chw->phw", product.features, worn.features)) / worn.lengths
        matches = [divmod(place, self._side) for place in cosines.flatten(1).argmax(dim=1).tolist()]
        distances = squared_distance(product.patches, self._patches(worn.pixels, matches)).cpu().numpy()
        return float(np.where([worn.near[match] for match in matches], distances, self.miss).mean())
