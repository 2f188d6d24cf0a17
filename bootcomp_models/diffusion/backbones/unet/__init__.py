"""The UNet family: SDXL and SD 1.5. This file does not import torch."""

import json
from typing import Any

from bootcomp_models.files.hub import Model

DENOISER = "unet"
SURROUNDINGS: tuple[str, ...] = ("tokenizer", "text_encoder", "tokenizer_2", "text_encoder_2", "scheduler")

SDXL_TEXT_CHANNELS = 2048
_BY_TEXT_CHANNELS = {
    SDXL_TEXT_CHANNELS: {
        "controlnet": "xinsir/controlnet-openpose-sdxl-1.0",
        "ip_adapter": "h94/IP-Adapter/sdxl_models/ip-adapter-plus-face_sdxl_vit-h.safetensors",
    },
    768: {  # SD 1.5
        "controlnet": "lllyasviel/control_v11p_sd15_openpose",
        "ip_adapter": "h94/IP-Adapter/models/ip-adapter-plus-face_sd15.safetensors",
    },
}


def recognises(scheduler_config: dict[str, Any]) -> bool:
    return "FlowMatch" not in scheduler_config.get("_class_name", "")


def default_extras(base: Model) -> dict[str, str]:
    config = json.loads((base.locate([DENOISER]) / DENOISER / "config.json").read_bytes())
    image_encoder = {"image_encoder": "h94/IP-Adapter/models/image_encoder"}
    return image_encoder | _BY_TEXT_CHANNELS.get(config["cross_attention_dim"], {})
