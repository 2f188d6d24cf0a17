"""A stock diffusers UNet that can read references, and attend to them while it denoises."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from typing import Any

import torch
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.attention_processor import Attention
from diffusers.models.resnet import ResnetBlock2D
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from bootcomp_models.diffusion.acceleration import Predict
from bootcomp_models.diffusion.attention import Extension
from bootcomp_models.diffusion.backbones.network import Network, References
from bootcomp_models.diffusion.backbones.text import Text
from bootcomp_models.diffusion.backbones.unet import processors
from bootcomp_models.diffusion.backbones.unet.processors import Skipped, Tap, TextKeys, Wiring, wired, wiring_of
from bootcomp_models.diffusion.rows import Rows, end_to_end, row_lengths


def transformer_blocks(unet: Any) -> list[Any]:
    """In execution order."""
    stages = [*unet.down_blocks, unet.mid_block, *unet.up_blocks]
    return [block for stage in stages for block in stage.modules() if isinstance(block, BasicTransformerBlock)]


class UNet(Network):
    repeated_blocks = (BasicTransformerBlock, ResnetBlock2D)

    def __init__(self, unet: Any, pixels_per_latent: int) -> None:
        super().__init__()
        self.unet, self.pixels_per_latent = unet, pixels_per_latent
        self.is_inpainter = unet.config.in_channels > unet.config.out_channels
        self.control: Callable[..., Any] | None = None  # a ControlNet's forward, which follows `pose_maps`
        self._self_attention = [block.attn1 for block in transformer_blocks(unet)]
        self._cross_attention = [block.attn2 for block in transformer_blocks(unet)]
        self.layer_widths = [layer.query_dim for layer in self._self_attention]
        for own, text in zip(self._self_attention, self._cross_attention, strict=True):
            own.set_processor(processors.ExtendedSelfAttention())
            text.set_processor(processors.TextCrossAttention())

    def forward(
        self,
        latents: Tensor,
        timesteps: Tensor,
        text: Text,
        references: Sequence[Wiring] | None = None,
        text_keys: Sequence[Wiring] | None = None,
        *,
        pose_maps: Tensor | None = None,  # [batch, 3, height, width] in [0, 1]
        faces: Tensor | None = None,  # IP-Adapter's image embeddings
    ) -> Tensor:
        like, unwired = self.unet.conv_in.weight, [None] * len(self.layer_widths)
        height, width = (side * self.pixels_per_latent for side in latents.shape[-2:])
        # Filled on the device: a copy from the host would stall it, and cannot be part of a CUDA graph.
        sizes = [like.new_full((len(latents),), n, dtype=torch.float32) for n in (height, width, 0, 0, height, width)]
        added: dict[str, Any] = {"text_embeds": text.pooled.to(like), "time_ids": torch.stack(sizes, dim=1)}
        latents, context, down, middle = latents.to(like), text.context.to(like), None, None
        if self.control and pose_maps is not None:
            noisy = latents[:, : self.unet.config.out_channels]  # an inpainting UNet reads more channels
            down, middle = self.control(
                noisy, timesteps, context, pose_maps.to(like), added_cond_kwargs=added, return_dict=False
            )
        if faces is not None:
            added["image_embeds"] = [faces]
        with wired(self._self_attention, references or unwired), wired(self._cross_attention, text_keys or unwired):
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
        with suppress(processors.StreamEnded):
            self(latents, latents.new_zeros(len(latents), dtype=torch.long), text, taps, [cross] * count)
        return [tap.kept for tap in taps]

    def features(self, latents: Tensor, text: Text) -> list[Tensor]:
        return [features for (features,) in self._read(latents, text, projected=False, cross=None)]

    def attend_to(self, features: Sequence[Rows], counts: Sequence[int]) -> References:
        """Neighbours with as many reference tokens share one attention call, so nothing is padded or masked."""
        references = []
        for layer, garments in zip(self._self_attention, features, strict=True):
            tokens, lengths = end_to_end(garments), iter(row_lengths(garments))
            runs = [(length, len([*alike])) for length, alike in groupby(sum(islice(lengths, n)) for n in counts)]
            sizes = [length * rows for length, rows in runs]
            keys, values = layer.to_k(tokens).split(sizes), layer.to_v(tokens).split(sizes)
            shapes = [(rows, length, tokens.shape[1]) for length, rows in runs]
            pieces = zip(shapes, keys, values, strict=True)
            references.append([Extension(shape[0], k.reshape(shape), v.reshape(shape)) for shape, k, v in pieces])
        return references

    def reference_stream(self, latents: Tensor, like: Text) -> References:
        layers = self._read(latents, like.zeros(len(latents)), projected=True, cross=Skipped())
        return [[Extension(len(latents), keys, values)] for keys, values in layers]

    def conditioned(self, text: Text, references: References, **inputs: Tensor) -> Predict:
        """Projects the text once for all sampling steps, passing over the all-zero rows at its start."""
        context = text.context[text.zero_rows :].to(self.unet.conv_in.weight)
        keys = [TextKeys(text.zero_rows, layer.to_k(context), layer.to_v(context)) for layer in self._cross_attention]
        return partial(self, text=text, references=references, text_keys=keys, **inputs)

    def shard_units(self) -> list[nn.Module]:
        """A reference stream leaves a block by its taps and ends inside the last one, so the units are its parts."""
        parts = [part for block in transformer_blocks(self.unet)[:-1] for part in (block.attn1, block.attn2, block.ff)]
        return [*parts, *(each for each in self.unet.modules() if isinstance(each, ResnetBlock2D))]

    def freeze_tail(self) -> None:
        index = max(i for i, stage in enumerate(self.unet.up_blocks) if hasattr(stage, "attentions"))
        stage = self.unet.up_blocks[index]
        transformer = stage.attentions[-1]
        block = transformer.transformer_blocks[-1]
        tail = [part for part in block.children() if part is not block.norm1]
        tail += [transformer.proj_out, stage.upsamplers, self.unet.up_blocks[index + 1 :]]
        for module in (*tail, self.unet.conv_norm_out, self.unet.conv_out):
            if module is not None:
                module.requires_grad_(False)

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
