"""Trains a decomposer or an encoder on a stored training set."""

from dataclasses import replace
from functools import partial

import torch
from accelerate import Accelerator

from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.network import Network
from bootcomp_models.diffusion.lora import with_lora
from bootcomp_models.files.checkpoint import DECOMPOSER, ENCODER, learnt_categories
from bootcomp_models.files.hub import Model
from bootcomp_models.keys import key_of
from bootcomp_models.settings import Training
from bootcomp_models.text.prompts import product_prompt
from bootcomp_models.training.examples import Example
from bootcomp_models.training.loop import Folders, train
from bootcomp_models.training.objectives import DecomposerObjective, EncoderObjective, Objective
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.project.weights import Weights

_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


def objective_for(part: str, weights: Weights, training: Training, accelerator: Accelerator) -> Objective:
    backbone = Backbone.load(weights.base if part == DECOMPOSER else weights.generator, weights.vae, accelerator.device)
    frozen, is_lora = _HALF.get(accelerator.mixed_precision, torch.float32), training.method == "lora"

    def learner(model: Model, folder: str = "") -> Network:
        if is_lora:
            return with_lora(backbone.network(model, folder, frozen), training.lora_rank, training.seed)
        return backbone.network(model, folder, torch.float32, on_host=True)

    if part == DECOMPOSER:
        return DecomposerObjective(backbone, learner(weights.base), weights.project.settings.decomposition.sampling)
    generator, start = backbone.network(dtype=frozen), weights.named("models.encoder")
    if is_lora and weights.encoder_start() == weights.denoiser(weights.generator):
        encoder = with_lora(generator, training.lora_rank, training.seed)
    else:
        encoder = learner(start, ENCODER) if start else learner(weights.base)
    return EncoderObjective(backbone, encoder, generator, weights.composer_sampling())


def run(task: Task) -> dict[str, int]:
    project, part, key = task.project, task.arguments["part"], task.arguments["key"]
    training = (project.settings.decomposition if part == DECOMPOSER else project.settings.composition).training
    training = replace(training, seed=task.arguments["seed"])
    accelerator, weights = start_accelerator(training.mixed_precision), Weights(project)
    objective = objective_for(part, weights, training, accelerator)
    template = project.settings.decomposition.sampling.product_prompt
    examples, held_out = list[Example](), list[Example]()
    for row in task.inputs.iter_rows(named=True):
        (held_out if row["held_out"] else examples).append(
            Example(
                target=row["target"],
                prompt=product_prompt(row["categories"][0], template) if part == DECOMPOSER else row["caption"],
                references=tuple(zip(row["categories"], row["references"], strict=True)),
            )
        )
    height, width = objective.sampling.height, objective.sampling.width
    encodings = key_of(weights.backbone(objective.backbone.base), height, width, project.settings.corpus.fit)
    folders = Folders(
        checkpoint=project.model_folder(key),
        progress=project.progress_folder(key),
        encodings=project.encodings / encodings,
        tensorboard=project.tensorboard_folder(part, key),
        state=project.state_folder(key),
        earlier_state=(earlier := task.arguments["earlier"]) and project.state_folder(earlier),
    )
    start = weights.named("models.encoder") if part == ENCODER else None
    steps = train(
        accelerator,
        objective,
        examples,
        partial(Pictures(project).load, height=height, width=width),
        training,
        folders,
        project.settings.compute.compile,
        held_out=held_out,
        fit=project.settings.corpus.fit,
        known_categories=learnt_categories(start, ENCODER) if start else (),
    )
    return {"steps": steps}
