"""An SDXL or SD 1.5 base model, with its DDPM noise schedule."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from torch import Tensor
from transformers import CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer

from bootcomp_models.diffusion.backbones.backbone import Backbone, Noising
from bootcomp_models.diffusion.backbones.unet.adapters import UNetAdapters
from bootcomp_models.diffusion.backbones.unet.network import UNet
from bootcomp_models.diffusion.backbones.unet.text import ClipEncoders
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.hub import Model
from bootcomp_models.runtime.loading import load_weights
from bootcomp_models.settings import SAMPLERS, Sampling

_LAST_SIGNAL = 2**-24  # stands for zero, where samplers that divide by it have no case of their own


def add_noise(ddpm: DDPMScheduler, uniform: Tensor, shift: float, clean: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
    """The forward process, and the target in the base's own prediction type. A `shift` above 1 favours high noise."""
    shifted, count = shift * uniform / (1 + (shift - 1) * uniform), len(ddpm.betas)
    timesteps = (shifted * count).to(torch.long).clamp(max=count - 1)
    targets = {"epsilon": noise, "v_prediction": ddpm.get_velocity(clean, noise, timesteps), "sample": clean}
    return ddpm.add_noise(clean, noise, timesteps), targets[ddpm.config.prediction_type], timesteps


class UNetBackbone(Backbone):
    vae_class = AutoencoderKL
    text: ClipEncoders

    @staticmethod
    def load_text_encoder(base: Model, folder: Path, device: torch.device, dtype: torch.dtype) -> ClipEncoders:
        kinds = {"": CLIPTextModel, "_2": CLIPTextModelWithProjection}
        suffixes = [suffix for suffix in kinds if (folder / f"text_encoder{suffix}").is_dir()]
        with base.loading():
            tokenizers = [CLIPTokenizer.from_pretrained(folder / f"tokenizer{suffix}") for suffix in suffixes]
        encoders = [load_weights(kinds[suffix], base, f"text_encoder{suffix}", device, dtype) for suffix in suffixes]
        return ClipEncoders(tokenizers, encoders)

    def load_network(self, model: Model, part: str, device: torch.device, dtype: torch.dtype) -> UNet:
        unet = load_weights(UNet2DConditionModel, model, part, device, dtype)
        if (wanted := unet.config.cross_attention_dim) != (given := self.text.channels):
            raise model.error(f"it expects text of {wanted} channels, but the base '{self.base.name}' gives {given}")
        return UNet(unet, self.pixels_per_latent)

    def scheduler(self, zero_snr: bool) -> DDPMScheduler:
        """DDPM on the base's schedule, whichever sampler its config names."""
        changes: dict[str, object] = {"clip_sample": False, "variance_type": "fixed_small"}
        if zero_snr:
            changes["rescale_betas_zero_snr"] = True
            if self.scheduler_config.get("prediction_type", "epsilon") == "epsilon":
                changes["timestep_spacing"] = "leading"  # never visits the last timestep, where epsilon says nothing
        return DDPMScheduler.from_config(self.scheduler_config, **changes)

    def sampler(self, sampling: Sampling) -> Any:
        """Any of diffusers' samplers, on the schedule that the models were trained with."""
        ddpm, changes = self.scheduler(sampling.zero_snr), {}
        kind = getattr(diffusers, f"{SAMPLERS[sampling.sampler]}Scheduler")
        if ddpm.config.rescale_betas_zero_snr and "rescale_betas_zero_snr" not in inspect.signature(kind).parameters:
            betas = ddpm.betas.double()
            betas[-1] = 1 - _LAST_SIGNAL / ddpm.alphas_cumprod[-2]
            changes["trained_betas"] = betas.tolist()
        try:
            sampler = kind.from_config(ddpm.config, **changes)
        except ImportError as error:
            raise BootCompError(f"Cannot use the sampler {sampling.sampler}: {' '.join(str(error).split())}") from None
        sampler.set_timesteps(sampling.steps)
        return sampler

    def noising(self, sampling: Sampling) -> Noising:
        return partial(add_noise, self.scheduler(sampling.zero_snr))

    def adapters(self, generator: Any, find: Callable[[str], Model]) -> UNetAdapters:
        return UNetAdapters(self, generator, find)


BACKBONE = UNetBackbone
