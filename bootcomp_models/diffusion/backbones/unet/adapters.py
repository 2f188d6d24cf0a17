"""Loads a LoRA, an IP-Adapter and a ControlNet for the frozen generator, through diffusers' own loaders."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from diffusers import ControlNetModel, StableDiffusionPipeline, StableDiffusionXLPipeline
from PIL import Image
from torch import Tensor
from transformers import CLIPVisionModelWithProjection

from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.unet.network import Control, Network
from bootcomp_models.diffusion.extras import Extras
from bootcomp_models.files.hub import Model
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.loading import load_weights

_LORA = "style"


class Adapters:
    """Each is loaded when it is first needed."""

    def __init__(self, backbone: Backbone, generator: Network, extras: Extras) -> None:
        self._backbone, self._generator, self.extras = backbone, generator, extras
        self._no_face: Tensor | None = None  # once the IP-Adapter is loaded, the UNet always wants embeddings
        if extras.lora:
            self._load_lora(extras.model("lora", backbone.base))

    @cached_property
    def _pipeline(self) -> Any:
        """A stock pipeline around the same modules. Only its loaders are used."""
        text, parts = self._backbone.text, (self._generator.unet, self._backbone.scheduler(zero_snr=False))
        if len(text.encoders) == 2:
            return StableDiffusionXLPipeline(
                self._backbone.vae, *text.encoders, *text.tokenizers, *parts, add_watermarker=False
            )
        return StableDiffusionPipeline(
            self._backbone.vae, *text.encoders, *text.tokenizers, *parts, None, None, requires_safety_checker=False
        )

    def _load(self, kind: Any, name: str) -> Any:
        backbone = self._backbone
        return load_weights(kind, self.extras.model(name, backbone.base), "", backbone.device, backbone.dtype)

    def _load_lora(self, model: Model) -> None:
        file = Path(model.name)
        with model.loading():
            self._pipeline.load_lora_weights(file.parent, weight_name=file.name, adapter_name=_LORA)
            if not self._pipeline.get_list_adapters():  # diffusers only warns
                raise model.error("it holds no LoRA weights for this generator")
            self._pipeline.set_adapters(_LORA, self.extras.lora_strength)

    @cached_property
    def _controlnet(self) -> Any:
        controlnet, unet = self._load(ControlNetModel, "controlnet"), self._generator.unet
        if controlnet.config.cross_attention_dim != unet.config.cross_attention_dim:
            raise self.extras.model("controlnet", self._backbone.base).error("it is for another architecture")
        return controlnet

    def control(self, maps: Sequence[Image.Image]) -> Control | None:
        if not (maps and self.extras.pose_strength):
            return None
        return Control(self._controlnet, to_tensor(maps).to(self._backbone.device) / 2 + 0.5, self.extras.pose_strength)

    def _load_ip_adapter(self) -> None:
        model = self.extras.model("ip_adapter", self._backbone.base)
        self._pipeline.register_modules(image_encoder=self._load(CLIPVisionModelWithProjection, "image_encoder"))
        with model.loading():
            file = Path(model.name)
            self._pipeline.load_ip_adapter(str(file.parent), "", file.name, image_encoder_folder=None)
            self._no_face = self._embed(Image.new("RGB", (8, 8)))[:1]

    def _embed(self, face: Image.Image) -> Tensor:
        """Its negative and its positive embedding."""
        return self._pipeline.prepare_ip_adapter_image_embeds(face, None, self._backbone.device, 1, True)[0]

    def faces(self, faces: Sequence[Image.Image], rows: int) -> tuple[Tensor, Tensor] | tuple[None, None]:
        """The negative and positive embeddings for a batch, of which every row or none has a face."""
        if faces and self._no_face is None:
            self._load_ip_adapter()
        if self._no_face is None:
            return None, None
        self._pipeline.set_ip_adapter_scale(self.extras.face_strength if faces else 0.0)
        negative = torch.cat([self._no_face] * rows)
        return negative, torch.cat([self._embed(face)[1:] for face in faces]) if faces else negative
