"""A retailer's own catalogue: a row for each photo, or for each garment in it. Paths are relative to the file."""

import re
import shlex
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.sources.catalogue_files import GARMENT_OF, Row, read_rows
from bootcomp_pipeline.sources.folders import Folder, folded
from bootcomp_pipeline.sources.listing import Entry, Found, Hint, Item, Rejection, split_named
from bootcomp_pipeline.sources.table_files import TableFile, may_be_a_table, pictures_named_in

NAME = "a catalogue"

_FILES = ("person", "garment", "mask")


def rows_if_catalogue(
    folder: Folder, name: str, pictures: Container[str], columns: Mapping[str, str]
) -> list[Row] | None:
    """A table that names any of a source's pictures is a catalogue. `pictures` has their names, folded.

    One that cannot be read stops everything, since without it products and test photos would be trained on.
    """
    table = TableFile(path := folder.path / name, columns)
    if name.startswith((".", "~$")) or not may_be_a_table(path):
        return None
    try:
        rows = read_rows(table)
        if any(folder.resolve(row.cells["person"]) for row in rows if "person" in row.cells):
            return rows
        cause = f"{path} has a 'person' column, but none of its paths, taken relative to that file, exists."
    except BootCompError as error:
        cause = str(error)
    if named := sorted(each for each in pictures_named_in(table) if folded(each) in pictures):
        raise BootCompError(
            f"{cause}\nIt mentions pictures in the source, such as {named[0]}, so it is treated as a catalogue. "
            "Fix it, or move it out of the source if it is not a catalogue."
        )
    return None


def _why_missing(typed: str) -> str:
    if re.match(r"(?i)[a-z]:[\\/]|\\\\|https?://", typed):
        return "is not on this machine; give a path relative to the catalogue"
    return "does not exist"


def items(path: Path, rows: list[Row], folder: Folder) -> Iterator[Item]:
    for heading in dict.fromkeys(heading for row in rows for heading in row.unread):
        example = shlex.quote(f"garment={heading}")
        yield Hint(
            f"The column '{heading}' of {path.name} names pictures, but is not read. "
            f"If they are product photos, add the source again with --column {example}."
        )
    for row in rows:
        place = f"{location_of(path)}, {row.place}"
        by_category = {name: name.removeprefix(GARMENT_OF) for name in row.cells if name.startswith(GARMENT_OF)}
        typed = {column: row.cells[column] for column in (*_FILES, *by_category) if column in row.cells}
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
            where = f"{row.place} of {path.name}"
            for column, location in files.items():
                yield Rejection(location, "other", f"it is the {column} on {where}, which is rejected")
            continue
        if lacking := [missing[column] for column in ("garment", *by_category) if column in missing]:
            yield Rejection(place, "product", "; ".join(lacking))
        entry = Entry(
            photo=files["person"],
            product=files.get("garment"),
            category=row.cells.get("category"),
            labels=files.get("mask"),
            caption=row.cells.get("caption"),
            split=split_named(split or ""),
        )
        yield entry
        for column in (column for column in by_category if column in files):
            yield replace(entry, product=files[column], category=by_category[column], labels=None)
