"""Classifier-free guidance and the DDPM loop, for both modules."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from diffusers.utils.torch_utils import randn_tensor
from PIL import Image
from torch import Tensor

from bootcomp_models.backbone import Backbone
from bootcomp_models.errors import BootCompError
from bootcomp_models.network import Network, References
from bootcomp_models.pixels import to_images
from bootcomp_models.settings import Sampling
from bootcomp_models.text import Text


@dataclass(frozen=True)
class Branch:
    """One term of a guided prediction, for a whole batch."""

    weight: float
    text: Text
    references: References


class Guided:
    """The weighted sum of the branches' predictions, in one pass. A branch of weight zero is never run.

    List branches with negative text first: cross-attention passes over all-zero rows at the start of the batch.
    """

    def __init__(self, network: Network, branches: Sequence[Branch]) -> None:
        live = [branch for branch in branches if branch.weight != 0]
        self._network = network
        self._weights = [branch.weight for branch in live]
        self._text = Text.concatenate([branch.text for branch in live])
        self._text_keys = network.text_keys(self._text)
        layers = zip(*(branch.references for branch in live), strict=True)
        self._references = [[extension for branch in layer for extension in branch] for layer in layers]

    def __call__(self, latents: Tensor, timestep: Tensor) -> Tensor:
        repeated = latents.repeat(len(self._weights), 1, 1, 1)
        predictions = self._network(repeated, timestep, self._text, self._references, self._text_keys).float()
        terms = zip(self._weights, predictions.chunk(len(self._weights)), strict=True)
        return torch.stack([weight * prediction for weight, prediction in terms]).sum(dim=0)


def sample(backbone: Backbone, guided: Guided, sampling: Sampling, seeds: Sequence[int]) -> Tensor:
    """The final latents. Each row draws its noise from its own CPU generator, so batching does not change it."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    scheduler = backbone.scheduler(sampling.zero_snr)
    scheduler.set_timesteps(sampling.steps)
    shape = (len(seeds), *backbone.latent_shape(sampling.height, sampling.width))
    latents = randn_tensor(shape, generators, backbone.device, torch.float32)
    for timestep in scheduler.timesteps:
        latents = scheduler.step(guided(latents, timestep), timestep, latents, generators).prev_sample
    return latents


def develop(backbone: Backbone, latents: Tensor) -> list[Image.Image]:
    pixels = backbone.decode(latents)
    if not pixels.isfinite().all():
        raise BootCompError(
            f"The models gave non-finite values in {backbone.dtype}. Use bfloat16 or float32, or check the weights."
        )
    return to_images(pixels)
