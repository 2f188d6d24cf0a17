"""A SegFormer, or another transformers segmentation model whose label names are those of garments."""

import json
from collections.abc import Sequence
from typing import Any

from PIL import Image

from bootcomp_models.files.hub import Model


class Segformer:
    @staticmethod
    def label_names(model: Model, download: bool) -> dict[int, str]:
        config = json.loads((model.locate(download=download) / "config.json").read_bytes())
        return {int(label): name for label, name in config.get("id2label", {}).items()}

    def __init__(self, model: Model, device: Any) -> None:
        from transformers import AutoImageProcessor, AutoModelForSemanticSegmentation

        from bootcomp_models.runtime.loading import load_weights, pick_device, pick_dtype

        device = pick_device(device)
        self._network = load_weights(AutoModelForSemanticSegmentation, model, "", device, pick_dtype(device))
        with model.loading():
            self._processor = AutoImageProcessor.from_pretrained(model.locate())

    def __call__(self, photos: Sequence[Image.Image]) -> list[Any]:
        from torch.nn.functional import interpolate

        pixels = self._processor(list(photos), return_tensors="pt").pixel_values
        batch = self._network(pixels.to(self._network.device, self._network.dtype)).logits.float()
        enlarged = (
            interpolate(logits[None], (photo.height, photo.width), mode="bilinear")[0]
            for logits, photo in zip(batch, photos, strict=True)
        )
        return [logits.max(dim=0).indices.byte().cpu().numpy() for logits in enlarged]
