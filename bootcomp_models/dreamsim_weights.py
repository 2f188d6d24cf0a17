"""Where DreamSim's weights are. They come from the package's own releases, not the hub. Does not import torch."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Literal

from bootcomp_models.errors import BootCompError

Variant = Literal["ensemble", "dino_vitb16", "dinov2_vitb14", "clip_vitb32", "open_clip_vitb32", "synclr_vitb16"]

DEFAULT_FOLDER = "~/.cache/dreamsim"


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
        raise unavailable(variant, folder, setting, f"it has no {adapter.name}")
    return files
