"""Human parsing: which pixels of a photo belong to which garment."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForSemanticSegmentation

from bootcomp_models.files.hub import Model
from bootcomp_models.runtime.loading import Device, load_weights, pick_device, pick_dtype
from bootcomp_models.text.categories import SPELLINGS, label_ids


class Parser:
    """A SegFormer, or another transformers segmentation model whose label names are those of garments."""

    def __init__(
        self, model: Model | str | Path, device: Device = None, spellings: Mapping[str, Sequence[str]] = SPELLINGS
    ) -> None:
        model, device = Model.of(model, "parser"), pick_device(device)
        self._network = load_weights(AutoModelForSemanticSegmentation, model, "", device, pick_dtype(device))
        with model.loading():
            self._processor = AutoImageProcessor.from_pretrained(model.locate())
        self.names: dict[int, str] = self._network.config.id2label
        self.ids = label_ids(self.names, spellings)
        if not self.ids:
            raise model.error(f"none of its labels is a garment: {', '.join(self.names.values())}")

    @torch.no_grad()
    def __call__(self, photos: Sequence[Image.Image]) -> list[NDArray[np.uint8]]:
        """A label map for each photo, at the photo's size. `self.ids` says what the labels mean."""
        if not photos:
            return []
        pixels = self._processor(list(photos), return_tensors="pt").pixel_values
        batch = self._network(pixels.to(self._network.device, self._network.dtype)).logits.float()
        enlarged = (
            F.interpolate(logits[None], (photo.height, photo.width), mode="bilinear")[0]
            for logits, photo in zip(batch, photos, strict=True)
        )
        return [logits.max(dim=0).indices.to(torch.uint8).cpu().numpy() for logits in enlarged]
