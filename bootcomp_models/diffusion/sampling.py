"""Classifier-free guidance and the denoising loop, for both modules."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from diffusers.utils.torch_utils import randn_tensor
from PIL import Image
from torch import Tensor

from bootcomp_models.diffusion.acceleration import with_cuda_graph
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.unet.network import Control, Network, References
from bootcomp_models.diffusion.backbones.unet.schedule import sampler_on
from bootcomp_models.diffusion.backbones.unet.text import Text
from bootcomp_models.errors import BootCompError, NonFiniteImage
from bootcomp_models.pixels import to_images
from bootcomp_models.settings import Sampling


@dataclass(frozen=True)
class Branch:
    """One term of a guided prediction, for a whole batch."""

    weight: float
    text: Text
    references: References
    faces: Tensor | None = None


@dataclass(frozen=True)
class Inpainting:
    """The part of each picture that is given, as in try-on."""

    latents: Tensor
    repainted: Tensor  # [batch, 1, height, width]: 1 where it is not
    hints: Tensor | None = None  # the further channels that an inpainting UNet reads


class Guided:
    """The weighted sum of the branches' predictions, in one pass. A branch of weight zero is never run.

    List branches with negative text first: cross-attention passes over all-zero rows at the start of the batch.
    """

    def __init__(self, network: Network, branches: Sequence[Branch], control: Control | None = None) -> None:
        live = [branch for branch in branches if branch.weight != 0]
        self._network = network
        self._weights = [branch.weight for branch in live]
        self._text = Text.concatenate([branch.text for branch in live])
        self._text_keys = network.text_keys(self._text)
        layers = zip(*(branch.references for branch in live), strict=True)
        self._references = [[extension for branch in layer for extension in branch] for layer in layers]
        self._control = control and replace(control, maps=torch.cat([control.maps] * len(live)))
        faces = [branch.faces for branch in live if branch.faces is not None]
        self._faces = torch.cat(faces) if faces else None

    def __call__(self, latents: Tensor, timestep: Tensor) -> Tensor:
        repeated = latents.repeat(len(self._weights), 1, 1, 1)
        predictions = self._network(
            repeated, timestep, self._text, self._references, self._text_keys, control=self._control, faces=self._faces
        ).float()
        terms = zip(self._weights, predictions.chunk(len(self._weights)), strict=True)
        return torch.stack([weight * prediction for weight, prediction in terms]).sum(dim=0)


def sample(
    backbone: Backbone, guided: Guided, sampling: Sampling, seeds: Sequence[int], inpainting: Inpainting | None = None
) -> Tensor:
    """The final latents. Each row draws its noise from its own CPU generator, so batching does not change it."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    sampler = sampler_on(backbone.scheduler(sampling.zero_snr), sampling.sampler)
    sampler.set_timesteps(sampling.steps)
    options = {"generator": generators} if "generator" in inspect.signature(sampler.step).parameters else {}
    shape = (len(seeds), *backbone.latent_shape(sampling.height, sampling.width))
    noise = randn_tensor(shape, generators, backbone.device, torch.float32)
    latents, timesteps = noise * sampler.init_noise_sigma, sampler.timesteps
    predict = with_cuda_graph(guided, backbone.device, len(timesteps))
    for step, (timestep, on_device) in enumerate(zip(timesteps, timesteps.to(backbone.device), strict=True), start=1):
        noisy = sampler.scale_model_input(latents, timestep)
        if inpainting and inpainting.hints is not None:
            noisy = torch.cat([noisy, inpainting.hints], dim=1)
        latents = sampler.step(predict(noisy, on_device), timestep, latents, **options).prev_sample
        if inpainting and inpainting.hints is None:  # what is given follows the noise level down
            given = (
                sampler.add_noise(inpainting.latents, noise, timesteps[step, None])
                if step < len(timesteps)
                else inpainting.latents
            )
            latents = given.lerp(latents, inpainting.repainted)
    return latents


def decode_images(backbone: Backbone, latents: Tensor) -> list[Image.Image]:
    pixels = backbone.decode(latents)
    if not (finite := pixels.flatten(1).isfinite().all(dim=1)).all():
        # When a whole batch fails, the fault is the models', and going on would only reject everything.
        kind = BootCompError if len(finite) > 1 and not finite.any() else NonFiniteImage
        raise kind(
            f"The models gave non-finite values in {backbone.dtype}. Use bfloat16 or float32, or check the weights."
        )
    return to_images(pixels)
