"""A description of each kept photo. The rows belong to photos, so every tau reuses them."""

import polars as pl

from bootcomp_models.keys import bytes_key
from bootcomp_pipeline.assets import filtered_multi_garment_set as filtering
from bootcomp_pipeline.lineage.sets import load_set
from bootcomp_pipeline.lineage.stage import Stage, row_key
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import not_made


class Captions(Stage):
    asset = "captions"
    table = tables.CAPTIONS

    def __init__(self, weights: Weights, tau: str) -> None:
        super().__init__(weights)
        self.tau = tau
        self.training_set = self.store.required_head(filtering.ASSET, tau)

    def list_inputs(self) -> pl.DataFrame:
        kept = load_set(self.store, tables.TRAINING_SETS, self.training_set).select(key="photo")
        photos = kept.join(self.store.read(tables.PHOTOS).filter(split=tables.TRAIN), on="key")
        if len(photos) < len(kept):
            raise not_made(filtering.ASSET, self.tau, "lists photos that are no longer training photos")
        written = ""
        if photos["caption"].has_nulls():
            written = self.recipe(
                captioner=self.weights.of("models.captioner"), instruction=self.settings.corpus.caption_instruction
            )
        recipes = [written if caption is None else bytes_key(caption.encode()) for caption in photos["caption"]]
        return photos.select("path", "caption", input="key", recipe=pl.Series(recipes, dtype=pl.String))

    def copy_own_captions(self) -> None:
        """A source's own caption needs no worker."""
        own = self.pending().drop_nulls("caption")
        keys = pl.Series([*map(row_key, own.iter_rows(named=True))], dtype=pl.String)
        self.store.write(self.table, own.with_columns(key=keys, author=pl.lit("source")))
        self.reload()
