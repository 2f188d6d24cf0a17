"""A stock diffusers UNet that can read references, and attend to them while it denoises."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from diffusers import UNet2DConditionModel
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.attention_processor import Attention
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from bootcomp_models.diffusion.acceleration import Choice, compile_blocks, earns_compilation
from bootcomp_models.diffusion.attention import (
    ExtendedSelfAttention,
    Extension,
    Skipped,
    StreamEnded,
    Tap,
    TextCrossAttention,
    TextKeys,
    Wiring,
    wired,
    wiring_of,
)
from bootcomp_models.diffusion.backbones.unet.text import Text
from bootcomp_models.errors import BootCompError
from bootcomp_models.settings import Sampling

References = Sequence[Sequence[Extension]]
"""For each self-attention layer, in execution order, the extensions that cover the batch."""


@dataclass(frozen=True)
class Control:
    """A ControlNet, and what it is to follow."""

    network: nn.Module
    maps: Tensor  # [batch, 3, height, width] in [0, 1]
    strength: float = 1.0


def transformer_blocks(unet: Any) -> list[Any]:
    """In execution order."""
    stages = [*unet.down_blocks, unet.mid_block, *unet.up_blocks]
    return [block for stage in stages for block in stage.modules() if isinstance(block, BasicTransformerBlock)]


class Network(nn.Module):
    """`pixels_per_latent` is the VAE's reduction, from which SDXL's size conditioning is worked out."""

    def __init__(self, unet: UNet2DConditionModel, pixels_per_latent: int) -> None:
        super().__init__()
        self.unet: Any = unet
        self._pixels_per_latent = pixels_per_latent
        blocks = transformer_blocks(unet)
        self._self_attention: list[Any] = [block.attn1 for block in blocks]
        self._cross_attention: list[Any] = [block.attn2 for block in blocks]
        for own, text in zip(self._self_attention, self._cross_attention, strict=True):
            own.set_processor(ExtendedSelfAttention())
            text.set_processor(TextCrossAttention())

    @property
    def layer_widths(self) -> list[int]:
        return [layer.query_dim for layer in self._self_attention]

    def check_compatible(self, generator: UNet2DConditionModel, name: str) -> None:
        if self.layer_widths != [block.attn1.query_dim for block in transformer_blocks(generator)]:
            raise BootCompError(
                f"The garment encoder and the generator '{name}' have different self-attention layers. "
                "Use a generator of the architecture that the encoder was trained from."
            )

    def expect(self, passes: float, size: Sampling, compile: Choice = "auto") -> None:
        """Compiles, if that many passes at that size earn it back."""
        latents = passes * size.height * size.width / self._pixels_per_latent**2
        if earns_compilation(self.unet, self.unet.device, latents) if compile == "auto" else compile:
            compile_blocks(self.unet)

    def forward(
        self,
        latents: Tensor,
        timesteps: Tensor,
        text: Text,
        references: Sequence[Wiring],
        text_keys: Sequence[Wiring] | None = None,
        *,
        control: Control | None = None,
        faces: Tensor | None = None,  # IP-Adapter's image embeddings
    ) -> Tensor:
        """The prediction for noisy `latents`, whose self-attention is extended by `references`."""
        like = self.unet.conv_in.weight
        height, width = (side * self._pixels_per_latent for side in latents.shape[-2:])
        # Filled on the device: a copy from the host would stall it, and cannot be part of a CUDA graph.
        sizes = [like.new_full((len(latents),), n, dtype=torch.float32) for n in (height, width, 0, 0, height, width)]
        added: dict[str, Any] = {"text_embeds": text.pooled.to(like), "time_ids": torch.stack(sizes, dim=1)}
        latents, context, down, middle = latents.to(like), text.context.to(like), None, None
        if control:
            noisy = latents[:, : self.unet.config.out_channels]  # an inpainting UNet reads more channels
            maps, strength = control.maps.to(like), control.strength
            down, middle = control.network(
                noisy, timesteps, context, maps, strength, added_cond_kwargs=added, return_dict=False
            )
        if faces is not None:
            added["image_embeds"] = [faces]
        with (
            wired(self._self_attention, references),
            wired(self._cross_attention, text_keys or [None] * len(self._cross_attention)),
        ):
            return self.unet(
                latents,
                timesteps,
                context,
                added_cond_kwargs=added,
                down_block_additional_residuals=down,
                mid_block_additional_residual=middle,
                return_dict=False,
            )[0]

    def _read(self, latents: Tensor, text: Text, *, projected: bool, cross: Wiring) -> list[list[Tensor]]:
        """References are clean, so they are read at timestep 0."""
        count = len(self._self_attention)
        taps = [Tap(projected, last=index == count - 1) for index in range(count)]
        with suppress(StreamEnded):
            self(latents, latents.new_zeros(len(latents), dtype=torch.long), text, taps, [cross] * count)
        return [tap.kept for tap in taps]

    def features(self, latents: Tensor, text: Text) -> list[Tensor]:
        """The encoder's part: each self-attention layer's input, as [references, tokens, channels]."""
        return [features for (features,) in self._read(latents, text, projected=False, cross=None)]

    def attend_to(self, features: Sequence[Tensor], counts: Sequence[int]) -> References:
        """The generator's part: its own keys and values of `features`, of which row i owns the next `counts[i]`.

        Neighbours with equal counts share one attention call, so nothing is padded or masked.
        """
        runs = [(count, len(list(members))) for count, members in groupby(counts)]
        sizes = [count * rows for count, rows in runs]
        references = []
        for layer, tokens in zip(self._self_attention, features, strict=True):
            keys, values = layer.to_k(tokens).split(sizes), layer.to_v(tokens).split(sizes)
            shapes = [(rows, count * tokens.shape[1], tokens.shape[2]) for count, rows in runs]
            pieces = zip(shapes, keys, values, strict=True)
            references.append([Extension(shape[0], k.reshape(shape), v.reshape(shape)) for shape, k, v in pieces])
        return references

    def reference_stream(self, latents: Tensor, like: Text) -> References:
        """The decomposer's reference stream: no cross-attention and a zero pooled vector, one reference a row."""
        text = like.zeros(len(latents))
        layers = self._read(latents, text, projected=True, cross=Skipped())
        return [[Extension(len(latents), keys, values)] for keys, values in layers]

    def text_keys(self, text: Text) -> list[TextKeys]:
        """Project the text once for all sampling steps, passing over the all-zero rows at its start."""
        zero_rows = text.zero_rows
        with_text = text.context[zero_rows:].to(self.unet.conv_in.weight)
        return [TextKeys(zero_rows, layer.to_k(with_text), layer.to_v(with_text)) for layer in self._cross_attention]

    def freeze_tail(self) -> None:
        """Freeze what runs after the last tap. In an encoder it gets no gradient, which DDP does not allow."""
        index = max(i for i, stage in enumerate(self.unet.up_blocks) if hasattr(stage, "attentions"))
        stage = self.unet.up_blocks[index]
        transformer = stage.attentions[-1]
        block = transformer.transformer_blocks[-1]
        tail = [block, transformer.proj_out, stage.upsamplers, self.unet.up_blocks[index + 1 :]]
        for module in (*tail, self.unet.conv_norm_out, self.unet.conv_out):
            if module is not None:
                module.requires_grad_(False)
        block.norm1.requires_grad_(True)

    def checkpoint_gradients(self, enabled: bool = True) -> None:
        if enabled:
            self.unet.enable_gradient_checkpointing(_checkpoint_with_wiring)
        else:
            self.unet.disable_gradient_checkpointing()


def _checkpoint_with_wiring(block: nn.Module, *arguments: object) -> Any:
    """The backward pass reruns a block long after its wiring has changed, so the rerun takes the old one along."""
    layers = [layer for layer in block.modules() if isinstance(layer, Attention)]
    wirings = [wiring_of(layer) for layer in layers]

    def run(*inputs: object) -> Any:
        with wired(layers, wirings):
            return block(*inputs)

    if any(isinstance(wiring, Tap) and wiring.last for wiring in wirings):
        return block(*arguments)  # it ends at its first layer, with nothing to recompute
    return checkpoint(run, *arguments, use_reentrant=False)
