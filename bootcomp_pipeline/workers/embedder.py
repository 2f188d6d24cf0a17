"""Gives the two embedding columns of real products and of generated garments."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from PIL import Image

from bootcomp_models.embedding import VisionModel
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.workers.worker import Row


class Embedder:
    def __init__(self, weights: Weights, device: torch.device) -> None:
        self._identity = weights.of("models.embedder")
        self._model = VisionModel(weights.model("models.embedder"), device)

    def __call__(self, images: Sequence[Image.Image]) -> list[Row]:
        return [{"embedder": self._identity, "embedding": each} for each in F.normalize(self._model(images)).tolist()]
