"""Looks into a file that may be a table, whatever its headings, to see which pictures it names."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bootcomp_models.errors import BootCompError
from bootcomp_models.images import SUFFIXES as PICTURES
from bootcomp_pipeline.text_files import read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".json", ".jsonl", ".ndjson", *WORKBOOKS)

_PICTURE_SUFFIXES = tuple(PICTURES)


def json_records(path: Path) -> list[dict[str, object]]:
    """Those of a JSON file that is a list of objects. Any other JSON is no table."""
    content = json.loads(read_text(path))
    return [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []


def sheets_of(path: Path) -> dict[str, list[tuple[str | None, ...]]]:
    """Each sheet's cells as text, from its first row."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        return {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars().rows()
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise ValueError(str(error).partition("\n")[0]) from None


def picture_names(cells: Iterable[object]) -> Iterator[str]:
    """The last step of each path or address of a picture."""
    for cell in cells:
        if isinstance(cell, list | dict):
            yield from picture_names(cell.values() if isinstance(cell, dict) else cell)
        elif isinstance(cell, str) and "." in cell:
            for part in re.split(r"[,;|\t\n\"]", cell):
                for text in (part.strip(), *part.split()[:1]):  # a list may part its columns with spaces
                    name = re.split(r"[/\\]", text.partition("?")[0])[-1]
                    if name.lower().endswith(_PICTURE_SUFFIXES):
                        yield name


def pictures_named_in(path: Path) -> set[str]:
    """The names of the pictures in any of a table's cells, whatever its headings. Empty, if it cannot be opened."""
    suffix, cells = path.suffix.lower(), list[object]()
    with suppress(BootCompError, OSError, ValueError, RecursionError):
        if suffix in WORKBOOKS:
            cells = [cell for rows in sheets_of(path).values() for row in rows for cell in row]
        elif suffix == ".parquet":
            import pyarrow.parquet as parquet

            with path.open("rb") as opened:
                file = parquet.ParquetFile(opened)
                texts = [
                    each.name for each in file.schema_arrow if re.fullmatch("(?!.*binary).*string.*", str(each.type))
                ]
                cells = [column.to_pylist() for column in file.read(texts).columns]
        elif suffix == ".json":
            cells = [json_records(path)]
        else:
            cells = [path.read_bytes().decode("ascii", "replace")]  # enough for most names, in any encoding
            cells.append(read_text(path))
    return {*picture_names(cells)}


def may_be_a_table(path: Path) -> bool:
    """A quick look, since a source may have a caption or a note beside each photo, or gigabytes of annotations."""
    if (suffix := path.suffix.lower()) not in (".txt", ".json"):
        return suffix in SUFFIXES
    try:
        with path.open("rb") as file:
            start = file.read(2**20).replace(b"\0", b"").lower()
    except OSError:
        return False
    if suffix == ".json" and not start.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"["):
        return False
    return any(each.encode() in start for each in _PICTURE_SUFFIXES)
