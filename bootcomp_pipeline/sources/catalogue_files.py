"""Reads the rows of a catalogue or a feed from CSV, a workbook, Parquet, JSON or XML, as people really save them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from xml.etree import ElementTree

from bootcomp_models.errors import BootCompError
from bootcomp_models.images import SUFFIXES as PICTURES
from bootcomp_models.text.categories import DRESS, UPPER, category_of
from bootcomp_pipeline.sources.feed import lists_pictures
from bootcomp_pipeline.sources.listing import split_named
from bootcomp_pipeline.sources.named_files import is_link
from bootcomp_pipeline.sources.rows import GARMENT_OF, Row
from bootcomp_pipeline.sources.table_files import WORKBOOKS, XML, TableFile, picture_names

COLUMNS = ("person", "garment", "category", "caption", "mask", "split")
_EXPECTED = (
    "Say which one has the photos of people, with --column person=HEADING. "
    f"The optional columns are: {', '.join(COLUMNS[1:])}. For products alone, use --column garment=HEADING, "
    "and for pictures that may or may not be worn, --column pictures=HEADING."
)
_RENAMED = ("sku", "pictures")  # --column gives these their usual headings
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"})
_DRESSCODE_MR = {"upper": UPPER, "lower": "lower body", "overall": DRESS, "bottom": "bottoms", "bottoms": "bottoms"}


csv.field_size_limit(2**24)  # a product's description may have pictures embedded in it


def _heading(text: object) -> str:
    return str(text).strip().casefold()


@lru_cache(maxsize=4096)
def _column(heading: str, own: tuple[tuple[str, str], ...]) -> str:
    """What a heading stands for. Empty, if the user has given its name to another column."""
    if meant := next((_heading(name) for name, typed in own if _heading(typed) == heading), None):
        return meant if meant in (*COLUMNS, *_RENAMED) else GARMENT_OF + meant
    if heading in COLUMNS:
        return "" if any(_heading(name) == heading for name, _ in own) else heading
    word = re.sub(r"[\s_-]+(image|photo|picture|path|file)$", "", heading)
    category = _DRESSCODE_MR.get(word) or (category_of(word) and word)
    return GARMENT_OF + category if category else heading


def _columns(table: TableFile, headings: Iterable[object]) -> list[str]:
    return [_column(_heading(each), (*table.columns.items(),)) for each in headings]


def _shown(headings: list[str]) -> str:
    return ", ".join(name[:30] for name in headings[:20]) or "none"


def is_feed(table: TableFile) -> bool:
    return {*table.names}.isdisjoint(("person", "garment")) and any(map(lists_pictures, table.names))


def _check_headings(table: TableFile, headings: Iterable[object]) -> None:
    path, typed = table.path, [*map(_heading, headings)]
    names, shown = _columns(table, typed), _shown(typed)
    if absent := [heading for heading in table.columns.values() if _heading(heading) not in typed]:
        raise BootCompError(f"{path} has no column '{absent[0]}'. Its columns are: {shown}.")
    table.names = names
    if is_feed(table):
        return
    if "person" not in names and ("garment" not in names or get_close_matches("person", names, cutoff=0.85)):
        raise BootCompError(f"{path} has no 'person' column. Its columns are: {shown}. {_EXPECTED}")
    for column in COLUMNS:
        if names.count(column) > 1:
            raise BootCompError(f"{path} has two '{column}' columns. Remove or rename one.")
        # Other columns are ignored, so a slip of the pen would silently lose every pair or split.
        near = [name for name in names if name not in COLUMNS]
        slips = get_close_matches(column, near, n=1, cutoff=0.85) or [n for n in near if n == f"{column[:-1]}ies"]
        if slips and column not in names:
            raise BootCompError(f"{path} has a column '{slips[0]}'. Rename it '{column}' if it is that, or remove it.")


def _row(table: TableFile, place: str, pairs: Iterable[tuple[object, object]], problem: str | None = None) -> Row:
    cells, others, unread = dict[str, str](), dict[str, str](), []
    for heading, value in (pair for pair in pairs if pair[1] is not None):
        (name,), text = _columns(table, [heading]), str(value).strip()
        if text.casefold() in _BLANKS:
            continue
        is_picture = (text.partition("?")[0] if is_link(text) else text).lower().endswith((*PICTURES,))
        is_mapped = name.startswith(GARMENT_OF) and name.removeprefix(GARMENT_OF) in map(_heading, table.columns)
        if name in COLUMNS or is_mapped or ((is_picture or is_link(text)) and name.startswith(GARMENT_OF)):
            if isinstance(value, list | dict | bytes) or cells.get(name, text) != text:
                problem = (
                    f"its {name} is not text; give each garment its own row"
                    if name not in cells
                    else f"two of its columns have a {name}"
                )
            else:
                cells[name] = text
        elif heading is not None and (own := name if name in _RENAMED else str(heading).strip()):
            parts = [others[own]] if own in others else []  # Google's feeds repeat a column for each further picture
            others[own] = "\n".join([*parts, *(map(str, value) if isinstance(value, list) else [text])])
            unread += [own] * (is_picture and own != "sku")
    return Row(place, cells, problem, (*unread,), others)


def _likeness(table: TableFile, cells: Iterable[object]) -> tuple[bool, bool, int, bool]:
    """To a header."""
    names = {*_columns(table, cells)}
    has_pictures = not names.isdisjoint(("person", "garment")) or any(map(lists_pictures, names))
    return has_pictures, "person" in names, len(names & {*COLUMNS}), len(names) > 1


def _csv(table: TableFile) -> Iterator[Row]:
    path, text = table.path, table.text
    lines = list(islice(io.StringIO(text), _TITLE_LINES))

    def headings(number: int, separator: str) -> list[str]:
        return next(csv.reader([lines[number][:65536]], delimiter=separator, skipinitialspace=True), [])

    choices = [(number, separator) for number in range(len(lines)) for separator in _SEPARATORS]
    start, separator = max(choices, key=lambda choice: _likeness(table, headings(*choice)), default=(0, ","))
    header = headings(start, separator) if lines else []
    _check_headings(table, header)
    reader = csv.reader(islice(io.StringIO(text), start + 1, None), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if [*map(_heading, cells)] != [*map(_heading, header)]:  # joined files repeat their header
            problem = None
            if any(cell.strip() for cell in cells[len(header) :]):
                problem = f"it has more cells than the header; put text that holds '{separator}' in quotes"
            elif any(_has_swallowed_rows(cell, separator, len(header) // 2) for cell in cells if "\n" in cell):
                raise BootCompError(f"{path} has an unclosed quote before line {start + 2 + reader.line_num}.")
            yield _row(table, f"line {start + 1 + reader.line_num}", zip(header, cells, strict=False), problem)


def _has_swallowed_rows(cell: str, separator: str, least: int) -> bool:
    """Whether a cell's later lines look like rows that an open quote has swallowed, and not like a web page."""
    lines = (line for line in cell.lower().split("\n")[1:] if "<" not in line or line.count(separator) >= least)
    return any(suffix in line for line in lines for suffix in PICTURES)


def _json_lines(table: TableFile) -> Iterator[Row]:
    rows: list[Row] = []
    headings: dict[str, None] = {}
    for number, line in enumerate(table.text.split("\n"), start=1):
        if line.strip():
            try:
                record = json.loads(line)
                headings |= dict.fromkeys(map(_heading, record.keys()))
                rows.append(_row(table, f"line {number}", record.items()))
            except ValueError, AttributeError:
                rows.append(Row(f"line {number}", {}, "it is not a JSON object on one line"))
    if rows and not headings:
        raise BootCompError(f"{table.path} is not JSON Lines, which has one JSON object on each line.")
    _check_headings(table, headings)
    yield from rows


def _parquet(table: TableFile) -> Iterator[Row]:
    with table.parquet() as file:
        _check_headings(table, file.schema_arrow.names)
        batches = file.iter_batches(
            columns=[
                each.name
                for each in file.schema_arrow
                if not re.search("binary|struct|list<.*(float|double|int)", str(each.type))
                or _columns(table, [each.name])[0] in COLUMNS
            ]
        )
        for number, record in enumerate((record for batch in batches for record in batch.to_pylist()), start=1):
            yield _row(table, f"row {number}", record.items())


def _json(table: TableFile) -> Iterator[Row]:
    _check_headings(table, {_heading(name): None for record in table.records for name in record})
    for number, record in enumerate(table.records, start=1):
        yield _row(table, f"object {number}", record.items())


def _xml(table: TableFile) -> Iterator[Row]:
    """The items of an RSS feed, or the entries of an Atom feed."""
    records = []
    for _, element in ElementTree.iterparse(table.path):
        if element.tag.rpartition("}")[2] in ("item", "entry"):
            is_googles = {each.tag.rpartition("}")[2] for each in element if "google" in each.tag}
            named = ((each.tag.rpartition("}")[2], each) for each in element)
            records.append([(n, each.text) for n, each in named if n not in is_googles or "google" in each.tag])
            element.clear()
    _check_headings(table, {name: None for record in records for name, _ in record})
    for number, record in enumerate(records, start=1):
        yield _row(table, f"item {number}", record)


def _workbook(table: TableFile) -> Iterator[Row]:
    """Every sheet that has a `person` column or names pictures. A sheet called test or train is that split."""
    tables = {}
    for name, rows in table.sheets.items():
        start = max(range(min(len(rows), _TITLE_LINES)), key=lambda n: _likeness(table, rows[n]), default=0)
        if rows and (_likeness(table, rows[start])[0] or any(picture_names(cell for row in rows for cell in row))):
            tables[name] = start, rows
    if not tables:
        _check_headings(table, ())
    for name, (start, rows) in tables.items():
        _check_headings(table, filter(None, header := rows[start]))
        for number, cells in enumerate(rows[start + 1 :], start=start + 2):
            if cells != header:
                row = _row(table, f"sheet {name}, row {number}", zip(header, cells, strict=True))
                if (row.cells or (row.others and is_feed(table))) and split_named(name):
                    row.cells.setdefault("split", name)
                yield row


def read_rows(table: TableFile) -> list[Row]:
    """The rows that are not empty."""
    readers = {".parquet": _parquet, ".json": _json, ".jsonl": _json_lines, ".ndjson": _json_lines}
    readers |= dict.fromkeys(XML, _xml)
    reader = (readers | dict.fromkeys(WORKBOOKS, _workbook)).get(table.suffix, _csv)
    try:
        rows = [row for row in reader(table) if row.cells or row.problem or (row.others and is_feed(table))]
    except (csv.Error, ElementTree.ParseError, OSError, ValueError, LookupError, RecursionError) as error:
        raise BootCompError(f"Cannot read the catalogue {table.path}: {error}.") from None
    unread = next((row.unread[0] for row in rows if row.unread), None)
    if unread and not (is_feed(table) or "person" in table.names or "garment" in map(_heading, table.columns)):
        raise BootCompError(
            f"{table.path} has no 'person' column. Its columns are: {_shown(table.names)}.\n"
            f"If '{unread}' shows people, use --column person=HEADING. "
            "If the table lists only products, say so with --column garment=garment."
        )
    return rows
