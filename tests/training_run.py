"""A small training on noise pictures. As a script, it is what `accelerate launch` starts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.lora import with_lora
from bootcomp_models.files.hub import Model
from bootcomp_models.settings import ComposerSampling, DecomposerSampling, Training
from bootcomp_models.text.prompts import GARMENT
from bootcomp_models.training.batches import Steps
from bootcomp_models.training.examples import Encodings, Example
from bootcomp_models.training.loop import Folders, train
from bootcomp_models.training.objectives import DecomposerObjective, EncoderObjective
from bootcomp_models.training.ranks import start_accelerator

SIZE = {"height": 32, "width": 24, "steps": 2}
HELD_OUT = [Example("900", "a model", (("hat", "901"),)), Example("910", "blue hat", (("hat", "911"),))]
SETTINGS = {
    "steps": 5,
    "batch_size": 5,
    "micro_batch_size": 5,
    "learning_rate": 1e-3,
    "lora_learning_rate": 1e-2,
    "decay_share": 0.5,
    "condition_dropout": 0.3,
    "mixed_precision": "no",
    "gradient_checkpointing": False,
    "checkpoint_every": 2,
}


def load(keys):
    return [Image.fromarray(np.random.default_rng(int(key)).integers(0, 256, (32, 24, 3), np.uint8)) for key in keys]


def examples_for(part):
    counts = [1] * 7 if part == "decomp" else [1, 3, 2, 1, 4, 2, 3]
    return [
        Example(str(n), ["a model", "blue hat"][n % 2], tuple(("hat", str(100 + 10 * n + k)) for k in range(count)))
        for n, count in enumerate(counts)
    ]


def objective_for(part, base, method="full"):
    backbone = Backbone.load(Model(str(base), "base"), dtype=torch.float32)  # on the device that training will pick
    generator = backbone.network()
    network = with_lora(generator, rank=4) if method == "lora" else backbone.network()
    if part == "decomp":
        return DecomposerObjective(backbone, network, DecomposerSampling(**SIZE))
    return EncoderObjective(backbone, network, generator, ComposerSampling(**SIZE))


def first_batch(objective, folder, **changes):
    examples, encodings = examples_for(objective.part), Encodings(folder)
    pictures = [key for each in examples for key in (each.target, *(key for _, key in each.references))]
    encodings.fill(objective.backbone, pictures, ["a model", "blue hat", "A photo of hat"], load)
    backbone = objective.backbone
    steps = Steps(
        examples,
        encodings,
        backbone.noising(objective.sampling),
        backbone.text.negative().to(torch.device("cpu")),
        Training(**SETTINGS | changes),
        0,
        1,
        GARMENT,
    )
    return steps[0][0].to(backbone.device)


def run(objective, folder, held_out=(), earlier=None, **changes):
    training = Training(**SETTINGS | {"method": "lora" if objective.has_lora else "full"} | changes)
    folders = Folders(
        *(folder / name for name in ("checkpoint", "progress", "encodings", "tensorboard", "state")),
        earlier and earlier / "state",
    )
    accelerator, examples = start_accelerator(training.mixed_precision), examples_for(objective.part)
    return train(accelerator, objective, examples, load, training, folders, held_out=held_out)


def gradients(objective, batch):
    objective.zero_grad()
    (objective(batch) - batch.target).square().mean().backward()
    return {name: weight.grad for name, weight in objective.named_parameters() if weight.requires_grad}


def on_two_ranks(folder, *script):
    pytest.importorskip("dagster")  # which a GPU image may lack
    from bootcomp_pipeline.orchestration.launching import launch_command

    command, variables = launch_command(2, folder)
    return subprocess.run(
        [*command, *script], cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=240
    )


def break_at_step(objective, step, failure):
    """Counts from the last choice of checkpointing, which follows the memory trials that a GPU runs."""
    calls, choose = [], objective.checkpoint_gradients
    objective.checkpoint_gradients = lambda *choice: calls.clear() or choose(*choice)
    objective.register_forward_hook(
        lambda _, __, out: calls.append(1) or (failure(out) if len(calls) == step else None)
    )
    return objective


def interrupt(_):
    raise KeyboardInterrupt


if __name__ == "__main__":
    base, folder, changes = sys.argv[1:]
    print("rank {RANK} of {WORLD_SIZE}".format(**os.environ))
    shut_down = torch.distributed.destroy_process_group
    torch.distributed.destroy_process_group = lambda: (shut_down(), print("the process group is shut down"))
    for part in ("decomp", "comp"):
        run(
            objective_for(part, base, json.loads(changes).get("method", "full")),
            Path(folder, part),
            HELD_OUT,
            **json.loads(changes),
        )
