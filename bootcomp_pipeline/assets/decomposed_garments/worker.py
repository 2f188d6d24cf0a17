"""Draws product views, and embeds them."""

from collections.abc import Sequence

import polars as pl

from bootcomp_models.diffusion.decomposer import Decomposer
from bootcomp_models.images import load_image
from bootcomp_models.keys import seed_of
from bootcomp_models.pixels import to_tensor
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS
from bootcomp_pipeline.assets.decomposition_model import DecompositionModel
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS
from bootcomp_pipeline.lineage.stage import row_key
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store.store import frame
from bootcomp_pipeline.workers.embedder import Embedder
from bootcomp_pipeline.workers.worker import Row, Worker, png_of


class GarmentWorker(Worker):
    table, overlaps = GARMENTS, True

    def expect(self, inputs: pl.DataFrame) -> None:
        weights, asset, key = self.weights, DecompositionModel(self.weights), inputs["decomposer"][0]
        options = {"device": self.device, "dtype": self.settings.compute.dtype, **vars(asset.sampling(key))}
        self._decomposer = Decomposer.from_pretrained(asset.model(key), weights.base, weights.vae, **options)
        self._decomposer.expect(len(inputs), self.settings.compute.compile)
        self._embedder = Embedder(weights, self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        seeds = [seed_of(row_key(job)) for job in jobs]
        views = self._decomposer.draw(to_tensor(self.stored(SEGMENTS, jobs)), [job["asked_as"] for job in jobs], seeds)
        return [
            [{**job, "seed": seed, "image": png_of(view, job, "garment", seed), **embedded}]
            for job, seed, view, embedded in zip(jobs, seeds, views, self._embedder(views), strict=True)
        ]


def embed_again(task: Task) -> None:
    """Gives every stored garment the embedding of a new embedder, without drawing any again."""
    if not (accelerator := start_accelerator()).is_main_process:
        return
    embedder = Embedder(Weights(task.project), accelerator.device)

    def embedded(batch: pl.DataFrame) -> pl.DataFrame:
        changes = embedder([*map(load_image, batch["image"])])
        return frame(GARMENTS, [row | change for row, change in zip(batch.to_dicts(), changes, strict=True)])

    task.project.store.rewrite(GARMENTS, embedded)
