"""The training loop of both modules."""

import math
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from bootcomp_models.atomic import written_aside
from bootcomp_models.checkpoint import write_card
from bootcomp_models.errors import BootCompError
from bootcomp_models.prompts import GARMENT, garment_prompt
from bootcomp_models.settings import Training
from bootcomp_models.sheets import contact_sheet
from bootcomp_models.training.batches import Batch, Steps
from bootcomp_models.training.encoding_files import PREVIEWS
from bootcomp_models.training.examples import Encodings, Example, PictureLoader
from bootcomp_models.training.muon import Muon
from bootcomp_models.training.objectives import Objective
from bootcomp_models.training.resuming import resume, save_progress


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
) -> None:
    """Train to `training.steps`, from the newest checkpoint if there is one, and save the network."""
    steps = _prepare_data(accelerator, objective, examples, load, training, folders)
    if training.gradient_checkpointing:
        objective.checkpoint_gradients()
    weights = [weight for weight in objective.parameters() if weight.requires_grad]
    rate = training.learning_rate
    optimizer = Muon(weights, rate) if training.optimizer == "muon" else torch.optim.Adam(weights, rate, fused=True)
    model, optimizer = accelerator.prepare(objective, optimizer)
    done = resume(accelerator, folders.progress)

    # On a CPU, a loader process would only take a core from the training.
    ahead: dict[str, Any] = {"num_workers": 2, "multiprocessing_context": "spawn"} if torch.cuda.is_available() else {}
    loader = DataLoader(steps, batch_size=None, sampler=range(done, training.steps), **ahead)
    main = accelerator.is_main_process
    bar = tqdm(loader, f"training {objective.part}", training.steps, initial=done, unit="step", disable=not main)
    with closing(SummaryWriter(folders.tensorboard, purge_step=done + 1)) if main else nullcontext() as board:
        for step, batches in enumerate(bar, start=done + 1):
            loss = _accumulate(accelerator, model, batches, training.batch_size)
            norm = float(accelerator.clip_grad_norm_(weights, training.max_gradient_norm))
            # Under fp16 an overflowing gradient is routine, and the scaler skips that step.
            if not math.isfinite(loss if accelerator.scaler else loss + norm):
                raise BootCompError(
                    f"The loss is {loss} at step {step}, with a gradient norm of {norm}.\n"
                    "The last good checkpoint is kept. Lower the learning rate, or train in bf16 rather than fp16."
                )
            optimizer.param_groups[0]["lr"] = training.learning_rate_at(step - 1)
            optimizer.step()
            optimizer.zero_grad()
            if step % training.checkpoint_every == 0 and step < training.steps:
                save_progress(accelerator, folders.progress, step)
            if board:
                bar.set_postfix(loss=f"{loss:.4f}", refresh=False)
                for name, value in ("loss", loss), ("gradient_norm", norm), ("rate", optimizer.param_groups[0]["lr"]):
                    board.add_scalar(name, value, step)
                if step % training.preview_every == 0 or step == training.steps:
                    with accelerator.autocast():
                        board.add_image("samples", _preview(objective, examples, load), step, dataformats="HWC")
    if main:
        with written_aside(folders.checkpoint / objective.part) as aside:
            objective.network.unet.register_to_config(_name_or_path="")  # a folder of this machine
            objective.network.unet.save_pretrained(aside, max_shard_size="50GB")
            write_card(aside, objective.sampling, list({kind for each in examples for kind, _ in each.references}))
    accelerator.wait_for_everyone()


def _prepare_data(
    accelerator: Accelerator,
    objective: Objective,
    examples: Sequence[Example],
    load: PictureLoader,
    training: Training,
    folders: Folders,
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
    encodings = Encodings(folders.encodings)
    encodings.fill(backbone, pictures[rank::ranks], prompts[rank::ranks], load)
    accelerator.wait_for_everyone()
    negative = backbone.text.negative().to(torch.device("cpu"))
    return Steps(
        examples, encodings, backbone.scheduler(objective.sampling.zero_snr), negative, training, rank, ranks, template
    )


def _accumulate(accelerator: Accelerator, model: torch.nn.Module, batches: Sequence[Batch], batch_size: int) -> float:
    """Leaves the gradient of the whole batch's mean squared error on every rank, and returns that error."""
    total = torch.zeros((), device=accelerator.device)
    for batch in batches:
        with nullcontext() if batch is batches[-1] else accelerator.no_sync(model):
            moved = batch.to(accelerator.device)
            errors = (model(moved).float() - moved.target).square().flatten(1).mean(dim=1)
            loss = errors.sum() * accelerator.num_processes / batch_size  # DDP averages over the ranks
            accelerator.backward(loss)
        total += loss.detach()
    return accelerator.reduce(total, "mean").item()


def _preview(objective: Objective, examples: Sequence[Example], load: PictureLoader) -> np.ndarray:
    """One row an example: the model's picture, the true one, then the references."""
    shown = examples[:PREVIEWS]
    rows = [
        [drawn, *load([example.target, *(picture for _, picture in example.references)])]
        for example, drawn in zip(shown, objective.preview(shown, load), strict=True)
    ]
    return np.array(contact_sheet(rows))
