"""The prompts that the encoder trains with."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import polars as pl

from bootcomp_models.keys import bytes_key
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
from bootcomp_pipeline.assets.human_photos import HumanPhotos
from bootcomp_pipeline.corpus.scanning import list_sources
from bootcomp_pipeline.lineage import Before, Forecast, RowAsset, Run, Status
from bootcomp_pipeline.lineage.stage import row_key
from bootcomp_pipeline.sources.listing import Entry
from bootcomp_pipeline.store.schema import Column, stage_table
from bootcomp_pipeline.store.tables import PHOTOS, TEST, TRAIN


class Captions(RowAsset):
    """A kept photo's description: the source's own, or else a vision-language model's. Every tau reuses the rows."""

    group, by, upstream = "composition", "tau", (FilteredMultiGarmentSet,)
    table = stage_table(
        "captions", "The photo's key", author=Column("A model, or 'source'"), caption=Column("The text")
    )
    worker, models = f"{__name__}.worker:CaptionWorker", ("models.captioner",)

    def ingredients(self) -> dict[str, Any]:
        return {"instruction": self.settings.corpus.caption_instruction}

    def needs(self, model: str, entries: Sequence[Entry]) -> bool:
        return any(not entry.caption and entry.split != TEST for entry in entries)

    def list_inputs(self) -> pl.DataFrame:
        kept = (filtered := self.of(FilteredMultiGarmentSet)).last_made.select(key="photo")
        photos = kept.join(self.store.read(PHOTOS).filter(split=TRAIN), on="key")
        if len(photos) < len(kept):
            raise filtered.not_made("lists photos that are no longer training photos")
        written = ""
        if photos["caption"].has_nulls():
            written = self.recipe(captioner=self.weights.of("models.captioner"), **self.ingredients())
        recipes = [written if caption is None else bytes_key(caption.encode()) for caption in photos["caption"]]
        return photos.select("path", "caption", input="key", recipe=pl.Series(recipes, dtype=pl.String))

    def fill(self, run: Run) -> dict[str, Any]:
        own = self.pending().drop_nulls("caption")  # a source's own caption needs no worker
        keys = pl.Series([*map(row_key, own.iter_rows(named=True))], dtype=pl.String)
        self.store.write(self.table, own.with_columns(key=keys, author=pl.lit("source")))
        self.reload()
        return run.fill(self)

    def captioned_set(self) -> pl.DataFrame:
        """The set that was last filtered at this tau, with its captions."""
        if (filtered := self.of(FilteredMultiGarmentSet)).head is None:
            raise self.not_made()  # the cure for that makes the filter too
        prompts = self.complete_rows().select("caption", photo="input")
        if lacking := len(self.inputs) - len(prompts):
            raise self.not_made(f"lacks {lacking} photos that could not be read")
        return filtered.last_made.join(prompts, on="photo").sort("key")

    def forecast(self, status: Status, before: Before) -> Forecast:
        uncaptioned = before(FilteredMultiGarmentSet).computed - self.of(Captions, self.project.tau).status.rows
        return Forecast(max(status.left, uncaptioned, before(HumanPhotos).computed), status.rows, self.after(before))

    @cached_property
    def job(self) -> str | None:
        """A source's own captions take no time."""
        photos = self.store.read(PHOTOS, ["split", "caption"]).filter(split=TRAIN)
        if photos.is_empty():
            entries = [entry for listing in list_sources(self.project) for entry in listing.possible_entries()]
            return self.table.name if self.needs("models.captioner", entries) else None
        return self.table.name if photos["caption"].has_nulls() else None

    def kept_by_prune(self, needed: pl.Series) -> pl.Expr:
        return pl.col("input").is_in(self.store.read(PHOTOS, ["key"])["key"].implode())
