"""BootComp's models, on stock diffusers and transformers. See docs/python.md.

The names below load on first use, so that importing this package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bootcomp_models.diffusion.backbones.unet.attaching import attach
    from bootcomp_models.diffusion.composer import Composer
    from bootcomp_models.diffusion.decomposer import Decomposer
    from bootcomp_models.diffusion.outfit import Outfit
    from bootcomp_models.errors import BootCompError
    from bootcomp_models.images import load_image
    from bootcomp_models.perception.parser import Parser
    from bootcomp_models.perception.segments import cut_segments

__all__ = ["BootCompError", "Composer", "Decomposer", "Outfit", "Parser", "attach", "cut_segments", "load_image"]

_HOMES = {
    "BootCompError": "errors",
    "Composer": "diffusion.composer",
    "Decomposer": "diffusion.decomposer",
    "Outfit": "diffusion.outfit",
    "Parser": "perception.parser",
    "attach": "diffusion.backbones.unet.attaching",
    "cut_segments": "perception.segments",
    "load_image": "images",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
