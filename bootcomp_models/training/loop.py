"""The training loop of both modules."""

from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from bootcomp_models.diffusion.acceleration import Choice
from bootcomp_models.errors import BootCompError, Stopped
from bootcomp_models.files.checkpoint import Card
from bootcomp_models.files.sheets import contact_sheet
from bootcomp_models.images import Fit
from bootcomp_models.runtime.batching import overlapped
from bootcomp_models.runtime.signals import on_sigterm
from bootcomp_models.settings import Training
from bootcomp_models.text.prompts import GARMENT, garment_prompt
from bootcomp_models.training.batches import Steps
from bootcomp_models.training.encoding_files import PREVIEWS
from bootcomp_models.training.examples import Encodings, Example, PictureLoader
from bootcomp_models.training.objectives import Objective
from bootcomp_models.training.resuming import Progress
from bootcomp_models.training.saving import save_network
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
    *,
    fit: Fit = "pad",
    known_categories: Iterable[str] = (),
) -> None:
    """Train to `training.steps`, from the newest checkpoint if there is one, and save the network.

    Its card records the `fit` that `load` uses, and any categories that the network knew before.
    On SIGTERM to any rank, it finishes the step, saves its progress and raises `Stopped`.
    """
    steps = prepare_data(accelerator, objective, examples, load, training, folders.encodings)
    stepper = Stepper(accelerator, objective, steps)
    progress = Progress(accelerator, folders.progress, objective, stepper.optimizer)
    done, main = progress.resume(), accelerator.is_main_process
    if not stepper.is_sharded:
        objective.expect((training.steps - done) * training.batch_size / accelerator.num_processes, compile)
    bar = tqdm(
        overlapped(stepper.steps.__getitem__, range(done, training.steps), accelerator.device),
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
            metrics = stepper(step, batches)
            if board:
                bar.set_postfix(loss=f"{metrics['loss']:.4f}", refresh=False)
                for name, value in metrics.items():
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
        stepper.optimizer.state.clear()  # joining the shards needs its memory
        categories = {*known_categories, *(kind for each in examples for kind, _ in each.references)}
        save_network(accelerator, objective, Card(objective.sampling, sorted(categories), fit), folders.checkpoint)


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
        raise BootCompError("There are no examples to train on. Give at least one.")
    if training.batch_size < ranks:
        raise BootCompError(f"Raise batch_size from {training.batch_size} to {ranks} or more: one for each device.")
    references = {reference for example in examples for reference in example.references}
    pictures = sorted({example.target for example in examples} | {picture for _, picture in references})
    template = getattr(objective.sampling, "garment_prompt", GARMENT)
    prompts = {example.prompt for example in examples} | {garment_prompt(kind, template) for kind, _ in references}
    encodings = Encodings(cache)
    encodings.fill(backbone, pictures[rank::ranks], sorted(prompts)[rank::ranks], load)
    accelerator.wait_for_everyone()
    negative = backbone.text.negative().to(torch.device("cpu"))
    return Steps(examples, encodings, backbone.noising(objective.sampling), negative, training, rank, ranks, template)


def _preview(objective: Objective, examples: Sequence[Example], load: PictureLoader) -> np.ndarray:
    """One row an example: the model's picture, the true one, then the references."""
    shown = examples[:PREVIEWS]
    rows = [
        [drawn, *load([example.target, *(picture for _, picture in example.references)])]
        for example, drawn in zip(shown, objective.preview(shown, load), strict=True)
    ]
    return np.array(contact_sheet(rows))
