"""The Python API over a project's current tables. See docs/python.md."""

from pathlib import Path
from typing import Any

import polars as pl
from PIL import Image

from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.dreamsim_scores import DreamsimScores
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
from bootcomp_pipeline.assets.parsed_segments import ParsedSegments
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.assets.single_pair_corpus import PAIRS, SinglePairCorpus
from bootcomp_pipeline.corpus.file_outcomes import rejected_files
from bootcomp_pipeline.library.details import UserColumns
from bootcomp_pipeline.library.search import Query, Searcher
from bootcomp_pipeline.library.trace import trace
from bootcomp_pipeline.lineage.asset import View
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.taus import tau_key
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables


class Library:
    """A snapshot of the rows that the project's settings and sources select. Make a new one to see later runs."""

    def __init__(self, root: Path | str | None = None) -> None:
        self.project = Project.open(root)
        self._store, self._view = self.project.store, View(Weights(self.project))
        self._pictures, self._searcher = Pictures(self.project), Searcher(self._view)
        self._own = UserColumns(self.project)

    def photos(self) -> pl.DataFrame:
        return self._own.of_photos(self._store.read(tables.PHOTOS))

    def pairs(self) -> pl.DataFrame:
        return self._own.of_pairs(self._store.read(PAIRS))

    def products(self) -> pl.DataFrame:
        """The real product photos, whether or not they are in a pair."""
        rows = self._view.of(SinglePairCorpus).products().unique("product", keep="first", maintain_order=True)
        return self._own.of_products(rows.select(pl.col("product").alias("key"), "path", "category"))

    def rejections(self) -> pl.DataFrame:
        return rejected_files(self._store).select("source", "path", "role", "reason")

    def segments(self) -> pl.DataFrame:
        return self._own.of_garments(self._view.of(ParsedSegments).rows().drop("recipe", "input"))

    def garments(self) -> pl.DataFrame:
        """The generated product views, with their distance once scored. Second chances have an `attempt` above 0."""
        return self._own.of_garments(self._view.of(DreamsimScores).every_attempt())

    def filtered(self, tau: float | str | None = None, *, captions: bool = False) -> pl.DataFrame:
        """The set that was last made for a tau, by default the project's: a photo a row, with its garments' keys."""
        key = tau_key(self.project.settings.tau if tau is None else tau)
        if captions:
            rows = self._view.of(Captions, key).captioned_set()
        else:
            rows = self._view.of(FilteredMultiGarmentSet, key).last_made
        return rows.drop("key", "target").rename({"references": "garments"})

    def image(self, key: str) -> Image.Image:
        """Any photo, product, segment or garment."""
        return self._pictures.originals([key])[0]

    def search(self, like: Query, **filters: Any) -> pl.DataFrame:
        """The garments most like a picture or a key. `Searcher.search` lists the filters."""
        hits = self._searcher.search(like, **filters)
        if not self._own:
            return hits
        real, hits = pl.col("kind") == "real", hits.with_row_index()
        parts = self._own.of_products(hits.filter(real)), self._own.of_garments(hits.filter(~real))
        return pl.concat(parts).sort("index").drop("index")

    def trace(self, subject: Path | str) -> dict[str, Any]:
        return trace(self.project, str(subject))
