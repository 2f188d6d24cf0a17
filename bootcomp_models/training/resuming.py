"""The checkpoints that an interrupted training resumes from. They do not depend on the ranks or the sharding."""

import logging
import shutil
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.utils._pytree import tree_map_only

from bootcomp_models.atomic import written_aside
from bootcomp_models.checksums import damaged_files, write_checksums
from bootcomp_models.errors import BootCompError

_KEPT = 2
_WEIGHTS, _OPTIMIZER, _SCALER = "model.safetensors", "optimizer.bin", "scaler.pt"

_log = logging.getLogger(__name__)


def gathered(accelerator: Accelerator, state: Any) -> Any:
    """Whole tensors, on the first rank's host. Every rank must call this."""

    def whole(shard: DTensor) -> Tensor | None:
        tensor = shard.to(accelerator.device).full_tensor()  # type: ignore[attr-defined]
        return tensor.cpu() if accelerator.is_main_process else None

    return tree_map_only(DTensor, whole, state)


def _shaped_like(tensor: Tensor, weight: Tensor) -> Tensor:
    if isinstance(weight, DTensor) and tensor.ndim:
        return distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None).to(weight.device)
    return tensor


class Progress:
    def __init__(self, accelerator: Accelerator, folder: Path, model: nn.Module, optimizer: Any) -> None:
        self._accelerator, self._folder, self._model, self._optimizer = accelerator, folder, model, optimizer

    def _finished(self) -> list[Path]:
        return sorted(self._folder.glob("step-*"))

    def save(self, step: int) -> None:
        """Old checkpoints go only once the new one is whole."""
        accelerator, target = self._accelerator, self._folder / f"step-{step:09d}"
        weights, state = (gathered(accelerator, each.state_dict()) for each in (self._model, self._optimizer))
        if accelerator.is_main_process:
            with written_aside(target) as aside:
                aside.mkdir()
                save_file({name: weight.contiguous() for name, weight in weights.items()}, aside / _WEIGHTS)
                for name, value in (
                    (_OPTIMIZER, state),
                    (_SCALER, accelerator.scaler and accelerator.scaler.state_dict()),
                ):
                    if value:
                        with (aside / name).open("wb") as file:  # given a path, torch would not say that a disk is full
                            torch.save(value, file)
                write_checksums(aside)
            for old in self._finished()[:-_KEPT]:
                shutil.rmtree(old)
        accelerator.wait_for_everyone()

    def _load(self, folder: Path) -> None:
        own, state = self._model.state_dict(), torch.load(folder / _OPTIMIZER, "cpu", weights_only=True)
        self._model.load_state_dict(
            {name: _shaped_like(each, own[name]) for name, each in load_file(folder / _WEIGHTS).items()}
        )
        weights = self._optimizer.param_groups[0]["params"]
        state["state"] = {
            n: {name: _shaped_like(value, weights[n]) for name, value in each.items()}
            for n, each in state["state"].items()
        }
        self._optimizer.load_state_dict(state)
        if self._accelerator.scaler and (folder / _SCALER).exists():
            self._accelerator.scaler.load_state_dict(torch.load(folder / _SCALER, weights_only=True))

    def resume(self) -> int:
        """Load the newest sound checkpoint, and return the number of steps that are done."""
        finished = self._finished()
        sound = next((folder for folder in reversed(finished) if _is_sound(folder)), None)
        if finished and not sound:
            raise BootCompError(
                f"Every checkpoint in {self._folder} is damaged.\nRestore one, or delete that folder to start again."
            )
        self._accelerator.wait_for_everyone()
        if self._accelerator.is_main_process:
            for folder in self._folder.glob("*"):  # the damaged, and what a killed save left
                if not sound or folder not in finished[: finished.index(sound) + 1]:
                    shutil.rmtree(folder)
        if sound:
            self._load(sound)
        return int(sound.name.removeprefix("step-")) if sound else 0


def _is_sound(folder: Path) -> bool:
    damaged = damaged_files(folder) or [name for name in (_WEIGHTS, _OPTIMIZER) if not (folder / name).exists()]
    if damaged:
        _log.warning("The checkpoint %s is damaged (%s), so the one before it is tried.", folder, ", ".join(damaged))
    return not damaged
