"""The training loop of both modules."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from bootcomp_models.diffusion.acceleration import Choice
from bootcomp_models.errors import BootCompError, Stopped
from bootcomp_models.files.checkpoint import Card
from bootcomp_models.files.history import History
from bootcomp_models.files.sheets import contact_sheet
from bootcomp_models.images import Fit
from bootcomp_models.runtime.batching import overlapped
from bootcomp_models.runtime.signals import on_sigterm
from bootcomp_models.settings import Size, Training
from bootcomp_models.text.prompts import GARMENT, garment_prompt
from bootcomp_models.training.batches import Steps
from bootcomp_models.training.encoding_files import PREVIEWS
from bootcomp_models.training.examples import Encodings, Example, PictureLoader
from bootcomp_models.training.objectives import Objective
from bootcomp_models.training.resuming import Progress
from bootcomp_models.training.saving import save_network
from bootcomp_models.training.stepping import Stepper

_VALIDATIONS, _LEAST_INTERVAL = 20, 10


@dataclass(frozen=True)
class Folders:
    checkpoint: Path  # gains `decomp/` or `comp/` when training ends
    progress: Path  # what an interrupted training resumes from
    encodings: Path
    tensorboard: Path
    state: Path | None = None  # gains the last state that a training with more steps would share
    earlier_state: Path | None = None  # the `state` of a training that differed only in its steps


def train(
    accelerator: Accelerator,
    objective: Objective,
    examples: Sequence[Example],
    load: PictureLoader,
    training: Training,
    folders: Folders,
    compile: Choice = "auto",
    *,
    held_out: Sequence[Example] = (),
    fit: Fit = "pad",
    known_categories: Iterable[str] = (),
) -> int:
    """Trains, from the newest checkpoint if there is one, and saves the network. Returns the steps that this call ran.

    The validation loss is measured on `held_out`. With `steps = "auto"`, training stops when that no longer improves,
    and saves its best step. The card records the `fit` that `load` uses, and any categories that the network knew
    before. On SIGTERM to any rank, it finishes the step, saves its progress and raises `Stopped`.
    """
    if not examples:
        raise BootCompError("There are no examples to train on. Give at least one.")
    if objective.has_lora != (training.method == "lora"):
        raise BootCompError('A network that comes from with_lora needs method = "lora", and no other network takes it.')
    is_auto, training = training.steps == "auto", training.planned(objective.part, len(examples))
    steps = prepare_data(accelerator, objective, [*examples, *held_out], load, training, folders.encodings)
    stepper = Stepper(accelerator, objective, replace(steps, examples=examples))
    progress, earlier, state = (
        folder and Progress(accelerator, folder, objective, stepper.optimizer)
        for folder in (folders.progress, folders.earlier_state, folders.state)
    )
    assert progress
    history = progress.resume() or (earlier and earlier.resume()) or History()
    done, main, last = len(history.losses), accelerator.is_main_process, training.step_count
    if not stepper.is_sharded:
        objective.expect((last - done) * training.batch_size / accelerator.num_processes, compile)
    if held_out and not done:
        history.validations.append((0, stepper.validation_loss(held_out)))
    ahead = overlapped(stepper.steps.__getitem__, range(done, last), accelerator.device)
    left = takewhile(lambda _: not (is_auto and history.has_stalled), ahead)
    signals: list[bool] = []
    with (
        on_sigterm(lambda: signals.append(True)),
        closing(SummaryWriter(folders.tensorboard, purge_step=done + 1)) if main else nullcontext() as board,
        tqdm(left, f"training {objective.part}", last, initial=done, unit="step", disable=not main) as bar,
    ):
        for step, batches in enumerate(bar, start=done + 1):
            metrics = stepper(step, batches)
            history.losses.append(metrics["loss"])
            if held_out and (step % max(_LEAST_INTERVAL, last // _VALIDATIONS) == 0 or step == last):
                metrics["validation_loss"] = stepper.validation_loss(held_out)
                history.validations.append((step, metrics["validation_loss"]))
            if board:
                bar.set_postfix(loss=f"{metrics['loss']:.4f}", refresh=False)
                for name, value in metrics.items():
                    board.add_scalar(name, value, step)
            if state and not is_auto and step == training.shared_steps:
                state.save(history)
            is_last, best = step == last or (is_auto and history.has_stalled), history.best_steps[-2:] * is_auto
            must_stop = bool(accelerator.reduce(torch.tensor(len(signals), device=accelerator.device), "sum"))
            if (step % training.checkpoint_every == 0 or step in best or must_stop) and not is_last:
                progress.save(history, also_keep=best)
                if must_stop:
                    raise Stopped(f"Training saved its progress at step {step}")
            # One rank alone cannot run a sharded network.
            if board and not stepper.is_sharded and (step % training.preview_every == 0 or is_last):
                with accelerator.autocast():
                    board.add_image("samples", _preview(objective, held_out or examples, load), step, dataformats="HWC")
        stepper.optimizer.state.clear()  # joining the shards needs its memory
        history.published_step = progress.go_back_to_best(history) if is_auto else last
        history.examples, history.held_out = len(examples), len(held_out)
        categories = {*known_categories, *(kind for each in examples for kind, _ in each.references)}
        card = Card(objective.sampling, sorted(categories), fit)
        save_network(accelerator, objective, card, history, folders.checkpoint)
    return len(history.losses) - done


def prepare_data(
    accelerator: Accelerator,
    objective: Objective,
    examples: Sequence[Example],
    load: PictureLoader,
    training: Training,
    cache: Path,
) -> Steps:
    rank, ranks, backbone = accelerator.process_index, accelerator.num_processes, objective.backbone
    if training.batch_size < ranks:
        raise BootCompError(f"Raise batch_size from {training.batch_size} to {ranks} or more: one for each device.")
    references, sampling = {reference for example in examples for reference in example.references}, objective.sampling
    smaller = {kind: size for kind, _ in references if (size := sampling.reference_size(kind))}
    sizes = defaultdict[str, set[Size | None]](set, {example.target: {None} for example in examples})
    for kind, picture in references:
        sizes[picture].add(smaller.get(kind))
    template = getattr(sampling, "garment_prompt", GARMENT)
    prompts = {example.prompt for example in examples} | {garment_prompt(kind, template) for kind, _ in references}
    encodings = Encodings(cache)
    encodings.fill(backbone, sorted(sizes)[rank::ranks], sorted(prompts)[rank::ranks], load, sizes)
    accelerator.wait_for_everyone()
    negative = backbone.text.negative().to(torch.device("cpu"))
    return Steps(examples, encodings, backbone.noising(sampling), negative, training, rank, ranks, template, smaller)


def _preview(objective: Objective, examples: Sequence[Example], load: PictureLoader) -> np.ndarray:
    """One row an example: the model's picture, the true one, then the references."""
    shown = examples[:PREVIEWS]
    rows = [
        [drawn, *load([example.target, *(picture for _, picture in example.references)])]
        for example, drawn in zip(shown, objective.preview(shown, load), strict=True)
    ]
    return np.array(contact_sheet(rows))
