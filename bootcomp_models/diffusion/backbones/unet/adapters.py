"""Loads a LoRA, an IP-Adapter and a ControlNet for the frozen generator, through diffusers' own loaders."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from diffusers import ControlNetModel, StableDiffusionPipeline, StableDiffusionXLPipeline
from PIL import Image
from torch import Tensor
from transformers import CLIPVisionModelWithProjection

from bootcomp_models.diffusion.backbones.unet import SDXL_TEXT_CHANNELS
from bootcomp_models.diffusion.backbones.unet.network import UNet
from bootcomp_models.files.hub import Model
from bootcomp_models.perception.skeletons import Keypoints, draw_skeleton
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.loading import load_weights

_LORA = "style"


class UNetAdapters:
    """Each is loaded when it is first needed."""

    def __init__(self, backbone: Any, generator: UNet, find: Callable[[str], Model]) -> None:
        self._backbone, self._generator, self._find = backbone, generator, find
        self._no_face: Tensor | None = None  # once the IP-Adapter is loaded, the UNet always wants embeddings

    @cached_property
    def _pipeline(self) -> Any:
        """A stock pipeline around the same modules. Only its loaders are used."""
        text, scheduler = self._backbone.text, self._backbone.scheduler(zero_snr=False)
        parts = (self._backbone.vae, *text.encoders, *text.tokenizers, self._generator.unet, scheduler)
        if len(text.encoders) == 2:
            return StableDiffusionXLPipeline(*parts, add_watermarker=False)
        return StableDiffusionPipeline(*parts, None, None, requires_safety_checker=False)

    def _load(self, kind: Any, name: str) -> Any:
        return load_weights(kind, self._find(name), "", self._backbone.device, self._backbone.dtype)

    def load_lora(self, strength: float) -> None:
        file = Path((model := self._find("lora")).name)
        with model.loading():
            self._pipeline.load_lora_weights(file.parent, weight_name=file.name, adapter_name=_LORA)
            if not self._pipeline.get_list_adapters():  # diffusers only warns
                raise model.error("it holds no LoRA weights for this generator")
            self._pipeline.set_adapters(_LORA, strength)

    @cached_property
    def _controlnet(self) -> Any:
        controlnet, unet = self._load(ControlNetModel, "controlnet"), self._generator.unet
        if controlnet.config.cross_attention_dim != unet.config.cross_attention_dim:
            raise self._find("controlnet").error("it was made for another architecture than the generator's")
        return controlnet

    def draw_pose(self, keypoints: Keypoints, size: tuple[int, int]) -> Image.Image:
        return draw_skeleton(keypoints, size, thick=self._backbone.text.channels == SDXL_TEXT_CHANNELS)

    def pose(self, maps: Sequence[Image.Image], strength: float) -> dict[str, Tensor]:
        if not (maps and strength):
            return {}
        self._generator.control = partial(self._controlnet, conditioning_scale=strength)
        return {"pose_maps": to_tensor(maps).to(self._backbone.device) / 2 + 0.5}

    def _load_ip_adapter(self) -> None:
        model = self._find("ip_adapter")
        self._pipeline.register_modules(image_encoder=self._load(CLIPVisionModelWithProjection, "image_encoder"))
        with model.loading():
            file = Path(model.name)
            self._pipeline.load_ip_adapter(str(file.parent), "", file.name, image_encoder_folder=None)
            self._no_face = self._embed(Image.new("RGB", (8, 8)))[:1]

    def _embed(self, face: Image.Image) -> Tensor:
        """Its negative and its positive embedding."""
        return self._pipeline.prepare_ip_adapter_image_embeds(face, None, self._backbone.device, 1, True)[0]

    def faces(self, faces: Sequence[Image.Image], rows: int, strength: float) -> list[dict[str, Tensor]]:
        if faces and self._no_face is None:
            self._load_ip_adapter()
        if self._no_face is None:
            return [{}, {}]
        self._pipeline.set_ip_adapter_scale(strength if faces else 0.0)
        negative = torch.cat([self._no_face] * rows)
        positive = torch.cat([self._embed(face)[1:] for face in faces]) if faces else negative
        return [{"faces": negative}, {"faces": positive}]
