"""The filter's measure of distance between a worn garment and a product view (BootComp, Appendix B)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from bootcomp_models.embedding import Embedder, cosine_distance
from bootcomp_models.errors import NonFiniteImage


@dataclass(frozen=True)
class Scorer:
    embed: Embedder
    distance: Callable[[Tensor, Tensor], Tensor] = cosine_distance

    def __call__(self, worn: Sequence[Image.Image], products: Sequence[Image.Image]) -> list[float]:
        """Pair by pair, from 0 to 2."""
        if not (distances := self.distance(*self.embed([*worn, *products]).chunk(2))).isfinite().all():
            raise NonFiniteImage("the scorer produced a non-finite distance (NaN or infinity)")
        return distances.clamp(0, 2).tolist()

    def table(self, worn: Sequence[Image.Image], products: Sequence[Image.Image]) -> Tensor:
        """Every pairing, as [worn, products]."""
        second = self.embed(products)
        return torch.stack([self.distance(first[None], second) for first in self.embed(worn)]).clamp(0, 2)
