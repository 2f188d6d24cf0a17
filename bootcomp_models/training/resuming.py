"""The checkpoints that an interrupted training resumes from. They do not depend on the ranks or the sharding."""

import logging
import shutil
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_map_only

from bootcomp_models.diffusion.lora import lora_weights
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import PARTIAL, remove, written_aside
from bootcomp_models.files.checksums import damaged_files, write_checksums
from bootcomp_models.files.history import History
from bootcomp_models.training.shards import fill, local, rank_file, rank_files, written_together

_KEPT = 2
_WEIGHTS, _OPTIMIZER, _SCALER = "model.safetensors", "optimizer.bin", "scaler.pt"

_log = logging.getLogger(__name__)


def _learnt(model: nn.Module) -> dict[str, torch.Tensor]:
    return lora_weights(model) or model.state_dict()


def save_weights(accelerator: Accelerator, model: nn.Module, path: Path) -> bool:
    """Returns whether this rank has anything of its own to save."""
    weights = _learnt(model)
    if saves := accelerator.is_main_process or any(isinstance(each, DTensor) for each in weights.values()):
        with written_aside(rank_file(path, accelerator.process_index)) as aside:
            save_file({name: local(each).contiguous() for name, each in weights.items()}, aside, {"format": "pt"})
    return saves


def _save_pickle(value: object, path: Path) -> None:
    with written_aside(path) as aside, aside.open("wb") as file:
        torch.save(value, file)  # given a path, it would not say that a disk is full


class Progress:
    def __init__(self, accelerator: Accelerator, folder: Path, model: nn.Module, optimizer: Any) -> None:
        self._accelerator, self._folder, self._model, self._optimizer = accelerator, folder, model, optimizer

    def _finished(self) -> list[Path]:
        return sorted(self._folder.glob("step-" + "[0-9]" * 9))

    def _at(self, step: int) -> Path:
        return self._folder / f"step-{step:09d}"

    def save(self, history: History, also_keep: Collection[int] = ()) -> None:
        """Old checkpoints go only once the new one is whole."""
        accelerator, target = self._accelerator, self._at(len(history.losses))
        if accelerator.is_main_process:
            remove(target)  # a training that resumed from before this step may pass it again
        with written_together(accelerator, target) as folder:
            if save_weights(accelerator, self._model, folder / _WEIGHTS):
                state = tree_map_only(DTensor, local, self._optimizer.state_dict())
                _save_pickle(state, rank_file(folder / _OPTIMIZER, accelerator.process_index))
            accelerator.wait_for_everyone()
            if accelerator.is_main_process:
                if accelerator.scaler:
                    _save_pickle(accelerator.scaler.state_dict(), folder / _SCALER)
                history.write(folder)
                write_checksums(folder)
        if accelerator.is_main_process:
            for old in {*self._finished()[:-_KEPT]} - {*map(self._at, also_keep)}:
                shutil.rmtree(old)

    def _load_weights(self, folder: Path) -> None:
        """The files are mapped, and copied a tensor at a time."""
        with ExitStack() as stack:
            files = [stack.enter_context(safe_open(path, "pt")) for path in rank_files(folder / _WEIGHTS)]
            for name, weight in _learnt(self._model).items():
                fill(weight, [file.get_tensor(name) for file in files])

    def _load(self, folder: Path) -> None:
        self._load_weights(folder)
        saved = [torch.load(path, "cpu", weights_only=True, mmap=True) for path in rank_files(folder / _OPTIMIZER)]
        weights = self._optimizer.param_groups[0]["params"]
        state = {n: dict(moments) for n, moments in saved[0]["state"].items()}
        for n, moments in state.items():
            for name, value in moments.items():
                empty = torch.empty_like(weights[n] if value.ndim else value)
                moments[name] = fill(empty, [each["state"][n][name] for each in saved])
        self._optimizer.load_state_dict({**saved[0], "state": state})
        if self._accelerator.scaler and (folder / _SCALER).exists():
            self._accelerator.scaler.load_state_dict(torch.load(folder / _SCALER, weights_only=True))

    def go_back_to_best(self, history: History) -> int:
        """Loads the weights with the lowest validation loss that are still whole, and returns their step."""
        for step in reversed(history.best_steps[-_KEPT:]):
            if step == len(history.losses):
                break
            if _is_sound(self._at(step)):
                self._load_weights(self._at(step))
                return step
        return len(history.losses)

    def resume(self) -> History | None:
        """Loads the newest sound checkpoint, if there is one."""
        finished = self._finished()
        sound = next((folder for folder in reversed(finished) if _is_sound(folder)), None)
        if finished and not sound:
            raise BootCompError(
                f"Every checkpoint in {self._folder} is damaged. Restore one, or delete the folder to train afresh."
            )
        self._accelerator.wait_for_everyone()
        if self._accelerator.is_main_process:
            damaged = finished[finished.index(sound) + 1 :] if sound else []
            for folder in (*damaged, *self._folder.glob(PARTIAL)):
                remove(folder)
        if not sound:
            return None
        self._load(sound)
        return History.read(sound) or History([None] * int(sound.name.removeprefix("step-")))


def _is_sound(folder: Path) -> bool:
    damaged = damaged_files(folder) or [name for name in (_WEIGHTS, _OPTIMIZER) if not (folder / name).exists()]
    if damaged:
        _log.warning("The checkpoint %s is damaged (%s), so trying the previous one.", folder, ", ".join(damaged))
    return not damaged
