"""The licences of models and datasets, as their publishers state them."""

import re
from collections.abc import Sequence
from pathlib import Path

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.hub import BUILT_IN, Model
from bootcomp_pipeline.project.project import Project

UNKNOWN, NON_COMMERCIAL = "unknown", "non-commercial"
OWN = "Apache-2.0"

_MODELS = {
    "Apache-2.0": (
        "facebook/detr-resnet-50 facebook/dinov2-base facebook/dinov2-small google/siglip-base-patch16-224 "
        "HuggingFaceTB/SmolVLM-256M-Instruct HuggingFaceTB/SmolVLM-Instruct"
    ),
    "BSD-3-Clause": "timm/vgg16.tv_in1k",
    "BSD-2-Clause": "lpips",
    "MIT": "dreamsim madebyollin/sdxl-vae-fp16-fix",
    "CreativeML Open RAIL++-M": "stabilityai/stable-diffusion-xl-base-1.0 SG161222/RealVisXL_V3.0",
    "CreativeML Open RAIL-M": "stable-diffusion-v1-5/stable-diffusion-v1-5",
    "CC BY-NC-SA 4.0": "omniousai/BootComp",
    "NVIDIA Source Code License for SegFormer, non-commercial": "mattmdjaga/segformer_b2_clothes",
}
_BY_NAME = {name.casefold(): licence for licence, names in _MODELS.items() for name in names.split()}
_BY_LAYOUT = {
    "VITON": "CC BY-NC 4.0",
    "DressCode": "its own agreement, non-commercial",
    "DeepFashion": "its own agreement, non-commercial",
    "LAION-Fashion": "CC BY-NC 4.0",
}
_RESTRICTED = re.compile(r"(?i)\bnc\b|non-?\s?commercial|research")
_CARD = re.compile(r"(?s)---\r?\n(?:(?!\n---).)*?(?<=\n)license: *['\"]?([^\r\n'\"]+)")


def flag_of(licence: str) -> str:
    """Empty, if the licence is known and its name does not rule commercial use out."""
    return NON_COMMERCIAL if _RESTRICTED.search(licence) else UNKNOWN * (licence.casefold() in (UNKNOWN, "other"))


def _stated(project: Project, name: str) -> str | None:
    """By the user, in `[licences]`."""
    stated = project.settings.licences
    return stated.get(name) or next((stated[each] for each in stated if str(project.path(each)) == name), None)


def _on_card(name: str) -> str | None:
    try:
        card = (Model(name, "").locate((), download=False) / "README.md").read_text(encoding="utf-8", errors="replace")
    except BootCompError, OSError:
        return None
    return found[1].strip() if (found := _CARD.match(card)) else None


def licence_of_model(project: Project, name: str) -> str:
    hub_name = re.split(r"[@ ]", name)[0].casefold()
    known = OWN if name.startswith(BUILT_IN) else _BY_NAME.get(hub_name)
    return known or _stated(project, name) or _on_card(name) or UNKNOWN


def licence_of_source(project: Project, path: Path, layouts: Sequence[str]) -> str:
    """A dataset is known only by its layout, which the user's own photos may share. So their word comes first."""
    known = [f"{name}: {licence}" for name, licence in _BY_LAYOUT.items() if any(name in each for each in layouts)]
    return _stated(project, str(path)) or "; ".join(known) or (OWN if project.has_drawn_world else UNKNOWN)
