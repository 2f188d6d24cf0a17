"""The frozen parts of a base model that surround its UNet: VAE, text encoders and noise schedule."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from torch import Tensor
from transformers import CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer

from bootcomp_models.diffusion.acceleration import Choice
from bootcomp_models.diffusion.backbones.unet.network import Network
from bootcomp_models.diffusion.backbones.unet.text import TextEncoder
from bootcomp_models.files.hub import TEXT_PARTS, Model
from bootcomp_models.runtime.loading import (
    Device,
    Dtype,
    is_short_of_memory,
    load_weights,
    pick_device,
    pick_dtype,
    with_cpu_offload,
)

# Pictures pass the VAE this many pixels at a time: SDXL's decoder needs about 3 GB for each million.
_VAE_PIXELS = 1_000_000
_HOST = torch.device("cpu")


@dataclass(frozen=True)
class Backbone:
    base: Model
    vae: Any
    text: TextEncoder
    schedule: dict[str, Any]
    device: torch.device
    dtype: torch.dtype
    offload: bool = False  # the text encoders and a garment encoder wait in the host's memory

    @classmethod
    def load(
        cls,
        base: Model | str | Path,
        vae: Model | str | Path | None = None,
        device: Device = None,
        dtype: Dtype = None,
        offload: Choice = False,
    ) -> "Backbone":
        """`vae` is a folder or repository that holds only a VAE; without one, the base's own is used."""
        base, vae, device = Model.of(base, "base"), Model.of(vae, "vae") if vae else None, pick_device(device)
        dtype = pick_dtype(device, dtype)
        offload = is_short_of_memory(device) if offload == "auto" else offload
        home = _HOST if offload else device
        folder = base.locate([*TEXT_PARTS, "scheduler"])
        kinds = {"": CLIPTextModel, "_2": CLIPTextModelWithProjection}
        suffixes = [suffix for suffix in kinds if (folder / f"text_encoder{suffix}").is_dir()]
        with base.loading():
            tokenizers = [CLIPTokenizer.from_pretrained(folder / f"tokenizer{suffix}") for suffix in suffixes]
            schedule = DDPMScheduler.load_config(folder / "scheduler")
        encoders = [load_weights(kinds[suffix], base, f"text_encoder{suffix}", home, dtype) for suffix in suffixes]
        autoencoder = load_weights(AutoencoderKL, vae or base, "" if vae else "vae", device, torch.float32)
        # SDXL's own VAE overflows in float16, and says so in its config.
        if not (dtype == torch.float16 and autoencoder.config.force_upcast):
            torch.nn.Module.to(autoencoder, dtype)
        text = TextEncoder(tokenizers, encoders)
        return cls(
            base,
            cls.in_fastest_layout(autoencoder),
            with_cpu_offload(text, device) if offload else text,
            schedule,
            device,
            dtype,
            offload,
        )

    @staticmethod
    def in_fastest_layout(vae: Any) -> Any:
        """In the memory layout that its device convolves fastest."""
        return vae.to(memory_format=torch.channels_last) if vae.device.type == "cpu" else vae

    @property
    def pixels_per_latent(self) -> int:
        return 2 ** (len(self.vae.config.block_out_channels) - 1)

    def latent_shape(self, height: int, width: int) -> tuple[int, int, int]:
        return self.vae.config.latent_channels, height // self.pixels_per_latent, width // self.pixels_per_latent

    def network(
        self,
        checkpoint: Model | None = None,
        part: str = "",
        dtype: torch.dtype | None = None,
        *,
        may_offload: bool = False,
        on_host: bool = False,
    ) -> Network:
        """The UNet in that part of a checkpoint or, with no checkpoint, the base's own.

        `may_offload` may offload it. `on_host` leaves it for a training to move, whole or in shards.
        """
        may_offload = may_offload and self.offload
        model, part = (checkpoint, part) if checkpoint else (self.base, "unet")
        unet = load_weights(
            UNet2DConditionModel, model, part, _HOST if may_offload or on_host else self.device, dtype or self.dtype
        )
        wanted, given = unet.config.cross_attention_dim, self.text.channels
        if wanted != given:
            raise model.error(f"it reads text of {wanted} channels, but the base '{self.base.name}' gives {given}")
        network = Network(unet, self.pixels_per_latent)
        return with_cpu_offload(network, self.device) if may_offload else network

    def scheduler(self, zero_snr: bool) -> DDPMScheduler:
        """DDPM on the base's schedule, whichever sampler its config names."""
        changes: dict[str, object] = {"clip_sample": False, "variance_type": "fixed_small"}
        if zero_snr:
            changes["rescale_betas_zero_snr"] = True
            if self.schedule.get("prediction_type", "epsilon") == "epsilon":
                changes["timestep_spacing"] = "leading"  # never visits the last timestep, where epsilon says nothing
        return DDPMScheduler.from_config(self.schedule, **changes)

    def encode(self, pixels: Tensor) -> Tensor:
        """Scaled latents. They are the posterior's mean, so that a picture has one latent, which can be cached."""
        chunks = self._chunks(pixels, pixels[0, 0].numel())
        return torch.cat([self.vae.encode(chunk).latent_dist.mode() for chunk in chunks]).float() * self._scale

    def decode(self, latents: Tensor) -> Tensor:
        chunks = self._chunks(latents / self._scale, latents[0, 0].numel() * self.pixels_per_latent**2)
        return torch.cat([self.vae.decode(chunk).sample for chunk in chunks]).float()

    @property
    def _scale(self) -> float:
        return self.vae.config.scaling_factor

    def _chunks(self, batch: Tensor, pixels_each: int) -> tuple[Tensor, ...]:
        return batch.to(self.device, self.vae.dtype).split(max(1, _VAE_PIXELS // pixels_each))
