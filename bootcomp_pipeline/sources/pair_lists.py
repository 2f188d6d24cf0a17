"""The corpora's lists of file names, in columns parted by spaces or tabs."""

from pathlib import Path

from bootcomp_pipeline.text_files import read_text


def rows_of(path: Path | None) -> list[list[str]]:
    """The rows that start with a file name, which leaves out counts, headers and blank lines."""
    rows = [line.split() for line in read_text(path).splitlines()] if path else []
    return [row for row in rows if row and "." in row[0]]
