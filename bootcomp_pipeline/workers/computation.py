"""What a row-wise stage must provide to its worker."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import polars as pl
import torch
from PIL import Image

from bootcomp_models.images import load_image
from bootcomp_models.settings import Sampling
from bootcomp_pipeline.lineage.stage import row_key
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables

Row = dict[str, Any]


def recipe_of(job: Row, kind: str, seed: int) -> Row:
    """What a stored picture carries with it when it is taken out of the store."""
    return {
        "kind": kind,
        "key": row_key(job),
        "recipe": job["recipe"],
        "input": job["input"],
        "seed": seed,
    }


class Computation(ABC):
    table: ClassVar[tables.Table]
    nothing: ClassVar[str] = ""  # why an input may give no rows
    overlaps: ClassVar[bool] = False  # whether two batches may be under way at once

    def __init__(self, weights: Weights, device: torch.device) -> None:
        self.weights, self.device = weights, device
        self.project, self.settings = weights.project, weights.project.settings

    @abstractmethod
    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        """Each input's rows, without their recipe and input. Only an input with several rows need give their keys."""

    def expect(self, inputs: pl.DataFrame) -> None:  # noqa: B027
        """Told all of this rank's inputs, before the first batch."""

    @property
    def size(self) -> Sampling:
        return self.settings.decomposition.sampling

    def stored(self, table: tables.Table, jobs: Sequence[Row], column: str = "input") -> list[Image.Image]:
        return [*map(load_image, self.project.store.fetch(table, [job[column] for job in jobs]))]
