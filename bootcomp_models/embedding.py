"""Image embeddings from any transformers vision model."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from transformers import AutoImageProcessor, AutoModel

from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.runtime.loading import Device, load_weights, pick_device


class Embedder(Protocol):
    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        """[images, channels], in float32 on the CPU."""


def cosine_distance(first: Tensor, second: Tensor) -> Tensor:
    """Row by row, from 0 to 2."""
    return (1 - F.cosine_similarity(first.double(), second.double(), dim=-1)).clamp(0, 2)


class VisionModel:
    """The whole picture is resized to the model's square input: a centre crop would cut off hats and shoes.

    `size` replaces the side of that square, for models that take any.
    """

    def __init__(self, model: ModelLike, device: Device = None, size: int | None = None) -> None:
        model = Model.of(model, "model")
        # A classifier's checkpoint has no pooler, and a pooler with weights is never used here.
        self.network = load_weights(AutoModel, model, "", pick_device(device), torch.float32, unused=["pooler."])
        with model.loading():
            self._processor = AutoImageProcessor.from_pretrained(model.locate())
        own: Any = getattr(self._processor, "crop_size", None) or self._processor.size
        self._side = size or own.get("height") or own["shortest_edge"]

    def _pixels(self, images: Sequence[Image.Image]) -> Tensor:
        squares = [image.resize((self._side, self._side), Image.Resampling.BICUBIC) for image in images]
        inputs = self._processor(squares, do_resize=False, do_center_crop=False, return_tensors="pt")
        return inputs.pixel_values.to(self.network.device)

    @torch.no_grad()
    def patches(self, image: Image.Image) -> Tensor:
        """One picture's local features, as [channels, rows, columns]."""
        network = getattr(self.network, "vision_model", self.network)
        states = network(pixel_values=self._pixels([image])).last_hidden_state[0]
        if states.ndim == 3:
            return states
        rows = self._side // network.config.patch_size
        return states[-(rows**2) :].T.unflatten(1, (rows, rows))  # class and register tokens come first

    @torch.no_grad()
    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        pixels = self._pixels(images)
        if hasattr(self.network, "get_image_features"):  # CLIP and its kin
            return self.network.get_image_features(pixel_values=pixels).pooler_output.cpu()
        output = self.network(pixel_values=pixels)
        states = output.last_hidden_state
        if states.ndim == 4:  # a convolutional feature map
            return states.mean(dim=(2, 3)).cpu()
        has_class_token = any("cls_token" in name or "class_emb" in name for name, _ in self.network.named_parameters())
        return (states[:, 0] if has_class_token else states.mean(dim=1)).cpu()
