"""What sampling and training ask of a base model: its text encoder, VAE, noise schedule, networks and adapters."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Protocol

import torch
from PIL import Image
from torch import Tensor

from bootcomp_models.diffusion.acceleration import Choice
from bootcomp_models.diffusion.backbones import SCHEDULER_CONFIG, family_of
from bootcomp_models.diffusion.backbones.network import Network
from bootcomp_models.diffusion.backbones.text import TextEncoder
from bootcomp_models.diffusion.lora import Adapter
from bootcomp_models.diffusion.rows import Rows, in_groups
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import ENCODER
from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.perception.skeletons import Keypoints
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.loading import Device, Dtype, load_weights, pick_device, pick_dtype, with_cpu_offload
from bootcomp_models.settings import Sampling

Noising = Callable[[Tensor, float, Tensor, Tensor], tuple[Tensor, ...]]
"""From (uniform draws, noise shift, clean latents, noise) to (noisy latents, the training target, timesteps)."""

_SMALL_GPU_BYTES = 20 * 2**30  # two networks of SDXL's size, the text encoders and a batch would crowd it
# Pictures pass the VAE this many pixels at a time: SDXL's decoder needs about 3 GB for each million.
_VAE_PIXELS = 1_000_000
_HOST = torch.device("cpu")


class Adapters(Protocol):
    """Style, pose and face for a frozen generator. `pose` and `faces` give its keyword inputs for a batch."""

    def load_lora(self, strength: float) -> None: ...

    def draw_pose(self, keypoints: Keypoints, size: tuple[int, int]) -> Image.Image: ...

    def pose(self, maps: Sequence[Image.Image], strength: float) -> dict[str, Tensor]: ...

    def faces(self, faces: Sequence[Image.Image], rows: int, strength: float) -> list[dict[str, Tensor]]:
        """The negative inputs, then the positive ones. Every row or none has a face."""


@dataclass(frozen=True)
class Backbone(ABC):
    """A family implements the abstract methods, and overrides those for latents if its VAE has other conventions."""

    vae_class: ClassVar[Any]

    base: Model
    vae: Any
    text: TextEncoder
    scheduler_config: dict[str, Any]
    device: torch.device
    dtype: torch.dtype
    offload: bool = False  # the text encoders and a garment encoder wait in the host's memory

    @staticmethod
    def load(
        base: ModelLike,
        vae: ModelLike | None = None,
        device: Device = None,
        dtype: Dtype = None,
        offload: Choice = False,
    ) -> "Backbone":
        """`vae` is a folder or repository that holds only a VAE; without one, the base's own is used."""
        base, vae, device = Model.of(base, "base"), Model.of(vae, "vae") if vae else None, pick_device(device)
        dtype = pick_dtype(device, dtype)
        if offload == "auto":
            offload = device.type == "cuda" and torch.cuda.get_device_properties(device).total_memory < _SMALL_GPU_BYTES
        family = family_of(base)
        kind, folder = import_module(f"{family.__name__}.backbone").BACKBONE, base.locate(family.SURROUNDINGS)
        text = kind.load_text_encoder(base, folder, _HOST if offload else device, dtype)
        text = with_cpu_offload(text, device) if offload else text
        autoencoder = load_weights(kind.vae_class, vae or base, "" if vae else "vae", device, torch.float32)
        # SDXL's own VAE overflows in float16, and says so in its config.
        if not (dtype == torch.float16 and autoencoder.config.force_upcast):
            torch.nn.Module.to(autoencoder, dtype)
        config = json.loads((folder / SCHEDULER_CONFIG).read_bytes())
        return kind(base, kind.in_fastest_layout(autoencoder), text, config, device, dtype, offload)

    @staticmethod
    @abstractmethod
    def load_text_encoder(base: Model, folder: Path, device: torch.device, dtype: torch.dtype) -> TextEncoder: ...

    @abstractmethod
    def load_network(self, model: Model, part: str, device: torch.device, dtype: torch.dtype) -> Network: ...

    @abstractmethod
    def sampler(self, sampling: Sampling) -> Any:
        """A new one with the interface of diffusers' `DDPMScheduler`, and with its timesteps set."""

    @abstractmethod
    def noising(self, sampling: Sampling) -> Noising: ...

    @abstractmethod
    def adapters(self, generator: Network, find: Callable[[str], Model]) -> Adapters:
        """`find` gives the model for a field of `Extras`, such as "controlnet"."""

    @staticmethod
    def in_fastest_layout(vae: Any) -> Any:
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
        """The network in that part of a checkpoint. With no part, the denoiser of a base: by default, of this one.

        An adapter is merged into the weights that it was trained on. `may_offload` applies `offload` to the network.
        `on_host` leaves it for a training to move, whole or in shards.
        """
        model, offload = checkpoint or self.base, may_offload and self.offload
        placing = _HOST if offload or on_host else self.device, dtype or self.dtype
        if part and (adapter := Adapter.find(model, part)):
            network = self._merged(adapter, *placing)
        else:
            network = self.load_network(model, part or family_of(model).DENOISER, *placing)
        return with_cpu_offload(network, self.device) if offload else network

    def _merged(self, adapter: Adapter, device: torch.device, dtype: torch.dtype) -> Network:
        for base in filter(None, (self.base, adapter.base)):
            with suppress(BootCompError) if adapter.base and base is self.base else nullcontext():
                network = self.load_network(base, family_of(base).DENOISER, _HOST, dtype)
                if adapter.fits(network.model):
                    adapter.merge_into(network.to(device).model)
                    return network
        raise adapter.wrong_base(self.base)

    def encoder(self, checkpoint: Model, generator: Network) -> Network:
        """An adapter that was trained on the generator's own weights shares them."""
        if (adapter := Adapter.find(checkpoint, ENCODER)) and adapter.fits(generator.model):
            return adapter.beside(generator)
        return self.network(checkpoint, ENCODER, may_offload=True)

    def encode(self, pixels: Tensor) -> Tensor:
        """Scaled latents. They are the posterior's mean, so that a picture has one latent, which can be cached."""
        chunks = self._chunks(pixels, pixels[0, 0].numel())
        means = torch.cat([self.vae.encode(chunk).latent_dist.mode() for chunk in chunks])
        return means.float() * self.vae.config.scaling_factor

    def encode_pictures(self, pictures: Sequence[Image.Image]) -> Rows:
        """They may differ in size."""
        return in_groups([to_tensor([each])[0] for each in pictures], lambda alike, _: [self.encode(alike)])[0]

    def decode(self, latents: Tensor) -> Tensor:
        pixels_each = latents[0, 0].numel() * self.pixels_per_latent**2
        chunks = self._chunks(latents / self.vae.config.scaling_factor, pixels_each)
        return torch.cat([self.vae.decode(chunk).sample for chunk in chunks]).float()

    def _chunks(self, batch: Tensor, pixels_each: int) -> tuple[Tensor, ...]:
        return batch.to(self.device, self.vae.dtype).split(max(1, _VAE_PIXELS // pixels_each))
