"""Sets of rows that never change, named by the hash of what they hold."""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import polars as pl
from lancedb.expr import col

from bootcomp_models.keys import bytes_key, key_of
from bootcomp_pipeline.lineage.asset import Asset
from bootcomp_pipeline.lineage.status import Result, Status
from bootcomp_pipeline.store.schema import Table
from bootcomp_pipeline.store.store import Store

if TYPE_CHECKING:
    from bootcomp_pipeline.lineage.run import Run


def column_key(column: pl.Series) -> str:
    """Of texts, numbers or lists of texts, in their order. It makes no Python object for each row."""
    texts = column.list.join("\x1f") if column.dtype == pl.List else column.cast(pl.String)
    return bytes_key(texts.fill_null("").str.join("\x1e").item().encode())


def set_key(table: Table, rows: pl.DataFrame) -> str:
    return key_of(table.name, [column_key(rows[name]) for name in table.columns if name not in ("key", "set")])


def set_size(store: Store, table: Table, key: str) -> int:
    """0 if it is not stored."""
    return len(store.read(table, ["set"], col("set") == key))


def save_set(store: Store, table: Table, rows: pl.DataFrame) -> tuple[str, bool]:
    """The set's key, and whether it is new."""
    key = set_key(table, rows)
    if is_new := not set_size(store, table, key):
        place = pl.int_range(pl.len()).cast(pl.String).str.zfill(9)
        store.write(table, rows.with_columns(set=pl.lit(key), key=pl.lit(f"{key}/") + place))
    return key, is_new


def load_set(store: Store, table: Table, key: str) -> pl.DataFrame:
    return store.read(table, where=col("set") == key).sort("key")


class SetAsset(Asset):
    table: ClassVar[Table]

    @property
    @abstractmethod
    def members(self) -> pl.DataFrame:
        """The rows that it should hold."""

    @cached_property
    def last_made(self) -> pl.DataFrame:
        return load_set(self.store, self.table, self.required_head())

    def compare(self) -> Status:
        def wanted() -> tuple[str, int]:
            return (key := set_key(self.table, self.members)), len(self.members) - set_size(self.store, self.table, key)

        return self.compare_head(wanted, set_size(self.store, self.table, self.head or ""))

    def make(self, run: Run) -> Result:
        (key, is_new), size = save_set(self.store, self.table, self.members), len(self.members)
        self.head = key
        return Result(key, is_new * size, (not is_new) * size, metadata={"dagster/row_count": size})
