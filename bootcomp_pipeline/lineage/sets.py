"""Immutable sets of rows, named by the hash of what they hold."""

import polars as pl
from lancedb.expr import col

from bootcomp_models.keys import key_of
from bootcomp_pipeline.store.store import Store
from bootcomp_pipeline.store.tables import Table


def set_key(table: Table, rows: pl.DataFrame) -> str:
    return key_of(table.name, rows.select(name for name in table.columns if name not in ("key", "set")).rows())


def save_set(store: Store, table: Table, rows: pl.DataFrame) -> tuple[str, bool]:
    """The set's key, and whether it is new."""
    key = set_key(table, rows)
    if is_new := store.read(table, ["key"], col("set") == key).is_empty():
        place = pl.int_range(pl.len()).cast(pl.String).str.zfill(9)
        store.write(table, rows.with_columns(set=pl.lit(key), key=pl.lit(f"{key}/") + place))
    return key, is_new


def load_set(store: Store, table: Table, key: str) -> pl.DataFrame:
    return store.read(table, where=col("set") == key).sort("key")
