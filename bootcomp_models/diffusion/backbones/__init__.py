"""The families of base models, one folder for each. Does not import torch."""

import json
from typing import Any, Protocol

from bootcomp_models.diffusion.backbones import unet
from bootcomp_models.files.hub import Model

SCHEDULER_CONFIG = "scheduler/scheduler_config.json"


class Family(Protocol):
    """A family's `__init__.py`, which must not import torch. Its `backbone.py` names its `Backbone` as `BACKBONE`."""

    __name__: str
    DENOISER: str  # the folder of a base that holds its denoising network
    SURROUNDINGS: tuple[str, ...]  # the folders of its tokenizers, text encoders and scheduler

    def recognises(self, scheduler_config: dict[str, Any]) -> bool: ...

    def default_extras(self, base: Model) -> dict[str, str]: ...


FAMILIES: tuple[Family, ...] = (unet,)


def family_of(base: Model, *, download: bool = True) -> Family:
    """Goes by the scheduler's config, which every base has and which costs no download of weights."""
    with base.loading():
        config = json.loads((base.locate(["scheduler"], download=download) / SCHEDULER_CONFIG).read_bytes())
    if family := next((each for each in FAMILIES if each.recognises(config)), None):
        return family
    raise base.error(f"BootComp does not support base models that use a {config.get('_class_name')}")
