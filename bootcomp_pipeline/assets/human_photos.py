"""The corpus: what the sources hold. `bootcomp_pipeline.corpus` does the work."""

from functools import cached_property
from typing import Any

import polars as pl
import polars.selectors as cs

from bootcomp_models.keys import key_of
from bootcomp_pipeline.corpus.file_outcomes import HEAD, rejected_files, rejected_shares
from bootcomp_pipeline.corpus.ingest import ingest, preview, version_of
from bootcomp_pipeline.corpus.scanning import Scan, scan
from bootcomp_pipeline.lineage import CURRENT, MISSING, STALE, Asset, Before, Forecast, Result, Run, Status
from bootcomp_pipeline.lineage.sets import column_key
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.schema import Table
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


class HumanPhotos(Asset):
    """A photo of a person, with its split. Copies of one photo count once; the files stay in their sources."""

    group, by, uses_devices = "corpus", "shard", False
    tables = (
        *(tables.PHOTOS, tables.LISTED_PAIRS, tables.FILES, tables.COPIES),
        *(tables.SPLITS, tables.FINGERPRINTS, tables.COMPARISONS),
    )
    checks = ("few_files_are_rejected",)

    def ingredients(self) -> dict[str, Any]:
        return self.settings.model_dump(include={"sources": True, "world": True, "categories": True}) | {
            "test_share": self.settings.corpus.test_share
        }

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
        return status

    def make(self, run: Run) -> Result:
        before = self.store.read(tables.PHOTOS, ["key"])
        ingest(self.project)
        self.store.set_head(SOURCE_FILES, None, self.store.head(HEAD))
        self.head, photos = self.code_version, self.store.read(tables.PHOTOS)
        return listed_result(
            run, before, run.mine(photos, "key"), "photo", photos, self.store.read(tables.LISTED_PAIRS)
        )

    @cached_property
    def changes(self) -> list[tuple[int, int]]:
        """How many photos, and how many pairs, a run would add or change, and remove.

        New, changed and moved files are read, as a run would read them. Before the first run they are only counted.
        """
        if (found := scan(self.project)).is_ingested(self.project):
            return [(0, 0), (0, 0)]
        stored = [self.store.read(table) for table in (tables.PHOTOS, tables.LISTED_PAIRS)]
        if stored[0].is_empty():
            entries = [entry for listing in found.listings for entry in listing.entries]
            return [(len({entry.photo for entry in entries}), 0), (sum(bool(entry.product) for entry in entries), 0)]
        return [
            (len(new.join(old, on=new.columns, how="anti", nulls_equal=True)), len(old.join(new, on="key", how="anti")))
            for old, new in zip(map(_facts, stored), map(_facts, preview(self.project, found)), strict=True)
        ]

    def forecast(self, status: Status, before: Before) -> Forecast:
        return listed_forecast(status, *self.changes[0])


def listed_forecast(status: Status, new: int, removed: int) -> Forecast:
    why = f"{new} new or changed, {removed} removed" if new or removed else ""
    return Forecast(status.left + new, status.rows, why)
