"""Gives every stored garment the embedding of a new embedder, without drawing any again."""

import polars as pl

from bootcomp_models.images import load_image
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store.store import frame
from bootcomp_pipeline.store.tables import GARMENTS
from bootcomp_pipeline.workers.computations import Embedding
from bootcomp_pipeline.workers.task import Task


def run(task: Task) -> None:
    accelerator = start_accelerator()
    if not accelerator.is_main_process:
        return
    embedding = Embedding(Weights(task.project), accelerator.device)

    def embedded(batch: pl.DataFrame) -> pl.DataFrame:
        changes = embedding([*map(load_image, batch["image"])])
        return frame(GARMENTS, [row | change for row, change in zip(batch.to_dicts(), changes, strict=True)])

    task.project.store.rewrite(GARMENTS, embedded)
