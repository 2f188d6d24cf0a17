"""DreamSim, the paper's filter metric (Appendix B), through its own package."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from bootcomp_models.files.dreamsim_weights import DEFAULT_FOLDER, Variant, adapter_files, unavailable
from bootcomp_models.files.pickles import weights_only
from bootcomp_models.runtime.loading import Device, pick_device


class DreamSim:
    """An `Embedder`: DreamSim's distance is the cosine distance between these embeddings."""

    def __init__(
        self,
        variant: Variant = "ensemble",
        folder: str | Path = DEFAULT_FOLDER,
        device: Device = None,
        setting: str = "folder",
    ) -> None:
        from dreamsim import dreamsim

        folder, self._device = Path(folder).expanduser(), pick_device(device)
        adapter_files(variant, folder, setting)
        # The package points the whole process's hub at its own folder. The public `set_dir(get_dir())` would not undo
        # that: it pins the folder, and TORCH_HOME is ignored from then on.
        hub_folder = torch.hub._hub_dir
        try:
            with warnings.catch_warnings(), redirect_stdout(sys.stderr), weights_only():
                # With the wrong keys peft only warns, and the result is a plain ViT that passes for DreamSim.
                warnings.filterwarnings("error", message=".*missing adapter keys.*")
                warnings.filterwarnings("ignore", message="Already found a `peft_config`")  # it wraps its model twice
                self._model, self._preprocess = dreamsim(
                    pretrained=True, device=str(self._device), cache_dir=str(folder), dreamsim_type=variant
                )
        except Exception as error:
            raise unavailable(variant, folder, setting, str(error).partition("\n")[0][:200]) from error
        finally:
            torch.hub._hub_dir = hub_folder

    @torch.no_grad()
    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        pixels = torch.cat([self._preprocess(image) for image in images]).to(self._device)
        return self._model.embed(pixels).float().cpu()
