"""What the authors' code computes, restated on stock diffusers: eager, with PyTorch's own attention.

They released no training code, so `PlainTraining` is the loop that one would write first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from diffusers.utils.torch_utils import randn_tensor
from PIL import Image
from torch import Tensor

from bootcomp_models.diffusion.backbones.text import Text
from bootcomp_models.diffusion.backbones.unet.backbone import UNetBackbone, add_noise
from bootcomp_models.diffusion.backbones.unet.network import transformer_blocks
from bootcomp_models.pixels import to_images, to_tensor
from bootcomp_models.settings import ComposerSampling, DecomposerSampling, Sampling
from bootcomp_models.text.prompts import garment_prompt, product_prompt


def _attention(attn: Any, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
    parts = [each.unflatten(-1, (attn.heads, -1)).transpose(1, 2) for each in (query, keys, values)]
    if query.is_cpu and query.requires_grad | keys.requires_grad:  # as in the product: faster backwards on a CPU
        with torch.autocast("cpu", enabled=False):
            attended = F.scaled_dot_product_attention(*(each.float() for each in parts), mask)
    else:
        attended = F.scaled_dot_product_attention(*parts, mask)
    return attended.to(query.dtype).transpose(1, 2).flatten(2)


class _TwoStreams:
    """The batch is the noisy streams, then their references."""

    def __call__(
        self, attn: Any, hidden_states: Tensor, encoder_hidden_states: Any = None, attention_mask: Any = None
    ) -> Tensor:
        noisy = hidden_states.chunk(2)[0]
        if encoder_hidden_states is not None:
            text = encoder_hidden_states[: len(noisy)]
            attended = attn.to_out[0](_attention(attn, attn.to_q(noisy), attn.to_k(text), attn.to_v(text)))
            return torch.cat([attended, torch.zeros_like(attended)])
        queries, keys, values = (project(hidden_states).chunk(2) for project in (attn.to_q, attn.to_k, attn.to_v))
        extended = _attention(attn, queries[0], torch.cat(keys, dim=1), torch.cat(values, dim=1))
        return attn.to_out[0](torch.cat([extended, _attention(attn, queries[1], keys[1], values[1])]))


@dataclass
class _Layer:
    """One self-attention layer, which notes its input and attends to `features` too."""

    seen: Tensor | None = None
    features: Tensor | None = None
    mask: Tensor | None = None

    def __call__(
        self, attn: Any, hidden_states: Tensor, encoder_hidden_states: Any = None, attention_mask: Any = None
    ) -> Tensor:
        self.seen = hidden_states
        tokens = hidden_states if self.features is None else torch.cat([hidden_states, self.features], dim=1)
        return attn.to_out[0](
            _attention(attn, attn.to_q(hidden_states), attn.to_k(tokens), attn.to_v(tokens), self.mask)
        )


def _predict(unet: Any, latents: Tensor, timesteps: Tensor, text: Text) -> Tensor:
    height, width = (8 * side for side in latents.shape[-2:])
    sizes = torch.tensor([[height, width, 0, 0, height, width]] * len(latents), device=latents.device)
    added = {"text_embeds": text.pooled.to(unet.dtype), "time_ids": sizes}
    return unet(
        latents.to(unet.dtype), timesteps.to(latents.device), text.context.to(unet.dtype), added_cond_kwargs=added
    ).sample.float()


@dataclass
class Baseline:
    """`backbone` lends only its stock VAE, text encoders and scheduler."""

    backbone: UNetBackbone
    unet: Any
    generator: Any = None
    _layers: list[tuple[_Layer, _Layer]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.generator is None:
            self.unet.set_attn_processor(_TwoStreams())
            return
        for blocks in zip(transformer_blocks(self.unet), transformer_blocks(self.generator), strict=True):
            self._layers.append(pair := (_Layer(), _Layer()))
            for block, layer in zip(blocks, pair, strict=True):
                block.attn1.set_processor(layer)

    def encode(self, pixels: Tensor) -> Tensor:
        vae = self.backbone.vae
        with torch.no_grad():
            return vae.encode(pixels.to(vae.device, vae.dtype)).latent_dist.mode().float() * vae.config.scaling_factor

    def both_streams(self, noisy: Tensor, timesteps: Tensor, text: Text, references: Tensor) -> Tensor:
        times = torch.cat([timesteps.expand(len(noisy)), timesteps.new_zeros(len(noisy))])
        return _predict(
            self.unet, torch.cat([noisy, references]), times, Text.concatenate([text, text.zeros(len(noisy))])
        ).chunk(2)[0]

    def decomposer_step(self, references: Tensor, text: Text, scale: float) -> Any:
        texts, both = Text.concatenate([text.zeros(len(references)), text]), torch.cat([0 * references, references])
        return lambda latents, timestep: torch.lerp(
            *self.both_streams(latents.repeat(2, 1, 1, 1), timestep, texts, both).chunk(2), scale
        )

    def composer_step(self, garments: Tensor, garment_text: Text, text: Text, sampling: ComposerSampling) -> Any:
        _predict(self.unet, garments, torch.zeros(len(garments)), garment_text)
        for reading, drawing in self._layers:
            features = reading.seen.flatten(0, 1)
            drawing.features = torch.stack([torch.zeros_like(features), features, features])
        texts = Text.concatenate([text.zeros(2), text])

        def step(latents: Tensor, timestep: Tensor) -> Tensor:
            plain, dressed, full = _predict(self.generator, latents.repeat(3, 1, 1, 1), timestep, texts).chunk(3)
            return plain + sampling.garment_scale * (dressed - plain) + sampling.text_scale * (full - dressed)

        return step

    def _sample(self, step: Any, sampling: Sampling, seeds: Sequence[int]) -> list[Image.Image]:
        scheduler, vae = self.backbone.scheduler(sampling.zero_snr), self.backbone.vae
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        latents = randn_tensor(
            (len(seeds), 4, sampling.height // 8, sampling.width // 8), generators, vae.device, torch.float32
        )
        scheduler.set_timesteps(sampling.steps)
        for timestep in scheduler.timesteps:
            latents = scheduler.step(step(latents, timestep), timestep, latents, generators).prev_sample
        return to_images(vae.decode((latents / vae.config.scaling_factor).to(vae.dtype)).sample)

    @torch.no_grad()
    def decompose(self, segments: Tensor, categories: Sequence[str], sampling: DecomposerSampling) -> list[Image.Image]:
        """One photo's garments."""
        step = self.decomposer_step(
            self.encode(segments), self.backbone.text([*map(product_prompt, categories)]), sampling.scale
        )
        return self._sample(step, sampling, range(len(categories)))

    @torch.no_grad()
    def compose(
        self, garments: Sequence[tuple[str, Image.Image]], prompt: str, sampling: ComposerSampling
    ) -> list[Image.Image]:
        latents, text = self.encode(to_tensor([picture for _, picture in garments])), self.backbone.text
        step = self.composer_step(
            latents, text([garment_prompt(name) for name, _ in garments]), text([prompt]), sampling
        )
        return self._sample(step, sampling, [0])

    def padded(
        self, noisy: Tensor, timesteps: Tensor, text: Text, outfits: Sequence[Tensor], garment_text: Text
    ) -> Tensor:
        """The encoder's prediction, with every outfit padded to the largest and the padding masked."""
        garments = torch.nn.utils.rnn.pad_sequence([*outfits], batch_first=True)
        rows, most = garments.shape[:2]
        is_real = torch.tensor([[n <= len(outfit) for n in range(most + 1)] for outfit in outfits], device=noisy.device)
        _predict(self.unet, garments.flatten(0, 1), torch.zeros(rows * most), garment_text[[0] * (rows * most)])
        for reading, drawing in self._layers:
            drawing.features = reading.seen.unflatten(0, (rows, most)).flatten(1, 2)
            drawing.mask = (
                None
                if len({*map(len, outfits)}) == 1
                else is_real.repeat_interleave(reading.seen.shape[1], dim=1)[:, None, None]
            )
        return _predict(self.generator, noisy, timesteps, text)


class PlainTraining:
    """Encodes its pictures and text at every step, pads, and checkpoints every block."""

    def __init__(self, baseline: Baseline, half: torch.dtype | None) -> None:
        self._baseline, self._half = baseline, half
        self._scheduler, self._weights = (
            baseline.backbone.scheduler(False),
            [*baseline.unet.requires_grad_(True).parameters()],
        )
        self._optimizer = torch.optim.Adam(self._weights, 1e-5)
        for unet in filter(None, (baseline.unet, baseline.generator)):
            unet.enable_gradient_checkpointing()

    def errors(
        self, targets: Tensor, references: Sequence[Tensor], prompts: Sequence[str], noise: Tensor, levels: Tensor
    ) -> Tensor:
        baseline, device = self._baseline, self._baseline.backbone.device
        with torch.no_grad():
            text, garment_text = baseline.backbone.text(prompts), baseline.backbone.text([garment_prompt("shoes")])
        noisy, target, timesteps = add_noise(self._scheduler, levels, 1, baseline.encode(targets), noise.to(device))
        latents = baseline.encode(torch.cat([*references]))
        with torch.autocast(device.type, self._half, enabled=bool(self._half)):
            if baseline.generator is None:
                prediction = baseline.both_streams(noisy, timesteps, text, latents)
            else:
                prediction = baseline.padded(
                    noisy, timesteps, text, latents.split([*map(len, references)]), garment_text
                )
        return (prediction - target).square().flatten(1).mean(dim=1)

    def step(self, micro_batches: Sequence[tuple[Any, ...]]) -> dict[str, float]:
        count, loss = sum(len(batch[0]) for batch in micro_batches), 0
        for batch in micro_batches:
            (share := self.errors(*batch).sum() / count).backward()
            loss += share.detach()
        norm = torch.nn.utils.clip_grad_norm_(self._weights, 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return {"loss": float(loss), "gradient_norm": float(norm)}
