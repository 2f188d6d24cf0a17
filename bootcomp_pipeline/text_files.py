"""Reads the text files that users write."""

from pathlib import Path

from bootcomp_models.errors import BootCompError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BootCompError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except OSError as error:
        raise BootCompError(f"Cannot read {path}: {error.strerror}.") from None
