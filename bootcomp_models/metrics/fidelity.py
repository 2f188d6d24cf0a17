"""How faithfully generated people wear their reference garments: MP-LPIPS, DINO and M-DINO."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import Any

from PIL import Image
from torch import Tensor

from bootcomp_models.embedding import Embedder, cosine_distance
from bootcomp_models.files.label_maps import Mask
from bootcomp_models.images import fit_image
from bootcomp_models.metrics.intervals import mean_of
from bootcomp_models.metrics.mp_lpips import MpLpips, Product
from bootcomp_models.metrics.regions import garment_region

_PRODUCTS_KEPT = 64


@dataclass(frozen=True)
class Match:
    """One reference garment against the picture that was generated for it."""

    category: str
    absent: bool
    mp_lpips: float
    dino: float
    dino_whole_image: float


class Fidelity:
    """Outfits are judged one at a time, so no figure depends on a batch or on their order."""

    def __init__(
        self, embed: Embedder, mp_lpips: MpLpips, load: Callable[[str], Image.Image], size: tuple[int, int]
    ) -> None:
        self._embed, self._mp_lpips, self._load, self._size = embed, mp_lpips, load, size
        self._reference = lru_cache(_PRODUCTS_KEPT)(self._read_reference)

    def _read_reference(self, name: str) -> tuple[Tensor, Product]:
        image = self._load(name)
        image.thumbnail((1024, 1024))
        return self._embed([fit_image(image, *self._size)])[0], self._mp_lpips.product(image)

    def missing(self, categories: Sequence[str]) -> list[Match]:
        """For an outfit that has no picture at all."""
        return [Match(category, True, self._mp_lpips.miss, 0.0, 0.0) for category in categories]

    def __call__(self, person: Image.Image, garments: Sequence[tuple[str, str, Mask]]) -> list[Match]:
        """Each garment is its category, its picture's name, and where the person has that category."""
        present = {category: mask for category, _, mask in garments if mask.any()}
        whole, *regions = self._embed([person, *(garment_region(person, mask) for mask in present.values())])
        seen = {
            name: (region, self._mp_lpips.worn(person, present[name]))
            for name, region in zip(present, regions, strict=True)
        }
        matches = []
        for category, name, _ in garments:
            (reference, product), (region, worn) = self._reference(name), seen.get(category, (None, None))
            in_region = 0.0 if region is None else 1 - float(cosine_distance(reference, region))
            distance = self._mp_lpips(product, worn) if worn else self._mp_lpips.miss
            matches.append(
                Match(category, worn is None, distance, in_region, 1 - float(cosine_distance(reference, whole)))
            )
        return matches


def averaged(outfits: Sequence[Sequence[Match]], field: str) -> dict[str, Any]:
    """The mean over an outfit's garments and then over outfits, in all and for each category."""

    def over(chosen: Sequence[Sequence[Match]]) -> dict[str, Any]:
        counts = {"outfits": len(chosen), "garments": sum(map(len, chosen))}
        absent = sum(match.absent for outfit in chosen for match in outfit)
        means = [fmean(getattr(match, field) for match in outfit) for outfit in chosen]
        return {**mean_of(means), **counts, "absent": absent}

    by_category = {
        name: over([worn for outfit in outfits if (worn := [each for each in outfit if each.category == name])])
        for name in sorted({match.category for outfit in outfits for match in outfit})
    }
    return {**over(outfits), "by_category": by_category}


def multiplied(outfits: Sequence[Sequence[Match]], field: str) -> dict[str, Any]:
    """M-DINO: one lost garment sinks its outfit. Two negative cosines make no positive."""
    products = [math.prod(max(0.0, getattr(match, field)) for match in outfit) for outfit in outfits]
    return {**mean_of(products), "outfits": len(outfits)}
