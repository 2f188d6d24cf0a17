"""Immutable sets of rows, named by the hash of what they hold."""

import polars as pl
from lancedb.expr import col

from bootcomp_models.keys import bytes_key, key_of
from bootcomp_pipeline.store.store import Store
from bootcomp_pipeline.store.tables import Table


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
