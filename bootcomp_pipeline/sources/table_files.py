"""Looks into a file that may be a table, whatever its headings, to see which pictures it names."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from bootcomp_models.errors import BootCompError
from bootcomp_models.images import SUFFIXES as PICTURES
from bootcomp_pipeline.sources.folders import first_bytes
from bootcomp_pipeline.text_files import read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
XML = (".xml", ".rss", ".atom")
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".json", ".jsonl", ".ndjson", *WORKBOOKS, *XML)

_PICTURE_SUFFIXES = tuple(PICTURES)
_TEXT_TYPE = re.compile("(?!.*binary).*string.*")


class TableFile:
    """Parsed once, though it may be read both as a catalogue and for the pictures that it names."""

    def __init__(self, path: Path, columns: Mapping[str, str] | None = None) -> None:
        """`columns` gives the user's heading for a column of a catalogue, or for the products of a category."""
        self.path, self.suffix, self.columns = path, path.suffix.lower(), columns or {}
        self.names: list[str] = []  # what its headings stand for, once its rows have been read

    @cached_property
    def text(self) -> str:
        return read_text(self.path)

    @cached_property
    def records(self) -> list[dict[str, object]]:
        """Those of a JSON file that is a list of objects. Any other JSON is no table."""
        content = json.loads(read_text(self.path))
        return [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []

    @cached_property
    def sheets(self) -> dict[str, list[tuple[str | None, ...]]]:
        """Each sheet's cells as text, from its first row."""
        import fastexcel

        try:
            book = fastexcel.read_excel(self.path.read_bytes())
            return {
                name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars().rows()
                for name in book.sheet_names
            }
        except fastexcel.FastExcelError as error:
            raise ValueError(str(error).partition("\n")[0]) from None

    @contextmanager
    def parquet(self) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        with self.path.open("rb") as opened:  # by name, Arrow would refuse one that is not UTF-8
            yield ParquetFile(opened)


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


def pictures_named_in(table: TableFile) -> set[str]:
    """The names of the pictures in any of a table's cells, whatever its headings. Empty, if it cannot be opened."""
    cells: list[object] = []
    with suppress(BootCompError, OSError, ValueError, RecursionError):
        if table.suffix in WORKBOOKS:
            cells = [cell for rows in table.sheets.values() for row in rows for cell in row]
        elif table.suffix == ".parquet":
            with table.parquet() as file:
                texts = [each.name for each in file.schema_arrow if _TEXT_TYPE.fullmatch(str(each.type))]
                cells = [column.to_pylist() for column in file.read(texts).columns]
        elif table.suffix == ".json":
            cells = [table.records]
        else:
            cells = [table.path.read_bytes().decode("ascii", "replace")]  # enough for most names, in any encoding
            cells.append(table.text)
    return {*picture_names(cells)}


def may_be_a_table(path: Path) -> bool:
    """A quick look, since a source may have a caption or a note beside each photo, or gigabytes of annotations."""
    if (suffix := path.suffix.lower()) not in (".txt", ".json", *XML):
        return suffix in SUFFIXES
    start = first_bytes(path, 2**20).replace(b"\0", b"").lower()
    if suffix in XML or (suffix == ".txt" and b"image_link" in start):
        return b"image_link" in start
    if suffix == ".json" and not start.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"["):
        return False
    return any(each.encode() in start for each in _PICTURE_SUFFIXES)
