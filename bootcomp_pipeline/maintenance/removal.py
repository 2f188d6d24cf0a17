"""A list of rows and files to delete, and their deletion from the disk."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from bootcomp_models.files.atomic import remove
from bootcomp_models.training.encoding_files import encoding_file
from bootcomp_pipeline.assets.catalog import TABLES
from bootcomp_pipeline.project.own_files import foreign_files, is_own_folder
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store.schema import Table


def _bytes_in(path: Path) -> int:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())


@dataclass
class Removal:
    project: Project
    rows: dict[str, set[str]] = field(default_factory=dict)  # keys, by table
    paths: dict[str, list[Path]] = field(default_factory=dict)  # by what they are
    spared: list[Path] = field(default_factory=list)  # the user's files, each of which keeps a folder of ours

    def add_rows(self, table: Table, rows: pl.DataFrame) -> set[str]:
        self.rows.setdefault(table.name, set()).update(keys := {*rows["key"]})
        return keys

    def add_paths(self, what: str, paths: Iterable[Path]) -> None:
        """A folder goes whole or not at all, since half a model or report would pass for a whole one."""
        for path in filter(os.path.lexists, paths):
            if foreign := foreign_files(self.project.data, path):
                self.spared.append(foreign[0])
            else:
                self.paths.setdefault(what, []).append(path)

    def own_folders(self, pattern: str) -> list[Path]:
        """Those that BootComp made, of what a glob finds in `data/`."""
        data = self.project.data
        return sorted(path for path in data.glob(pattern) if is_own_folder(path.relative_to(data).as_posix()))

    def describe_spared(self) -> Iterator[str]:
        for path in self.spared:
            yield f"BootComp did not write {path}, so its folder is kept. Move the file out if the folder should go."

    def add_encodings(self, kind: str, keys: Iterable[str]) -> None:
        folders = list(self.project.encodings.glob("[0-9a-f]" * 32))
        self.add_paths("cached encodings", (encoding_file(folder, kind, key) for key in keys for folder in folders))

    def __bool__(self) -> bool:
        return any(self.rows.values()) or any(self.paths.values())

    def describe(self) -> Iterator[str]:
        yield from (f"  {len(keys)} rows of {table}" for table, keys in self.rows.items() if keys)
        for what, paths in self.paths.items():
            yield f"  {len(paths)} {what} ({sum(map(_bytes_in, paths)) / 1e6:.1f} MB)"
            yield from (f"      {path}" for path in paths if path.is_dir())

    def execute(self) -> None:
        """Files go first, and rows from the most derived to the least, so a second try finds whatever is left."""
        for path in (path for paths in self.paths.values() for path in paths):
            remove(path)
        for table in reversed(TABLES):
            keys = self.rows.get(table.name)
            self.project.store.purge(table, pl.col("key").is_in(keys) if keys else None)
