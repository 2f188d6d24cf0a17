"""Validated, locked access to the tables. Each write is one LanceDB commit, so it is whole or absent."""

import os
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any

import lancedb
import polars as pl
from filelock import FileLock, Timeout
from lancedb.expr import Expr, col
from lancedb.index import BTree, IvfSq
from pyarrow import RecordBatchReader

from bootcomp_pipeline.store.schema import Table
from bootcomp_pipeline.store.tables import HEADS

_BULKY = ("image", "embedding")
_FLAT_SEARCH_ROWS = 20_000
# Without this, a machine that dies soon after a commit leaves an empty manifest, and the table no longer opens.
# LanceDB does not pass it on from the connection.
_DURABLY = {"local_fsync": "true"}

# Each commit adds a fragment, and a manifest that lists every fragment. So small ones are merged now and then.
_VERSIONS_BETWEEN_COMPACTIONS = 10
_ROWS_PER_FRAGMENT, _PICTURES_PER_FRAGMENT = 65_536, 2048  # these bound what one compaction rewrites
_OLD_VERSIONS, _OLD_VERSIONS_AGE = 200, timedelta(hours=1)  # kept for readers that have already begun
_UNINDEXED_ROWS = 10_000


def frame(table: Table, rows: Iterable[dict[str, Any]] = ()) -> pl.DataFrame:
    """Rows with the table's columns and types. A generator's rows are never all held as dictionaries."""
    pieces, rest = list[pl.DataFrame](), iter(rows)
    while (chunk := list(islice(rest, 2048))) or not pieces:
        vector = pl.Array(pl.Float32, len(chunk[0].get("embedding", [0])) if chunk else 1)
        types = {name: column.dtype or vector for name, column in table.columns.items()}
        pieces.append(pl.DataFrame(chunk, schema=types))
    return pl.concat(pieces)


class Store:
    def __init__(self, data: Path) -> None:
        self._data = data
        self._database = lancedb.connect(data / "lancedb")

    def lock(self, name: str) -> FileLock:
        """Held across processes, and released by the system if its holder dies."""
        return FileLock(self._data / "locks" / f"{name}.lock")

    @contextmanager
    def claimed(self, when_busy: Callable[[], object]) -> Iterator[None]:
        """For one command at a time. If another is at work, `when_busy` is called, and may raise rather than wait."""
        with ExitStack() as stack:
            try:
                stack.enter_context((lock := self.lock("run")).acquire(timeout=1))
            except Timeout:
                when_busy()
                stack.enter_context(lock)
            yield

    def open(self, table: Table) -> Any:
        """A fresh handle, since an old one does not see other writers. None until the first write."""
        # A table's folder exists before its first commit does, and stays so if that writer is killed.
        committed = any((self._data / "lancedb" / f"{table.name}.lance" / "_versions").glob("*.manifest"))
        return self._database.open_table(table.name, storage_options=_DURABLY) if committed else None

    def stamp(self) -> list[tuple[str, int, list[str]]]:
        """Changes with every commit to any table."""
        folders = sorted((self._data / "lancedb").glob("*.lance/_versions"))
        return [(folder.parent.name, folder.stat().st_mtime_ns, sorted(os.listdir(folder))) for folder in folders]  # noqa: PTH208

    def _overwrite(self, table: Table, data: Any) -> None:
        mode = "create" if self.open(table) is None else "overwrite"
        self._database.create_table(table.name, data, mode=mode, storage_options=_DURABLY)

    def read(self, table: Table, columns: Sequence[str] | None = None, where: Expr | None = None) -> pl.DataFrame:
        """By default, all columns but images and embeddings."""
        columns = list(columns or (name for name in table.columns if name not in _BULKY))
        if (handle := self.open(table)) is None:
            return frame(table).select(columns)
        query = handle.search().select(columns).limit(None)
        return pl.DataFrame((query if where is None else query.where(where)).to_arrow())

    def fetch(self, table: Table, keys: Sequence[str], column: str = "image") -> list[Any]:
        """One column's values for these keys, in their order."""
        found = dict(self.read(table, ["key", column], col("key").isin(set(keys))).iter_rows()) if keys else {}
        return [found[key] for key in keys]

    def write(self, table: Table, rows: pl.DataFrame) -> None:
        """Add rows, replacing any with the same keys."""
        if rows.is_empty():
            return
        data = self._checked(table, rows)
        # Without the lock, two writers of one key would both insert it.
        with self.lock(f"table-{table.name}"):
            if (handle := self.open(table)) is None:
                self._overwrite(table, data)
            else:
                handle.merge_insert("key").when_matched_update_all().when_not_matched_insert_all().execute(data)
            self._compact_if_due(table, len(rows))

    def delete(self, table: Table, keys: Collection[str]) -> None:
        """Their bytes stay on the disk until the table is purged."""
        if keys and self.open(table) is not None:
            with self.lock(f"table-{table.name}"):
                self.open(table).delete(col("key").isin(keys))
                self._compact_if_due(table, 0)

    def _compact_if_due(self, table: Table, written: int) -> None:
        handle = self.open(table)
        if handle.version % _VERSIONS_BETWEEN_COMPACTIONS == 0 or written > _UNINDEXED_ROWS:
            age = _OLD_VERSIONS_AGE
            for version in handle.list_versions()[-_OLD_VERSIONS - 1 : -_OLD_VERSIONS]:
                age = min(age, timedelta(seconds=max(1, time.time() - version["timestamp"].timestamp())))
            _compact(table, handle, cleanup_older_than=age)

    def replace(self, table: Table, rows: pl.DataFrame) -> None:
        with self.lock(f"table-{table.name}"):
            self._overwrite(table, self._checked(table, rows))
            self._compact_if_due(table, len(rows))

    def rewrite(self, table: Table, change: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        """Replace the table by `change` of each of its batches, streamed. A column's type may change."""
        with self.lock(f"table-{table.name}"):
            batches = self.open(table).search().limit(None).to_batches(batch_size=256)
            changed = (self._checked(table, change(pl.DataFrame(batch))) for batch in batches)
            if (first := next(changed, None)) is not None:
                pieces = (batch for piece in chain([first], changed) for batch in piece.to_batches())
                self._overwrite(table, RecordBatchReader.from_batches(first.schema, pieces))

    def drop(self, table: Table) -> None:
        with self.lock(f"table-{table.name}"):
            if self.open(table) is not None:
                self._database.drop_table(table.name)

    def purge(self, table: Table, doomed: pl.Expr | None = None) -> None:
        """Remove rows, and every older version of the table, from the disk.

        A deleted row's bytes stay in its file, so the rows that remain are written anew.
        """
        if self.open(table) is None:
            return
        if doomed is not None and not self.read(table).filter(doomed).is_empty():
            self.rewrite(table, lambda batch: batch.filter(~doomed))
        # LanceDB warns that readers of old versions will fail, which is why callers first make sure to be alone.
        with self.lock(f"table-{table.name}"), warnings.catch_warnings(action="ignore", category=UserWarning):
            _compact(table, self.open(table), cleanup_older_than=timedelta(0), delete_unverified=True)
        self.index_embeddings(table)

    def lacks_vector_index(self, table: Table) -> bool:
        """A large table needs one, and a new one once a tenth of its rows are newer than that."""
        if "embedding" not in table.columns or (handle := self.open(table)) is None:
            return False
        indexed = sum(index.num_indexed_rows for index in handle.list_indices() if index.columns == ["embedding"])
        return (rows := handle.count_rows()) - indexed > max(_FLAT_SEARCH_ROWS, rows // 10)

    def index_embeddings(self, table: Table) -> None:
        if self.lacks_vector_index(table):
            # The default, product quantisation, finds only a quarter of the true neighbours.
            partitions = round(self.open(table).count_rows() ** 0.5)
            config = IvfSq(distance_type="cosine", num_partitions=partitions, sample_rate=64, max_iterations=15)
            with self.lock(f"table-{table.name}"):
                self.open(table).create_index("embedding", config=config, replace=True)

    @staticmethod
    def _checked(table: Table, rows: pl.DataFrame) -> Any:
        return table.schema.validate(rows.select(list(table.columns))).to_arrow(compat_level=pl.CompatLevel.oldest())

    def heads(self) -> list[tuple[str, str, str]]:
        """Each asset, its tau or else "", and the key of what it last made."""
        return [(*name.partition("/")[::2], value) for name, value in self.read(HEADS).sort("key").iter_rows()]

    def get(self, table: Table, key: str) -> str | None:
        """From a table of keys and values."""
        return next(iter(self.read(table, ["value"], col("key") == key)["value"]), None)

    def put(self, table: Table, key: str, value: str | None) -> None:
        if self.get(table, key) == value:
            return
        if value is None:
            self.delete(table, [key])
        else:
            self.write(table, frame(table, [{"key": key, "value": value}]))

    def head(self, asset: str, tau: str | None = None) -> str | None:
        """The key of what an asset last made."""
        return self.get(HEADS, _head_name(asset, tau))

    def set_head(self, asset: str, tau: str | None, value: str | None) -> None:
        self.put(HEADS, _head_name(asset, tau), value)


def _compact(table: Table, handle: Any, **cleaning: Any) -> None:
    """Merges small fragments, brings the indexes up to date, and deletes old versions."""
    if not any(index.columns == ["key"] for index in handle.list_indices()) and handle.count_rows():
        handle.create_index("key", config=BTree())
    rows = _PICTURES_PER_FRAGMENT if "image" in table.columns else _ROWS_PER_FRAGMENT
    handle.optimize(compaction_options={"target_rows_per_fragment": rows}, **cleaning)


def _head_name(asset: str, tau: str | None) -> str:
    return asset if tau is None else f"{asset}/{tau}"
