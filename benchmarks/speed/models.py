"""SDXL with random weights, at full size or narrower."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from torch import nn
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection

from bootcomp_models.diffusion.backbones.unet.backbone import UNetBackbone
from bootcomp_models.diffusion.backbones.unet.text import ClipEncoders
from bootcomp_models.files.hub import Model
from bootcomp_models.world.pretraining.language import untrained_text_encoder

SCHEDULE = {
    "beta_schedule": "scaled_linear",
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "steps_offset": 1,
    "timestep_spacing": "leading",
}


@dataclass(frozen=True)
class Shape:
    unet: int  # channels at the first level
    vae: int
    text: tuple[int, int]
    depth: int = 10  # of the UNet's last transformers
    text_layers: tuple[int, int] = (12, 32)


SDXL = Shape(320, 128, (768, 1280))
NARROW = Shape(128, 64, (320, 512))  # a sixth of the work in the UNet and the text encoders, and a quarter in the VAE
TINY = Shape(64, 32, (64, 64), depth=1, text_layers=(2, 2))


def _random(build: Callable[[], nn.Module], device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Weights are cut from one pool of noise, since drawing billions takes minutes on a CPU."""
    with torch.device("meta"):
        module = nn.Module.to(build(), dtype).requires_grad_(False).eval()
    if device.type == "meta":
        return module
    pool = torch.randn(2**25 + 2**12, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    for index, (name, weight) in enumerate(module.to_empty(device=device).named_parameters()):
        if weight.ndim == 1:
            weight.fill_(name.endswith("weight"))
        else:
            source = pool[index % 2**12 :] if weight.numel() <= 2**25 else pool.repeat(2)
            torch.mul(source[: weight.numel()].view_as(weight), 0.6 * weight[0].numel() ** -0.5, out=weight)
    for name, buffer in module.named_buffers():
        assert name.endswith("position_ids"), name
        buffer.copy_(torch.arange(buffer.numel()))
    return module


@dataclass(frozen=True)
class Models:
    shape: Shape
    device: torch.device
    dtype: torch.dtype

    def _bare_unet(self) -> UNet2DConditionModel:
        channels = [self.shape.unet * factor for factor in (1, 2, 4)]
        return UNet2DConditionModel(
            block_out_channels=channels,
            attention_head_dim=[each // 64 for each in channels],
            transformer_layers_per_block=(1, min(2, self.shape.depth), self.shape.depth),
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
            cross_attention_dim=sum(self.shape.text),
            use_linear_projection=True,
            addition_embed_type="text_time",
            addition_time_embed_dim=256,
            projection_class_embeddings_input_dim=self.shape.text[1] + 6 * 256,
        )

    def unet(self, dtype: torch.dtype | None = None) -> UNet2DConditionModel:
        return _random(self._bare_unet, self.device, dtype or self.dtype)

    def twin(self, unet: UNet2DConditionModel) -> UNet2DConditionModel:
        """Other modules around the same weights, so that each side has its own attention."""
        with torch.device("meta"):
            twin = self._bare_unet()
        twin.load_state_dict(unet.state_dict(), assign=True)
        return twin.requires_grad_(False).eval()

    def vae(self) -> AutoencoderKL:
        blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
        channels = [self.shape.vae * factor for factor in (1, 2, 4, 4)]
        return _random(
            lambda: AutoencoderKL(**blocks, block_out_channels=channels, layers_per_block=2, scaling_factor=1.0),
            self.device,
            self.dtype,
        )

    def backbone(self) -> UNetBackbone:
        tokenizer, encoders = untrained_text_encoder().tokenizers[0], []
        tokenizer.model_max_length = 77
        for kind, width, layers in zip(
            (CLIPTextModel, CLIPTextModelWithProjection), self.shape.text, self.shape.text_layers, strict=True
        ):
            sizes = {
                "hidden_size": width,
                "intermediate_size": 4 * width,
                "projection_dim": width,
                "num_attention_heads": width // 64,
            }
            config = CLIPTextConfig(**sizes, num_hidden_layers=layers, eos_token_id=tokenizer.eos_token_id)
            encoders.append(_random(lambda kind=kind, config=config: kind(config), self.device, self.dtype))
        return UNetBackbone(
            Model("random", "base"),
            self.vae(),
            ClipEncoders([tokenizer] * 2, encoders),
            SCHEDULE,
            self.device,
            self.dtype,
        )
