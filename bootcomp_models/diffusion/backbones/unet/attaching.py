"""Dresses the people that a user's own diffusers pipeline draws."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from bootcomp_models.diffusion.attention import ExtendedSelfAttention, Extension, wired
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.unet.network import transformer_blocks
from bootcomp_models.diffusion.backbones.unet.text import TextEncoder
from bootcomp_models.diffusion.composer import garment_pixels, garment_text
from bootcomp_models.diffusion.outfit import Garments, Outfit
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import ENCODER, composer_sampling, learnt_fit
from bootcomp_models.files.hub import Model
from bootcomp_models.images import Fit

_SLOT = "bootcomp_attachment"


class Attachment:
    """The UNet's layers are changed only while it runs. So adapters may be loaded before or after, to one effect."""

    def __init__(self, pipeline: Any, checkpoint: Model, garments: Garments, fit: Fit, **size: int) -> None:
        if not all(hasattr(pipeline, part) for part in ("unet", "vae", "tokenizer")) or hasattr(
            pipeline, "set_pag_applied_layers"
        ):
            raise BootCompError(
                f"Garments attach to SDXL and SD 1.5 pipelines without PAG, not a {type(pipeline).__name__}."
            )
        suffixes = [suffix for suffix in ("", "_2") if getattr(pipeline, f"text_encoder{suffix}", None)]
        parts = (
            [getattr(pipeline, f"{part}{suffix}") for suffix in suffixes] for part in ("tokenizer", "text_encoder")
        )
        base, device = Model(pipeline.name_or_path or "the pipeline", "pipeline"), pipeline._execution_device
        self._backbone = Backbone(
            base, pipeline.vae, TextEncoder(*parts), {}, device, pipeline.unet.dtype, offload=True
        )
        self._pipeline, self._sampling, self._fit = pipeline, replace(composer_sampling(checkpoint), **size), fit  # type: ignore[arg-type]
        self._encoder = self._backbone.network(checkpoint, ENCODER, may_offload=True)
        self._encoder.check_compatible(pipeline.unet, base.name)
        self.wear(garments)
        if earlier := getattr(pipeline.unet, _SLOT, None):
            earlier.detach()
        self._hooks, self._call = ExitStack(), ExitStack()
        setattr(pipeline.unet, _SLOT, self)
        self._hooks.callback(delattr, pipeline.unet, _SLOT)
        self._hooks.enter_context(pipeline.unet.register_forward_pre_hook(self._before, with_kwargs=True))
        self._hooks.enter_context(pipeline.unet.register_forward_hook(lambda *_: self._call.close(), always_call=True))

    @torch.no_grad()
    def wear(self, garments: Garments) -> None:
        """Change the garments, without loading the encoder again."""
        text = garment_text(self._backbone, Outfit(garments).categories, self._sampling)
        vae, pixels = self._backbone.vae, garment_pixels(garments, self._sampling, self._fit)
        with ExitStack() as stack:
            if vae.dtype == torch.float16 and vae.config.force_upcast:
                stack.callback(torch.nn.Module.half, torch.nn.Module.float(vae))
            latents = self._backbone.encode(pixels)
        self._features: list[Tensor] = [layer.flatten(0, 1)[None] for layer in self._encoder.features(latents, text)]

    def _before(self, unet: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        rows = len(arguments[0] if arguments else named["sample"])
        blank = rows // 2 if getattr(self._pipeline, "do_classifier_free_guidance", False) else 0
        layers = [block.attn1 for block in transformer_blocks(unet)]
        for layer in layers:
            self._call.callback(layer.set_processor, layer.processor)
            layer.set_processor(ExtendedSelfAttention())
        wirings = [
            [
                run
                for run in (Extension(blank, zero_keys=each.shape[1]), Extension(rows - blank, features=each))
                if run.rows
            ]
            for each in self._features
        ]
        self._call.enter_context(wired(layers, wirings))

    def detach(self) -> None:
        self._call.close()
        self._hooks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()


def attach(
    pipeline: Any, garments: Garments, checkpoint: Model | str | Path, *, fit: Fit | None = None, **size: int
) -> Attachment:
    """From now until `detach`, or the end of a `with` block, the pipeline's people wear these garments.

    Its `guidance_scale` serves as both of BootComp's. `height` and `width` change the size that garments are read at.
    """
    checkpoint = Model.of(checkpoint, "checkpoint")
    return Attachment(pipeline, checkpoint, garments, fit or learnt_fit(checkpoint, ENCODER), **size)
