"""What a stage's worker must provide. Importing this does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl
from PIL import Image

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.files.provenance import generated_png
from bootcomp_models.images import load_image
from bootcomp_models.settings import Sampling
from bootcomp_pipeline.lineage.stage import row_key
from bootcomp_pipeline.project.locations import source_bytes
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store.schema import Table

if TYPE_CHECKING:
    import torch

Row = dict[str, Any]


def png_of(image: Image.Image, job: Row, kind: str, seed: int) -> bytes:
    """With what a stored picture must carry when it is taken out of the store."""
    return generated_png(
        image, {"kind": kind, "key": row_key(job), "recipe": job["recipe"], "input": job["input"], "seed": seed}
    )


class Worker(ABC):
    table: ClassVar[Table]
    nothing: ClassVar[str] = ""  # why an input may give no rows
    overlaps: ClassVar[bool] = False  # whether two batches may be under way at once

    def __init__(self, weights: Weights, device: torch.device) -> None:
        self.weights, self.device = weights, device
        self.project, self.settings = weights.project, weights.project.settings

    @abstractmethod
    def __call__(self, jobs: Sequence[Row]) -> Sequence[list[Row] | UnreadableImage]:
        """Each input's rows, or why it has none. Rows need no recipe or input, and keys only if there are several."""

    def expect(self, inputs: pl.DataFrame) -> None:  # noqa: B027
        """Told all of this rank's inputs, before the first batch."""

    @property
    def size(self) -> Sampling:
        return self.settings.decomposition.sampling

    def stored(self, table: Table, jobs: Sequence[Row], column: str = "input") -> list[Image.Image]:
        return [*map(load_image, self.project.store.fetch(table, [job[column] for job in jobs]))]

    def originals(self, jobs: Sequence[Row]) -> list[Image.Image]:
        """The source files, reduced as they are read, so that 200-megapixel photos do not fill the memory."""
        images = []
        for job in jobs:
            images.append(image := load_image(source_bytes(job["path"], job["input"])))
            image.thumbnail((1024, 1024))
        return images
