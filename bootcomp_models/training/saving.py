"""Writes a trained network as its part of a checkpoint."""

from pathlib import Path
from typing import Any

from accelerate import Accelerator
from diffusers.utils import SAFETENSORS_WEIGHTS_NAME
from safetensors.torch import load_file, save_file

from bootcomp_models.diffusion.lora import merged_weights, save_adapter
from bootcomp_models.files.checkpoint import Card, write_card
from bootcomp_models.files.checksums import write_checksums
from bootcomp_models.files.history import History
from bootcomp_models.training.objectives import Objective
from bootcomp_models.training.resuming import save_weights
from bootcomp_models.training.shards import joined, rank_files, written_together


def save_network(
    accelerator: Accelerator, objective: Objective, card: Card, history: History, checkpoint: Path
) -> None:
    model = objective.network.model
    with written_together(accelerator, checkpoint / objective.part) as folder:
        if not objective.has_lora:
            save_weights(accelerator, model, folder / SAFETENSORS_WEIGHTS_NAME)
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            if objective.adapts_the_base:
                save_adapter(model, folder, objective.backbone.base)
            elif objective.has_lora:  # an adapter would be lost with the checkpoint that it started from
                save_merged(model, folder)
            else:
                _join_files(folder / SAFETENSORS_WEIGHTS_NAME)
                _save_config(model, folder)
            write_card(folder, card)
            history.write(folder)
            write_checksums(folder)


def _save_config(model: Any, folder: Path) -> None:
    model.register_to_config(_name_or_path="")  # a folder of this machine
    model.save_config(folder)


def save_merged(model: Any, folder: Path) -> None:
    """As a stock diffusers model, with any adapter merged into it."""
    save_file(merged_weights(model), folder / SAFETENSORS_WEIGHTS_NAME, {"format": "pt"})
    _save_config(model, folder)


def _join_files(path: Path) -> None:
    if len(paths := rank_files(path)) > 1:
        files = [*map(load_file, paths)]
        weights = {name: joined([file.pop(name) for file in files]) for name in [*files[0]]}
        for each in paths:
            each.unlink()
        save_file(weights, path, {"format": "pt"})
