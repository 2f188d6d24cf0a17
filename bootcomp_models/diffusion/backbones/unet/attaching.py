"""Dresses the people that a user's own diffusers pipeline draws."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from bootcomp_models.diffusion.attention import Extension
from bootcomp_models.diffusion.backbones.unet.backbone import UNetBackbone
from bootcomp_models.diffusion.backbones.unet.network import transformer_blocks
from bootcomp_models.diffusion.backbones.unet.processors import ExtendedSelfAttention, wired
from bootcomp_models.diffusion.backbones.unet.text import ClipEncoders
from bootcomp_models.diffusion.outfit import Garments, Outfit
from bootcomp_models.diffusion.rows import end_to_end
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import ENCODER, composer_sampling, learnt_fit
from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.images import Fit
from bootcomp_models.text.prompts import garment_prompt

_SLOT = "bootcomp_attachment"


class Attachment(ExitStack):
    """The UNet's layers are changed only while it runs. So adapters may be loaded before or after, to one effect."""

    def __init__(self, pipeline: Any, checkpoint: Model, garments: Garments, fit: Fit, **size: Any) -> None:
        super().__init__()
        has_parts = all(hasattr(pipeline, part) for part in ("unet", "vae", "tokenizer"))
        if not has_parts or hasattr(pipeline, "set_pag_applied_layers"):
            raise BootCompError(f"attach needs an SDXL or SD 1.5 pipeline without PAG, not {type(pipeline).__name__}.")
        suffixes = [suffix for suffix in ("", "_2") if getattr(pipeline, f"text_encoder{suffix}", None)]
        tokenizers = [getattr(pipeline, f"tokenizer{suffix}") for suffix in suffixes]
        text = ClipEncoders(tokenizers, [getattr(pipeline, f"text_encoder{suffix}") for suffix in suffixes])
        base, device = Model(pipeline.name_or_path or "the pipeline", "pipeline"), pipeline._execution_device
        self._backbone = UNetBackbone(base, pipeline.vae, text, {}, device, pipeline.unet.dtype, offload=True)
        self._pipeline, self._sampling, self._fit = pipeline, replace(composer_sampling(checkpoint), **size), fit
        self._encoder = self._backbone.network(checkpoint, ENCODER, may_offload=True)
        widths = [block.attn1.query_dim for block in transformer_blocks(pipeline.unet)]
        self._encoder.check_compatible(widths, base.name)
        self.wear(garments)
        if earlier := getattr(pipeline.unet, _SLOT, None):
            earlier.detach()
        self._call = self.enter_context(ExitStack())  # undoes what one call of the UNet changed
        setattr(pipeline.unet, _SLOT, self)
        self.callback(delattr, pipeline.unet, _SLOT)
        self.enter_context(pipeline.unet.register_forward_pre_hook(self._before, with_kwargs=True))
        self.enter_context(pipeline.unet.register_forward_hook(lambda *_: self._call.close(), always_call=True))

    @torch.no_grad()
    def wear(self, garments: Garments) -> None:
        """Change the garments, without loading the encoder again."""
        outfit, template = Outfit(garments), self._sampling.garment_prompt
        text = self._backbone.text.cached([garment_prompt(category, template) for category in outfit.categories])
        vae, pictures = self._backbone.vae, outfit.pictures(self._sampling, self._fit)
        with ExitStack() as stack:
            if vae.dtype == torch.float16 and vae.config.force_upcast:
                stack.callback(torch.nn.Module.half, torch.nn.Module.float(vae))
            latents = self._backbone.encode_pictures(pictures)
        self._features: list[Tensor] = [end_to_end(layer)[None] for layer in self._encoder.read(latents, text)]

    def _before(self, unet: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        rows = len(arguments[0] if arguments else named["sample"])
        blank = rows // 2 if getattr(self._pipeline, "do_classifier_free_guidance", False) else 0
        layers = [block.attn1 for block in transformer_blocks(unet)]
        for layer, features in zip(layers, self._features, strict=True):
            self._call.callback(layer.set_processor, layer.processor)
            layer.set_processor(ExtendedSelfAttention())
            runs = (Extension(blank, zero_keys=features.shape[1]), Extension(rows - blank, features=features))
            self._call.enter_context(wired([layer], [[run for run in runs if run.rows]]))

    def detach(self) -> None:
        self.close()


def attach(
    pipeline: Any, garments: Garments, checkpoint: ModelLike, *, fit: Fit | None = None, **size: int
) -> Attachment:
    """From now until `detach`, or the end of a `with` block, the pipeline's people wear these garments.

    Its `guidance_scale` serves as both of BootComp's. `height` and `width` change the size that garments are read at.
    """
    checkpoint = Model.of(checkpoint, "checkpoint")
    return Attachment(pipeline, checkpoint, garments, fit or learnt_fit(checkpoint, ENCODER), **size)
