"""A retailer's own catalogue: a row for each photo, or for each garment in it. Paths are relative to the file."""

import re
from collections.abc import Iterator
from pathlib import Path

from bootcomp_pipeline.sources.catalogue_files import SUFFIXES, NotACatalogue, Row, read_rows
from bootcomp_pipeline.sources.folders import Folder
from bootcomp_pipeline.sources.listing import Entry, Found, Item, Rejection, Role, split_named
from bootcomp_pipeline.sources.locations import location_of

NAME = "a catalogue"

_ROLES: dict[str, Role] = {"person": "photo", "garment": "product", "mask": "labels"}


def _catalogues(folder: Folder) -> Iterator[tuple[Path, list[Row]]]:
    for name in folder.files:
        if name.lower().endswith(SUFFIXES) and not name.startswith("."):
            try:
                yield folder.path / name, read_rows(folder.path / name)
            except NotACatalogue:
                continue


def recognises(folder: Folder) -> bool:
    return any(_catalogues(folder))


def read(folder: Folder) -> Iterator[Item]:
    for path, rows in _catalogues(folder):
        yield from _items(path, rows, folder)


def read_file(path: Path) -> Iterator[Item]:
    yield Found(location_of(path))
    yield from _items(path, read_rows(path), Folder(path.parent))


def _why_missing(typed: str) -> str:
    if re.match(r"(?i)[a-z]:[\\/]|\\\\|https?://", typed):
        return "is not on this machine; give a path relative to the catalogue"
    return "does not exist"


def _items(path: Path, rows: list[Row], folder: Folder) -> Iterator[Item]:
    for row in rows:
        place = f"{location_of(path)}, {row.place}"
        typed = {column: row.cells[column] for column in _ROLES if column in row.cells}
        files = {column: location_of(found) for column, text in typed.items() if (found := folder.resolve(text))}
        yield from map(Found, files.values())
        missing = {
            column: f"its {column} '{text}' {_why_missing(text)}"
            for column, text in typed.items()
            if column not in files
        }
        split = row.cells.get("split")
        problem = row.problem or missing.get("person") or missing.get("mask")
        if not problem and "person" not in typed:
            problem = "it names no person"
        if not problem and split and not split_named(split):
            problem = f"its split is '{split}', which is neither train nor test"
        if problem:
            yield Rejection(place, "photo", problem)
            for column, location in files.items():
                yield Rejection(
                    location, "other", f"it is the {column} on {row.place} of {path.name}, which is rejected"
                )
            continue
        if "garment" in missing:
            yield Rejection(place, "product", missing["garment"])
        yield Entry(
            photo=files["person"],
            product=files.get("garment"),
            category=row.cells.get("category"),
            labels=files.get("mask"),
            caption=row.cells.get("caption"),
            split=split_named(split or ""),
        )
