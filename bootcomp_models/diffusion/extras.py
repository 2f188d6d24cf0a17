"""The optional models that plug into the frozen generator, and their defaults. Does not import torch."""

from dataclasses import dataclass

from bootcomp_models.diffusion.backbones import family_of
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.hub import BUILT_IN, Model
from bootcomp_models.settings import Checked

_ANY_BASE = {"parser": "mattmdjaga/segformer_b2_clothes", "pose_estimator": "usyd-community/vitpose-base-simple"}
_DRAWN_WORLD = {name: f"{BUILT_IN}{name}" for name in ("parser", "pose_estimator", "controlnet")}
_FILES = {"lora": "pytorch_lora_weights.safetensors", "ip_adapter": "ip_adapter.safetensors"}


@dataclass(frozen=True, kw_only=True)
class Extras(Checked):
    parser: str = ""
    """The human parser for try-on and pose. Leave a model here empty to use the default for the generator."""
    pose_estimator: str = ""
    """The ViTPose model that finds the pose in a photo."""
    controlnet: str = ""
    """The OpenPose ControlNet that makes a picture follow a pose."""
    ip_adapter: str = ""
    """The IP-Adapter that makes a picture follow a face, as a safetensors file."""
    image_encoder: str = ""
    """The CLIP vision model that encodes the face for the IP-Adapter."""
    lora: str = ""
    """A LoRA that changes the style, as a safetensors file. Leave it empty to use none."""
    pose_strength: float = 1.0
    face_strength: float = 0.6
    lora_strength: float = 1.0

    def __post_init__(self) -> None:
        self._require("from -10 to 10", -10, 10, "pose_strength", "face_strength", "lora_strength")

    def model(self, name: str, base: Model) -> Model:
        """Fetches it, so a wrong name fails before anything is loaded."""
        setting = f"{name} (--{name.replace('_', '-')})"
        if not (chosen := getattr(self, name) or _defaults(base).get(name)):
            raise BootCompError(f"There is no default {name} for the generator '{base.name}'. Name one with {setting}.")
        model = Model(str(chosen), setting)
        return Model(str(model.file(_FILES[name]) if name in _FILES else model.locate()), setting)


def _defaults(base: Model) -> dict[str, str]:
    return _DRAWN_WORLD if base.name.startswith(BUILT_IN) else _ANY_BASE | family_of(base).default_extras(base)
