"""The optional models that plug into the frozen generator, and the usual ones for each base. Does not import torch."""

import json
from dataclasses import dataclass

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.hub import BUILT_IN, Model
from bootcomp_models.settings import Checked

SDXL_TEXT_CHANNELS = 2048
_ANY_BASE = {
    "parser": "mattmdjaga/segformer_b2_clothes",
    "pose_estimator": "usyd-community/vitpose-base-simple",
    "image_encoder": "h94/IP-Adapter/models/image_encoder",
}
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
_DRAWN_WORLD = {name: f"{BUILT_IN}{name}" for name in ("parser", "pose_estimator", "controlnet")}
_FILES = {"lora": "pytorch_lora_weights.safetensors", "ip_adapter": "ip_adapter.safetensors"}


@dataclass(frozen=True, kw_only=True)
class Extras(Checked):
    parser: str = ""
    """Finds the person for try-on and pose. Empty, here and below: the usual model for the generator."""
    pose_estimator: str = ""
    """A ViTPose model."""
    controlnet: str = ""
    """An OpenPose ControlNet."""
    ip_adapter: str = ""
    """A safetensors file, for faces."""
    image_encoder: str = ""
    """The CLIP vision model that the IP-Adapter reads."""
    lora: str = ""
    """A safetensors file, for a style. Empty: none."""
    pose_strength: float = 1.0
    face_strength: float = 0.6
    lora_strength: float = 1.0

    def __post_init__(self) -> None:
        self._require("from -10 to 10", -10, 10, "pose_strength", "face_strength", "lora_strength")

    def model(self, name: str, base: Model) -> Model:
        """Fetches it, so a wrong name fails before anything is loaded."""
        if not (chosen := getattr(self, name) or _defaults(base).get(name)):
            raise BootCompError(
                f"There is no usual {name} for the generator '{base.name}'. Name one with {_setting(name)}."
            )
        model = Model(str(chosen), _setting(name))
        return Model(str(model.file(_FILES[name]) if name in _FILES else model.locate()), model.setting)


def _setting(name: str) -> str:
    return f"{name} (--{name.replace('_', '-')})"


def _defaults(base: Model) -> dict[str, str]:
    if base.name.startswith(BUILT_IN):
        return _DRAWN_WORLD
    config = json.loads((base.locate(["unet"]) / "unet" / "config.json").read_bytes())
    return _ANY_BASE | _BY_TEXT_CHANNELS.get(config["cross_attention_dim"], {})
