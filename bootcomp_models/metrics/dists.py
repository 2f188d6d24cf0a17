"""DISTS (Ding et al., 2020), with the weights of its authors' package over a VGG-16 from the hub."""

from collections.abc import Iterator, Sequence
from importlib.metadata import distribution
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from safetensors import safe_open
from torch import Tensor

from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.files.pickles import load_pickle
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.loading import Device, pick_device

_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # the convolutions of torchvision's VGG-16
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_STABILISER = 1e-6


def _similarity(product: Tensor, squares: Tensor) -> Tensor:
    return (2 * product + _STABILISER) / (squares + _STABILISER)


class Dists:
    def __init__(self, model: ModelLike, device: Device = None) -> None:
        model, self._device = Model.of(model, "lpips_model"), pick_device(device)
        with model.loading(), safe_open(model.locate() / "model.safetensors", "pt", str(self._device)) as file:
            self._stages = [
                [[file.get_tensor(f"features.{layer}.{name}") for name in ("weight", "bias")] for layer in stage]
                for stage in _STAGES
            ]
            learnt = load_pickle(Path(str(distribution("dists-pytorch").locate_file("DISTS_pytorch/weights.pt"))))
        weights = torch.stack([learnt["alpha"].flatten(), learnt["beta"].flatten()]).detach()
        self._weights = (weights / weights.sum()).to(self._device)  # [texture and structure, channels]

    def _layers(self, pixels: Tensor) -> Iterator[Tensor]:
        yield pixels
        mean, deviation = pixels.new_tensor(_IMAGENET)[..., None, None]
        states, window = (pixels - mean) / deviation, pixels.new_tensor([0.25, 0.5, 0.25])
        for place, stage in enumerate(self._stages):
            if place:  # a root mean square under a Hann window stands in for VGG's max pooling
                kernel = window.outer(window).expand(states.shape[1], 1, 3, 3)
                states = (F.conv2d(states.square(), kernel, stride=2, padding=1, groups=len(kernel)) + 1e-12).sqrt()
            for weight, bias in stage:
                states = F.conv2d(states, weight, bias, padding=1).relu()
            yield states

    @torch.no_grad()
    def __call__(self, reference: Image.Image, others: Sequence[Image.Image]) -> list[float]:
        """From 0, for the same picture, to about 1. All have one size."""
        likenesses = []
        for layer in self._layers(to_tensor([reference, *others]).to(self._device) / 2 + 0.5):
            variance, mean = torch.var_mean(layer, dim=(2, 3), correction=0)
            centred = layer - mean[..., None, None]
            texture = _similarity(mean[:1] * mean[1:], mean[:1].square() + mean[1:].square())
            structure = _similarity((centred[:1] * centred[1:]).mean(dim=(2, 3)), variance[:1] + variance[1:])
            likenesses.append(torch.stack([texture, structure], dim=1))
        return (1 - (torch.cat(likenesses, dim=2) * self._weights).sum(dim=(1, 2))).tolist()
