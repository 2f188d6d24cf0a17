"""The Python API over a project's current tables. See docs/python.md."""

from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from PIL import Image

from bootcomp_pipeline.assets import filtered_multi_garment_set as filtering
from bootcomp_pipeline.assets.decomposed_garments import Scores
from bootcomp_pipeline.assets.filtered_multi_garment_set.retries import every_attempt
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.corpus.accounts import rejected_files
from bootcomp_pipeline.library.search import Query, Searcher
from bootcomp_pipeline.library.trace import trace
from bootcomp_pipeline.lineage.sets import load_set
from bootcomp_pipeline.lineage.training import encoder_examples
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.taus import tau_key
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables


class Library:
    """A snapshot of the rows that the project's settings and sources select. Make a new one to see later runs."""

    def __init__(self, root: Path | str | None = None) -> None:
        self.project = Project.open(root)
        self._store, self._weights = self.project.store, Weights(self.project)
        self._scores, self._pictures = Scores(self._weights), Pictures(self.project)

    def photos(self) -> pl.DataFrame:
        return self._store.read(tables.PHOTOS)

    def pairs(self) -> pl.DataFrame:
        return self._store.read(tables.PAIRS)

    def rejections(self) -> pl.DataFrame:
        return rejected_files(self._store).select("source", "path", "role", "reason")

    def segments(self) -> pl.DataFrame:
        return self._scores.garments.segments.rows().drop("recipe", "input")

    def garments(self) -> pl.DataFrame:
        """The generated product views, with their distance once scored. Second chances have an `attempt` above 0."""
        return every_attempt(self._scores)

    def filtered(self, tau: float | str | None = None, *, captions: bool = False) -> pl.DataFrame:
        """The set that was last made for a tau, by default the project's: a photo a row, with its garments' keys."""
        key = tau_key(self.project.settings.tau if tau is None else tau)
        if captions:
            rows = encoder_examples(self._weights, key)
        else:
            rows = load_set(self._store, tables.TRAINING_SETS, self._store.required_head(filtering.ASSET, key))
        return rows.drop("key", "target").rename({"references": "garments"})

    def image(self, key: str) -> Image.Image:
        """Any photo, product, segment or garment."""
        return self._pictures.originals([key])[0]

    @cached_property
    def _searcher(self) -> Searcher:
        return Searcher(self._scores)

    def search(self, like: Query, **filters: Any) -> pl.DataFrame:
        """The garments most like a picture or a key. `Searcher.search` lists the filters."""
        return self._searcher.search(like, **filters)

    def trace(self, subject: Path | str) -> dict[str, Any]:
        return trace(self.project, str(subject))
