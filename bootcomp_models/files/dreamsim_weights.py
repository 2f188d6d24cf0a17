"""Where DreamSim's weights are. They come from the package's own releases, not the hub. Does not import torch."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Literal

from bootcomp_models.errors import BootCompError

Variant = Literal["ensemble", "dino_vitb16", "dinov2_vitb14", "clip_vitb32", "open_clip_vitb32", "synclr_vitb16"]

DEFAULT_FOLDER = "~/.cache/dreamsim"
# What loading each variant reads beside its adapter. The package gets DINO's code and weights through `torch.hub`.
_DINO = ("dino_vitb16_pretrain.pth", "facebookresearch_dino_main", "checkpoints/dino_vitbase16_pretrain.pth")
_BASES = {
    "ensemble": (*_DINO, "clip_vitb16_pretrain.pth.tar", "open_clip_vitb16_pretrain.pth.tar"),
    "dino_vitb16": _DINO,
    "dinov2_vitb14": (
        "dinov2_vitb14_pretrain.pth",
        "facebookresearch_dinov2_main",
        "checkpoints/dinov2_vitb14_pretrain.pth",
    ),
    "clip_vitb32": ("clip_vitb32_pretrain.pth.tar",),
    "open_clip_vitb32": ("open_clip_vitb32_pretrain.pth.tar",),
    "synclr_vitb16": ("synclr_vit_b_16.pth",),
}


def unavailable(variant: Variant, folder: Path, setting: str, cause: object) -> BootCompError:
    return BootCompError(
        f"Cannot load DreamSim '{variant}' from {folder}, named by {setting}: {cause}.\n"
        f"Allow the download from GitHub, or set {setting} to a copy of the dreamsim package's cache folder."
    )


def adapter_files(variant: Variant, folder: Path, setting: str, *, download: bool = True) -> list[Path]:
    """The files of the fine-tuned part, which tell one DreamSim from another. The first call downloads the variant."""
    adapter = folder / ("ensemble_lora" if variant == "ensemble" else f"{variant}_single_lora")
    if not adapter.is_dir() and download:
        from dreamsim.model import download_weights

        try:
            folder.mkdir(parents=True, exist_ok=True)
            with redirect_stdout(sys.stderr):
                download_weights(str(folder), variant)
        except Exception as error:
            raise unavailable(variant, folder, setting, error) from error
    if not (files := sorted(adapter.glob("adapter_*"))):
        raise unavailable(variant, folder, setting, f"the folder {adapter.name} is missing or empty")
    return files


def is_complete(variant: Variant, folder: Path) -> bool:
    """Whether loading it would download nothing more."""
    return all((folder / name).exists() for name in _BASES[variant])
