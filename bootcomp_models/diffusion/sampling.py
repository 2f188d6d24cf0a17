"""Classifier-free guidance and the denoising loop, for both modules."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from diffusers.utils.torch_utils import randn_tensor
from PIL import Image
from torch import Tensor

from bootcomp_models.diffusion.acceleration import Predict, with_cuda_graph
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.network import Network, References
from bootcomp_models.diffusion.backbones.text import Text
from bootcomp_models.errors import BootCompError, NonFiniteImage
from bootcomp_models.pixels import to_images
from bootcomp_models.settings import Sampling


@dataclass(frozen=True)
class Branch:
    """One term of a guided prediction, for a whole batch."""

    weight: float
    text: Text
    references: References
    inputs: Mapping[str, Tensor] = field(default_factory=dict)  # for the adapters


@dataclass(frozen=True)
class Inpainting:
    """The part of each picture that is given, as in try-on."""

    latents: Tensor
    repainted: Tensor  # [batch, 1, height, width]: 1 where it is not
    hints: Tensor | None = None  # the further channels that an inpainting network reads


def guide(network: Network, branches: Sequence[Branch]) -> Predict:
    """The weighted sum of the branches' predictions, in one pass. A branch of weight zero is never run.

    List branches with negative text first: a network may pass over all-zero text at the start of the batch.
    """
    live = [branch for branch in branches if branch.weight != 0]
    layers = zip(*(branch.references for branch in live), strict=True)
    references = [[extension for branch in layer for extension in branch] for layer in layers]
    inputs = {name: torch.cat([branch.inputs[name] for branch in live]) for name in live[0].inputs}
    predict = network.conditioned(Text.concatenate([branch.text for branch in live]), references, **inputs)
    weights = [branch.weight for branch in live]

    def guided(latents: Tensor, timestep: Tensor) -> Tensor:
        predictions = predict(latents.repeat(len(weights), 1, 1, 1), timestep).float().chunk(len(weights))
        return torch.stack([weight * each for weight, each in zip(weights, predictions, strict=True)]).sum(dim=0)

    return guided


def sample(
    backbone: Backbone, guided: Predict, sampling: Sampling, seeds: Sequence[int], inpainting: Inpainting | None = None
) -> Tensor:
    """The final latents. Each row draws its noise from its own CPU generator, so batching does not change it."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    sampler = backbone.sampler(sampling)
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
            given = inpainting.latents
            if step < len(timesteps):
                given = sampler.add_noise(given, noise, timesteps[step, None])
            latents = given.lerp(latents, inpainting.repainted)
    return latents


def decode_images(backbone: Backbone, latents: Tensor) -> list[Image.Image]:
    pixels = backbone.decode(latents)
    if not (finite := pixels.flatten(1).isfinite().all(dim=1)).all():
        # When a whole batch fails, the fault is the models', and going on would only reject everything.
        kind = BootCompError if len(finite) > 1 and not finite.any() else NonFiniteImage
        raise kind(
            f"The models produced non-finite values (NaN or infinity) in {backbone.dtype}. "
            "Set dtype to bfloat16 or float32; if that does not help, check the weights."
        )
    return to_images(pixels)
