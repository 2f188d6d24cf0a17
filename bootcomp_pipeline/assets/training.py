"""Trains a decomposer or an encoder on a stored training set."""

from dataclasses import replace
from functools import partial

import torch
from accelerate import Accelerator

from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.files.checkpoint import DECOMPOSER, ENCODER, learnt_categories
from bootcomp_models.keys import key_of
from bootcomp_models.text.prompts import product_prompt
from bootcomp_models.training.examples import Example
from bootcomp_models.training.loop import Folders, train
from bootcomp_models.training.objectives import DecomposerObjective, EncoderObjective, Objective
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.project.weights import Weights

_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


def _objective(part: str, weights: Weights, accelerator: Accelerator) -> Objective:
    if part == DECOMPOSER:
        backbone = Backbone.load(weights.base, weights.vae, accelerator.device)
        network = backbone.network(dtype=torch.float32, on_host=True)
        return DecomposerObjective(backbone, network, weights.project.settings.decomposition.sampling)
    backbone = Backbone.load(weights.generator, weights.vae, accelerator.device)
    start = weights.named("models.encoder")
    encoder = backbone.network(start or weights.base, ENCODER if start else "", torch.float32, on_host=True)
    generator = backbone.network(dtype=_HALF.get(accelerator.mixed_precision, torch.float32))
    return EncoderObjective(backbone, encoder, generator, weights.composer_sampling())


def run(task: Task) -> None:
    project, part, key = task.project, task.arguments["part"], task.arguments["key"]
    training = (project.settings.decomposition if part == DECOMPOSER else project.settings.composition).training
    training = replace(training, seed=task.arguments["seed"])
    accelerator, weights = start_accelerator(training.mixed_precision), Weights(project)
    objective = _objective(part, weights, accelerator)
    template = project.settings.decomposition.sampling.product_prompt
    examples = [
        Example(
            target=row["target"],
            prompt=product_prompt(row["categories"][0], template) if part == DECOMPOSER else row["caption"],
            references=tuple(zip(row["categories"], row["references"], strict=True)),
        )
        for row in task.inputs.iter_rows(named=True)
    ]
    height, width = objective.sampling.height, objective.sampling.width
    encodings = key_of(weights.backbone(objective.backbone.base), height, width, project.settings.corpus.fit)
    folders = Folders(
        checkpoint=project.model_folder(key),
        progress=project.progress_folder(key),
        encodings=project.encodings / encodings,
        tensorboard=project.tensorboard_folder(part, key),
    )
    start = weights.named("models.encoder") if part == ENCODER else None
    train(
        accelerator,
        objective,
        examples,
        partial(Pictures(project).load, height=height, width=width),
        training,
        folders,
        project.settings.compute.compile,
        fit=project.settings.corpus.fit,
        known_categories=learnt_categories(start, ENCODER) if start else (),
    )
