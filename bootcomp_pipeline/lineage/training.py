"""What each model is trained on and from. A model's key is the hash of that, so nothing trains twice."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import written_aside
from bootcomp_models.files.checkpoint import DECOMPOSER, ENCODER
from bootcomp_models.keys import key_of
from bootcomp_models.settings import Sampling, Training
from bootcomp_pipeline.assets import filtered_multi_garment_set as filtering
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.decomposed_garments import Segments
from bootcomp_pipeline.assets.filtered_multi_garment_set.ablations import training_of
from bootcomp_pipeline.assets.single_pair_corpus import Classifications, as_worn
from bootcomp_pipeline.corpus.accounts import require_corpus
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.lineage.sets import load_set, set_key
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.taus import Arm
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import frame, not_made

_VERSION = 1

NO_DECOMPOSER = (
    "There is no decomposer, and no training photo has a product photo to train one on.\n"
    'Add a source with pairs, or set models.decomposer to a checkpoint (the "released" preset uses the authors\').'
)


@dataclass(frozen=True)
class Plan:
    part: str
    recipe: dict[str, Any]

    @property
    def key(self) -> str:
        return key_of(self.part, self.recipe)

    def folder(self, project: Project) -> Path:
        return project.model_folder(self.key) / self.part

    def record(self, project: Project) -> None:
        row = {"key": self.key, "part": self.part, "training_set": self.recipe["training_set"]}
        project.store.write(tables.MODELS, frame(tables.MODELS, [row]))
        recipes.record(project.store, {self.key: self.recipe})


def _recipe(weights: Weights, training_set: str, sampling: Sampling, training: Training, **more: str) -> dict[str, Any]:
    shape = {"height": sampling.height, "width": sampling.width, **sampling.learnt()}
    fit = weights.project.settings.corpus.fit
    return {"version": _VERSION, "training_set": training_set, **shape, "fit": fit, **training.outcome(), **more}


def decomposer_examples(segments: Segments) -> tuple[pl.DataFrame, int]:
    """The decomposer's training set, and the number of pairs left out as their garment was not found worn."""
    require_corpus(segments.store)
    pairs = Classifications(segments.weights).complete_pairs().filter(split=tables.TRAIN)
    if pairs.is_empty():
        raise BootCompError(NO_DECOMPOSER)
    if (matched := as_worn(pairs, segments)).is_empty():
        raise BootCompError(
            f"None of the {len(pairs)} training pairs' photos has a segment of its product's category.\n"
            "Check the categories, and that models.parser suits these photos."
        )
    rows = matched.select(
        "photo", target="product", references=pl.concat_list("segment"), categories=pl.concat_list("category")
    )
    return rows, len(pairs) - len(matched)


def decomposer_plan(weights: Weights, examples: pl.DataFrame) -> Plan:
    settings, base = weights.project.settings.decomposition, weights.base
    start = {"backbone": weights.backbone(base), "start": weights.identity(base, ["unet"])}
    training_set = set_key(tables.TRAINING_SETS, examples)
    return Plan(DECOMPOSER, _recipe(weights, training_set, settings.sampling, settings.training, **start))


def encoder_examples(weights: Weights, tau: str) -> pl.DataFrame:
    """That tau's filtered set, with its captions."""
    if weights.project.store.head(filtering.ASSET, tau) is None:
        raise not_made("captions", tau)  # the cure for that makes the filter too
    captions = Captions(weights, tau)
    prompts = captions.complete_rows().select("caption", photo="input")
    if lacking := len(captions.inputs) - len(prompts):
        raise not_made("captions", tau, f"lacks {lacking} photos that could not be read")
    return load_set(captions.store, tables.TRAINING_SETS, captions.training_set).join(prompts, on="photo").sort("key")


def encoder_plan(weights: Weights, examples: pl.DataFrame, tau: str) -> Plan:
    recipe = _recipe(
        weights,
        examples["set"][0],
        weights.composer_sampling(),
        training_of(weights, Arm.of(tau)),
        captions=key_of(examples["caption"].to_list()),
        backbone=weights.backbone(weights.generator),
        generator=weights.identity(weights.generator, ["unet"]),
        start=weights.encoder_start(),
    )
    return Plan(ENCODER, recipe)


def publish(project: Project, module: Path) -> None:
    """Make `module`, a `decomp` or `comp` folder, that part of the project's checkpoint."""
    if (link := project.checkpoint / module.name).exists() and not link.is_symlink():
        if link.samefile(module):
            return
        raise BootCompError(f"{link} is not the link that BootComp keeps there. Move it away, and run again.")
    inside = module.is_relative_to(project.root)  # then a relative link, so that the project can be moved
    with written_aside(link) as aside:
        aside.symlink_to(os.path.relpath(module, project.checkpoint) if inside else module)
