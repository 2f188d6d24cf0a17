"""The training loop of both modules."""

import signal
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from diffusers.utils import SAFETENSORS_WEIGHTS_NAME
from safetensors.torch import save_file
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from bootcomp_models.acceleration import Choice
from bootcomp_models.atomic import written_aside
from bootcomp_models.checkpoint import write_card
from bootcomp_models.checksums import write_checksums
from bootcomp_models.errors import BootCompError, Stopped
from bootcomp_models.prompts import GARMENT, garment_prompt
from bootcomp_models.settings import Training
from bootcomp_models.sheets import contact_sheet
from bootcomp_models.signals import on_sigterm
from bootcomp_models.training.batches import Batch, Steps
from bootcomp_models.training.encoding_files import PREVIEWS
from bootcomp_models.training.examples import Encodings, Example, PictureLoader
from bootcomp_models.training.objectives import Objective
from bootcomp_models.training.resuming import Progress, gathered
from bootcomp_models.training.stepping import Stepper


@dataclass(frozen=True)
class Folders:
    checkpoint: Path  # gains `decomp/` or `comp/` when training ends
    progress: Path  # what an interrupted training resumes from
    encodings: Path
    tensorboard: Path


def train(
    accelerator: Accelerator,
    objective: Objective,
    examples: Sequence[Example],
    load: PictureLoader,
    training: Training,
    folders: Folders,
    compile: Choice = "auto",
) -> None:
    """Train to `training.steps`, from the newest checkpoint if there is one, and save the network.

    On SIGTERM to any rank, it finishes the step, saves its progress and raises `Stopped`.
    """
    stepper = Stepper(
        accelerator, objective, prepare_data(accelerator, objective, examples, load, training, folders.encodings)
    )
    progress = Progress(accelerator, folders.progress, objective, stepper.optimizer)
    done, main = progress.resume(), accelerator.is_main_process
    if not stepper.is_sharded:
        objective.expect((training.steps - done) * training.batch_size / accelerator.num_processes, compile)
    bar = tqdm(
        loader_of(stepper.steps, done),
        f"training {objective.part}",
        training.steps,
        initial=done,
        unit="step",
        disable=not main,
    )
    signals: list[bool] = []
    with (
        on_sigterm(lambda: signals.append(True)),
        closing(SummaryWriter(folders.tensorboard, purge_step=done + 1)) if main else nullcontext() as board,
    ):
        for step, batches in enumerate(bar, start=done + 1):
            figures = stepper(step, batches)
            if board:
                bar.set_postfix(loss=f"{figures['loss']:.4f}", refresh=False)
                for name, value in figures.items():
                    board.add_scalar(name, value, step)
            must_stop = bool(accelerator.reduce(torch.tensor(len(signals), device=accelerator.device), "sum"))
            if (step % training.checkpoint_every == 0 or must_stop) and step < training.steps:
                progress.save(step)
                if must_stop:
                    raise Stopped(f"Training saved its progress at step {step}")
            # One rank alone cannot run a sharded network.
            if board and not stepper.is_sharded and (step % training.preview_every == 0 or step == training.steps):
                with accelerator.autocast():
                    board.add_image("samples", _preview(objective, examples, load), step, dataformats="HWC")
        _save(accelerator, objective, examples, folders.checkpoint / objective.part)


def _save(accelerator: Accelerator, objective: Objective, examples: Sequence[Example], folder: Path) -> None:
    unet = objective.network.unet
    weights = gathered(accelerator, unet.state_dict())
    if accelerator.is_main_process:
        with written_aside(folder) as aside:
            unet.register_to_config(_name_or_path="")  # a folder of this machine
            unet.save_config(aside)
            save_file(
                {name: each.contiguous() for name, each in weights.items()},
                aside / SAFETENSORS_WEIGHTS_NAME,
                {"format": "pt"},
            )
            write_card(aside, objective.sampling, list({kind for each in examples for kind, _ in each.references}))
            write_checksums(aside)
    accelerator.wait_for_everyone()


def loader_of(steps: Steps, done: int) -> Iterable[list[Batch]]:
    # On a CPU, a loader process would only take a core from the training.
    ahead: dict[str, Any] = {"num_workers": 2, "multiprocessing_context": "spawn", "worker_init_fn": _ignore_sigterm}
    return DataLoader(
        steps, None, sampler=range(done, steps.training.steps), **ahead if torch.cuda.is_available() else {}
    )


def _ignore_sigterm(_: int) -> None:
    """A scheduler signals every process, and a loader that died would end the training before it has saved."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def prepare_data(
    accelerator: Accelerator,
    objective: Objective,
    examples: Sequence[Example],
    load: PictureLoader,
    training: Training,
    cache: Path,
) -> Steps:
    rank, ranks, backbone = accelerator.process_index, accelerator.num_processes, objective.backbone
    if not examples:
        raise BootCompError("There are no examples to train on.")
    if training.batch_size < ranks:
        raise BootCompError(f"batch_size is {training.batch_size}, but each of the {ranks} devices needs a sample.")
    references = {reference for example in examples for reference in example.references}
    pictures = sorted({example.target for example in examples} | {picture for _, picture in references})
    template = getattr(objective.sampling, "garment_prompt", GARMENT)
    prompts = sorted(
        {example.prompt for example in examples} | {garment_prompt(kind, template) for kind, _ in references}
    )
    encodings = Encodings(cache)
    encodings.fill(backbone, pictures[rank::ranks], prompts[rank::ranks], load)
    accelerator.wait_for_everyone()
    negative = backbone.text.negative().to(torch.device("cpu"))
    return Steps(
        examples, encodings, backbone.scheduler(objective.sampling.zero_snr), negative, training, rank, ranks, template
    )


def _preview(objective: Objective, examples: Sequence[Example], load: PictureLoader) -> np.ndarray:
    """One row an example: the model's picture, the true one, then the references."""
    shown = examples[:PREVIEWS]
    rows = [
        [drawn, *load([example.target, *(picture for _, picture in example.references)])]
        for example, drawn in zip(shown, objective.preview(shown, load), strict=True)
    ]
    return np.array(contact_sheet(rows))
