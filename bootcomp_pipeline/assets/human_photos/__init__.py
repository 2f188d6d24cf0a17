"""The corpus: what the sources hold. `bootcomp_pipeline.corpus` does the work."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import polars as pl
import polars.selectors as cs

from bootcomp_models.keys import key_of
from bootcomp_models.text.prompts import ALONE, NEITHER, SHOTS, WORN
from bootcomp_pipeline.corpus.file_outcomes import HEAD, missing_downloads, rejected_files, rejected_shares
from bootcomp_pipeline.corpus.ingest import ingest, preview, version_of
from bootcomp_pipeline.corpus.scanning import Scan, scan
from bootcomp_pipeline.corpus.shots import unsorted
from bootcomp_pipeline.lineage import (
    CURRENT,
    MISSING,
    STALE,
    Asset,
    Before,
    Forecast,
    Result,
    Run,
    Stage,
    Status,
    recipes,
)
from bootcomp_pipeline.lineage.origins import source_record
from bootcomp_pipeline.lineage.sets import column_key
from bootcomp_pipeline.lineage.stage import shard_keys
from bootcomp_pipeline.project.licences import licence_of_source
from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.schema import Table, one_of, stage_table
from bootcomp_pipeline.store.store import Store

SOURCE_FILES = "source_files"  # Dagster's observable source asset. Its head is the sources' version when last seen.


def _facts(rows: pl.DataFrame) -> pl.DataFrame:
    """All that matters downstream. Where a file lies does not."""
    if "labels" in rows.columns:
        file = pl.element().struct
        rows = rows.with_columns(pl.col("labels").list.eval(file["key"] + file["category"].fill_null("")))
    return rows.drop("path", "source", strict=False).with_columns(cs.list().list.join("/"))


def listed_status(store: Store, table: Table, role: str) -> Status:
    splits = store.read(table, ["split"])["split"].value_counts().sort("split")
    return Status(
        rows=int(splits["count"].sum()),
        state=CURRENT if store.head(HEAD) else MISSING,
        notes=[f"{count} {split}" for split, count in splits.rows()],
        rejections=rejected_files(store, role).select("path", "reason").rows(),
    )


def listed_result(run: Run, before: pl.DataFrame, mine: pl.DataFrame, role: str, *wholes: pl.DataFrame) -> Result:
    """`mine` has the rows in this run's shards, and `wholes` the tables that give the data version."""
    texts = (_facts(rows).select(pl.concat_str(pl.all(), ignore_nulls=True)).to_series().sort() for rows in wholes)
    reused, rejected = len(mine.join(before, on="key", how="semi")), rejected_files(run.weights.project.store, role)
    metadata = {"dagster/row_count": len(wholes[0])}
    return Result(key_of(*map(column_key, texts)), len(mine) - reused, reused, len(rejected), metadata)


class Shots(Stage):
    """Whether each unsorted picture shows a product worn, or by itself."""

    table = stage_table("shots", "The picture's key", shot=one_of(WORN, ALONE, NEITHER))
    worker = f"{__name__}.worker:ShotWorker"

    def of_pictures(self, pictures: pl.DataFrame) -> pl.DataFrame:
        recipe = self.recipe(classifier=self.weights.of("models.classifier"), labels=SHOTS) if len(pictures) else ""
        return pictures.select("path", input="key", photo="key").with_columns(recipe=pl.lit(recipe))

    def list_inputs(self) -> pl.DataFrame:
        return self.of_pictures(self.store.read(tables.UNSORTED))


class HumanPhotos(Asset):
    """A photo of a person, with its split. Copies of one photo count once; the files stay in their sources."""

    group, by, stages = "corpus", "shard", (Shots,)
    tables = (
        *(tables.PHOTOS, tables.LISTED_PAIRS, tables.FILES, tables.COPIES),
        *(tables.LISTED_PRODUCTS, tables.DETAILS, tables.UNSORTED, Shots.table),
        *(tables.SPLITS, tables.FINGERPRINTS, tables.COMPARISONS),
    )
    checks = ("few_files_are_rejected",)

    def ingredients(self) -> dict[str, Any]:
        named = self.settings.model_dump(include={"sources", "world", "categories"})
        return named | {"test_share": self.settings.corpus.test_share}

    def few_files_are_rejected(self) -> str | None:
        """Warns when much of a source is rejected."""
        shares, limit = rejected_shares(self.store), self.settings.corpus.rejected_share_warning
        high = [f"{share:.0%} of {source} is rejected." for source, share in shares.items() if share > limit]
        return " ".join([*high, "`bootcomp status` gives the reasons."]) if high else None

    def require(self) -> None:
        if not self.store.head(HEAD):
            raise self.not_made()

    def observe(self, found: Scan) -> str:
        """Records what the sources hold now, so that `status` can tell without listing them. Returns its version."""
        self.store.set_head(SOURCE_FILES, None, version := version_of(self.project, found))
        return version

    def compare(self) -> Status:
        status, seen = listed_status(self.store, tables.PHOTOS, "photo"), self.store.head(SOURCE_FILES)
        status.wanted = key_of(seen, self.code_version)
        if status.state == CURRENT and self.head not in (None, self.code_version):
            status.state, status.why = STALE, "its settings changed"
        elif status.state == CURRENT and seen not in (None, self.store.head(HEAD)):
            status.state, status.why = STALE, "the sources changed"
        elif status.state == CURRENT and self.store.open(tables.UNSORTED) is not None and self.of(Shots).work_left():
            status.state, status.why = STALE, "its pictures are to be sorted again"
        status.retry = missing_downloads(self.store, self.project.root) > 0
        return status

    def _sort(self, run: Run | None, pictures: pl.DataFrame) -> dict[str, str]:
        """Without a run, only those that have been sorted before."""
        if run:
            self.store.replace(tables.UNSORTED, pictures) if len(pictures) else self.store.drop(tables.UNSORTED)
        if pictures.is_empty() or (not run and self.store.open(Shots.table) is None):
            return {}
        shots = Shots(self.weights)
        shots.inputs = shots.of_pictures(pictures)
        if run:  # a pair's pictures lie in any shards
            replace(run, shards=shard_keys(run.shard_count or 0)).fill(shots)
        return dict(shots.rows().select("input", "shot").rows())

    def make(self, run: Run) -> Result:
        before = self.store.read(tables.PHOTOS, ["key"])
        listings = ingest(self.project, partial(self._sort, run))
        recipes.record(
            self.store,
            {
                source_record(location_of(each.path)): {
                    "layouts": each.layouts,
                    "licence": licence_of_source(self.project, each.path, each.layouts),
                }
                for each in listings
            },
        )
        self.store.set_head(SOURCE_FILES, None, self.store.head(HEAD))
        self.head, photos = self.code_version, self.store.read(tables.PHOTOS)
        listed = [self.store.read(tables.LISTED_PAIRS), *filter(len, [self.store.read(tables.LISTED_PRODUCTS)])]
        return listed_result(run, before, run.mine(photos, "key"), "photo", photos, *listed)

    @cached_property
    def changes(self) -> list[tuple[int, int]]:
        """How many photos, and how many pairs, a run would add or change, and remove.

        New, changed and moved files are read, as a run would read them. Before the first run they are only counted.
        Of the pictures that are still to be downloaded or sorted, half are taken to be worn.
        """
        if (found := scan(self.project)).is_ingested(self.project):
            return [(0, 0), (0, 0)]
        stored = [self.store.read(table) for table in (tables.PHOTOS, tables.LISTED_PAIRS)]
        to_sort = {each.links.get(file, file) for each in found.listings for file in unsorted(each)}
        if stored[0].is_empty():
            entries = [entry for listing in found.listings for entry in listing.entries]
            photos, guess = {entry.photo for entry in entries}, len(to_sort) // 2
            return [(len(photos) + guess, 0), (sum(bool(entry.product) for entry in entries) + guess, 0)]
        waiting = to_sort | {link for each in found.listings for link in each.links.values()}
        waiting -= {*self.store.read(tables.FILES, ["path"])["path"]} if waiting else set()
        previewed, guess = preview(self.project, found, partial(self._sort, None)), (len(waiting) + 1) // 2
        return [
            (
                len(new.join(old, on=new.columns, how="anti", nulls_equal=True)) + guess,
                len(old.join(new, on="key", how="anti")),
            )
            for old, new in zip(map(_facts, stored), map(_facts, previewed), strict=True)
        ]

    def forecast(self, status: Status, before: Before) -> Forecast:
        return listed_forecast(status, *self.changes[0])


def listed_forecast(status: Status, new: int, removed: int) -> Forecast:
    why = f"{new} new or changed, {removed} removed" if new or removed else ""
    return Forecast(status.left + new, status.rows, why)
