"""LPIPS (Zhang et al.), with the `lpips` package's layers and heads over a backbone from the hub."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from safetensors import safe_open
from torch import Tensor

from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.files.pickles import load_pickle
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.loading import Device, pick_device

_SCORED_SIZE = (192, 256)  # whole pictures are compared at no more than this


def squared_distance(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).square().sum(dim=-1)


class Lpips:
    """An `Embedder`: LPIPS is the `squared_distance` between these embeddings, so a picture is read only once.

    The model holds torchvision's VGG-16 or AlexNet, as `model.safetensors`.
    """

    def __init__(self, model: ModelLike, device: Device = None) -> None:
        import lpips

        model, self._device = Model.of(model, "lpips_model"), pick_device(device)
        with model.loading(), safe_open(model.locate() / "model.safetensors", "pt") as weights:
            is_alexnet = weights.get_tensor("features.0.weight").shape[-1] == 11
            net = "alex" if is_alexnet else "vgg"
            # Built with no storage, since torchvision would first fill 120 million classifier weights at random.
            with torch.device("meta"), warnings.catch_warnings(action="ignore"):
                network = lpips.LPIPS(net=net, pretrained=False, pnet_rand=True, verbose=False)
            layers = {
                name: weights.get_tensor(f"features.{name.partition('.')[2]}") for name in network.net.state_dict()
            }
            network.net.load_state_dict(layers, assign=True)
            heads = load_pickle(Path(lpips.__file__).parent / "weights" / "v0.1" / f"{net}.pth")
        self.is_alexnet, self.least_side = is_alexnet, 31 if is_alexnet else 16
        self._trunk, self._scaling = network.net.to(self._device), type(network.scaling_layer)().to(self._device)
        self._heads = [heads[f"lin{layer}.model.1.weight"].sqrt().to(self._device) for layer in range(network.L)]

    @torch.no_grad()
    def embed(self, pixels: Tensor) -> Tensor:
        """From [pictures, 3, height, width] in [-1, 1]."""
        layers = self._trunk(self._scaling(pixels.to(self._device)))
        weighted = [
            head * layer / (layer.norm(dim=1, keepdim=True) + 1e-10) / layer[0, 0].numel() ** 0.5
            for head, layer in zip(self._heads, layers, strict=True)
        ]
        return torch.cat([layer.flatten(1) for layer in weighted], dim=1)

    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        size = min(images[0].size, _SCORED_SIZE)
        return self.embed(to_tensor([image.resize(size, Image.Resampling.BICUBIC) for image in images])).cpu()
