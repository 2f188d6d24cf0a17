"""Reads the text files that users write."""

import io
import math
from pathlib import Path

from charset_normalizer import from_bytes

from bootcomp_models.errors import BootCompError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets write


def read_text(path: Path) -> str:
    try:
        readings = from_bytes(
            path.read_bytes(), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
    except OSError as error:
        raise BootCompError(f"Cannot read {path}: {error.strerror}.") from None
    if not readings:
        raise BootCompError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it again as UTF-8.")
    # Not `best()`, which takes some UTF-8 with a euro sign or an emoji for Windows-1252.
    return io.StringIO(min(map(str, readings), key=len), newline=None).read()
