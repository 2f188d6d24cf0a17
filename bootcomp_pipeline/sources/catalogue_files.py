"""Reads a catalogue's rows from CSV, a workbook, Parquet or JSON, as people and spreadsheets save them."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from bootcomp_models.errors import BootCompError
from bootcomp_models.images import SUFFIXES as PICTURES
from bootcomp_pipeline.sources.listing import split_named
from bootcomp_pipeline.sources.table_files import WORKBOOKS, TableFile, picture_names

COLUMNS = ("person", "garment", "category", "caption", "mask", "split")
_EXPECTED = f"Name the column of photos 'person'. The optional columns are: {', '.join(COLUMNS[1:])}."
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"})


@dataclass(frozen=True)
class Row:
    place: str  # such as "line 7"
    cells: dict[str, str]  # known columns that are not blank
    problem: str | None = None


def _heading(text: object) -> str:
    return str(text).strip().casefold()


def _check_headings(path: Path, headings: Iterable[object]) -> None:
    names = [_heading(heading) for heading in headings]
    if "person" not in names:
        shown = ", ".join(name[:30] for name in names[:8]) or "none"
        raise BootCompError(f"{path} has no 'person' column. Its columns are: {shown}. {_EXPECTED}")
    for column in COLUMNS:
        if names.count(column) > 1:
            raise BootCompError(f"{path} has two '{column}' columns. Remove or rename one.")
        # Other columns are ignored, so a slip of the pen would silently lose every pair or split.
        near = [name for name in names if name not in COLUMNS]
        slips = get_close_matches(column, near, n=1, cutoff=0.85) or [n for n in near if n == f"{column[:-1]}ies"]
        if slips and column not in names:
            raise BootCompError(f"{path} has a column '{slips[0]}'. Rename it '{column}' if it is that, or remove it.")


def _row(place: str, pairs: Iterable[tuple[object, object]], problem: str | None = None) -> Row:
    cells = {}
    for heading, value in pairs:
        if (name := _heading(heading)) in COLUMNS and value is not None:
            if isinstance(value, list | dict | bytes):
                problem = f"its {name} is not text; give each garment its own row"
            elif (text := str(value).strip()).casefold() not in _BLANKS:
                cells[name] = text
    return Row(place, cells, problem)


def _likeness(cells: Iterable[object]) -> tuple[bool, int, bool]:
    """To a header."""
    names = {*map(_heading, cells)}
    return "person" in names, len(names & {*COLUMNS}), len(names) > 1


def _csv(table: TableFile) -> Iterator[Row]:
    path, text = table.path, table.text
    lines = list(islice(io.StringIO(text), _TITLE_LINES))

    def headings(number: int, separator: str) -> list[str]:
        return next(csv.reader([lines[number][:65536]], delimiter=separator, skipinitialspace=True), [])

    choices = [(number, separator) for number in range(len(lines)) for separator in _SEPARATORS]
    start, separator = max(choices, key=lambda choice: _likeness(headings(*choice)), default=(0, ","))
    header = headings(start, separator) if lines else []
    _check_headings(path, header)
    reader = csv.reader(islice(io.StringIO(text), start + 1, None), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if [*map(_heading, cells)] != [*map(_heading, header)]:  # joined files repeat their header
            problem = None
            if any(cell.strip() for cell in cells[len(header) :]):
                problem = f"it has more cells than the header; put text that holds '{separator}' in quotes"
            elif any(_has_swallowed_rows(cell) for cell in cells if "\n" in cell):
                raise BootCompError(f"{path} has an unclosed quote before line {start + 2 + reader.line_num}.")
            yield _row(f"line {start + 1 + reader.line_num}", zip(header, cells, strict=False), problem)


def _has_swallowed_rows(cell: str) -> bool:
    """Whether a cell's later lines look like rows that an open quote has swallowed."""
    return any(suffix in cell.partition("\n")[2].lower() for suffix in PICTURES)


def _json_lines(table: TableFile) -> Iterator[Row]:
    rows: list[Row] = []
    headings: dict[str, None] = {}
    for number, line in enumerate(table.text.split("\n"), start=1):
        if line.strip():
            try:
                record = json.loads(line)
                headings |= dict.fromkeys(map(_heading, record.keys()))
                rows.append(_row(f"line {number}", record.items()))
            except ValueError, AttributeError:
                rows.append(Row(f"line {number}", {}, "it is not a JSON object on one line"))
    if rows and not headings:
        raise BootCompError(f"{table.path} is not JSON Lines, which has one JSON object on each line.")
    _check_headings(table.path, headings)
    yield from rows


def _parquet(table: TableFile) -> Iterator[Row]:
    with table.parquet() as file:
        _check_headings(table.path, names := file.schema_arrow.names)
        batches = file.iter_batches(columns=[name for name in names if _heading(name) in COLUMNS])
        for number, record in enumerate((record for batch in batches for record in batch.to_pylist()), start=1):
            yield _row(f"row {number}", record.items())


def _json(table: TableFile) -> Iterator[Row]:
    _check_headings(table.path, {_heading(name): None for record in table.records for name in record})
    for number, record in enumerate(table.records, start=1):
        yield _row(f"object {number}", record.items())


def _workbook(table: TableFile) -> Iterator[Row]:
    """Every sheet that has a `person` column or names pictures. A sheet called test or train is that split."""
    path, tables = table.path, {}
    for name, rows in table.sheets.items():
        start = max(range(min(len(rows), _TITLE_LINES)), key=lambda n: _likeness(rows[n]), default=0)
        if rows and (_likeness(rows[start])[0] or any(picture_names(cell for row in rows for cell in row))):
            tables[name] = start, rows
    if not tables:
        _check_headings(path, ())
    for name, (start, rows) in tables.items():
        _check_headings(path, filter(None, header := rows[start]))
        for number, cells in enumerate(rows[start + 1 :], start=start + 2):
            if cells != header:
                row = _row(f"sheet {name}, row {number}", zip(header, cells, strict=True))
                if row.cells and split_named(name):
                    row.cells.setdefault("split", name)
                yield row


def read_rows(table: TableFile) -> list[Row]:
    """The rows that are not empty."""
    readers = {".parquet": _parquet, ".json": _json, ".jsonl": _json_lines, ".ndjson": _json_lines}
    reader = (readers | dict.fromkeys(WORKBOOKS, _workbook)).get(table.suffix, _csv)
    try:
        return [row for row in reader(table) if row.cells or row.problem]
    except (csv.Error, OSError, ValueError, RecursionError) as error:
        raise BootCompError(f"Cannot read the catalogue {table.path}: {error}.") from None
