"""Finds similar garments, generated or real, by their embeddings."""

from collections.abc import Collection, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

import polars as pl
from lancedb.expr import col
from PIL import Image

from bootcomp_models.errors import BootCompError
from bootcomp_models.images import fit_image, load_image
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS, DecomposedGarments
from bootcomp_pipeline.assets.dreamsim_scores import DreamsimScores
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.assets.single_pair_corpus import PRODUCTS, Products
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.library.keys import find_key
from bootcomp_pipeline.lineage.asset import View
from bootcomp_pipeline.lineage.status import NotMade
from bootcomp_pipeline.project.taus import tau_key
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.schema import Table

Vector = Sequence[float]
Query = str | Path | Image.Image | Vector
Kind = Literal["all", "generated", "real"]

_PROBES = 64
_FEW = 2000  # so few candidates are compared exactly, since the index would seldom come across one
_COLUMNS = {
    "key": pl.String,
    "kind": pl.String,
    "category": pl.String,
    "similarity": pl.Float64,
    "distance": pl.Float64,
    "photo": pl.String,
}


class Searcher:
    """The first search loads the current rows, and the embedder if it is given a picture. Later ones are quick."""

    def __init__(self, view: View) -> None:
        self._view, self._weights, self._store = view, view.weights, view.store
        self._candidates = cache(self._list_candidates)
        self._handle = cache(self._store.open)  # one for all searches, since it holds the index's cache

    def search(
        self,
        like: Query,
        *,
        limit: int = 10,
        kind: Kind = "all",
        category: str | None = None,
        max_distance: float | None = None,
        kept_at: float | str | None = None,
    ) -> pl.DataFrame:
        """`max_distance` is on the filter's distance. It and `kept_at` leave only generated garments."""
        if max_distance is not None or kept_at is not None:
            if kind == "real":
                raise BootCompError("Real products cannot be filtered by distance or tau. Search generated garments.")
            kind = "generated"
        if kind != "real" and self._other_embeddings:
            raise self._view.of(DecomposedGarments).not_made("was embedded with a model other than models.embedder")
        tau = None if kept_at is None else tau_key(kept_at)
        vector, itself = self._vector(like)
        hits = []
        for name in ("generated", "real") if kind == "all" else (kind,):
            rows, places = self._candidates(name, category, max_distance, tau)
            for key, similarity in self._nearest(PRODUCTS if name == "real" else GARMENTS, vector, places, limit + 1):
                hits.append({**rows.row(places[key], named=True), "kind": name, "similarity": similarity})
        found = pl.DataFrame([hit for hit in hits if hit["key"] != itself], _COLUMNS)
        return found.sort("similarity", "key", descending=[True, False]).head(limit)

    @cached_property
    def _other_embeddings(self) -> bool:
        return self._view.of(DecomposedGarments).has_other_embeddings()

    def _list_candidates(
        self, kind: str, category: str | None, max_distance: float | None, tau: str | None
    ) -> tuple[pl.DataFrame, dict[str, int]]:
        """The rows that pass the filters, and the place among them of each key of the searched table."""
        if kind == "real":
            products = self._view.of(Products)
            named = products.inputs.unique("input", keep="first").select(
                "input", "category", photo=pl.when(pl.col("photo") != pl.col("input")).then("photo")
            )
            rows = products.complete_rows().select("input", row="key").join(named, on="input").rename({"input": "key"})
        else:
            try:
                garments = self._view.of(DreamsimScores).every_attempt()
                rows = garments.select("key", "category", "distance", "photo", row="key")
            except NotMade:  # there is no decomposer yet, but real products can be searched
                rows = pl.DataFrame(schema={**_COLUMNS, "row": pl.String})
        if category is not None:
            known = self._view.settings.categories
            if not (choices := Vocabulary(known).choices(category)):
                raise BootCompError(f"There is no category '{category}'.\nUse one of: {', '.join(known.spellings)}.")
            rows = rows.filter(pl.col("category").is_in(choices))
        if max_distance is not None:
            rows = rows.filter(pl.col("distance") < max_distance)
        if tau is not None:
            kept = self._view.of(FilteredMultiGarmentSet, tau).verdicts.filter("kept")
            rows = rows.join(kept.select(key=pl.col("references").explode()), on="key", how="semi")
        return rows, {key: place for place, key in enumerate(rows["row"])}

    def _nearest(self, table: Table, vector: Vector, allowed: Collection[str], count: int) -> list[tuple[str, float]]:
        def query(most: int) -> Any:
            (handle := self._handle(table)).checkout_latest()  # a run deletes old versions; `allowed` is the snapshot
            search = handle.search(list(vector), "embedding").distance_type("cosine")
            return search.select(["key", "_distance"]).limit(most)

        def hits(search: Any) -> list[tuple[str, float]]:
            return [(row["key"], 1 - row["_distance"]) for row in search.to_list() if row["key"] in allowed][:count]

        # The table also holds superseded rows and other categories, so ask for more than is needed.
        for surplus in (3, 100) if len(allowed) > _FEW else ():
            if len(found := hits(query(surplus * count).nprobes(_PROBES))) == count:
                return found
        if not allowed:
            return []
        return hits(query(count).where(col("key").isin(allowed), prefilter=True).bypass_vector_index())

    def _vector(self, like: Query) -> tuple[Vector, str | None]:
        """The query's embedding, and its key if it has one."""
        if isinstance(like, Image.Image) or (isinstance(like, str | Path) and Path(like).exists()):
            return self._embed(load_image(like)), None
        if not isinstance(like, str | Path):
            return like, None
        among = (GARMENTS, tables.LISTED_PAIRS, tables.LISTED_PRODUCTS, SEGMENTS)
        if not (found := find_key(self._store, str(like), among)):
            raise BootCompError(f"'{like}' is neither a picture's path nor the key of a garment, product or segment.")
        table, row = found
        if table is GARMENTS and row["embedder"] == self._weights.of("models.embedder"):
            return self._store.fetch(table, [row["key"]], "embedding")[0], row["key"]
        return self._embed(Pictures(self._view.project).originals([row["key"]])[0]), row["key"]

    @cached_property
    def _embedder(self) -> Any:
        with importing():
            from bootcomp_models.embedding import VisionModel

        return VisionModel(self._weights.model("models.embedder"))

    def _embed(self, image: Image.Image) -> list[float]:
        size = self._view.settings.decomposition.sampling
        return self._embedder([fit_image(image, size.height, size.width)])[0].tolist()
