"""A location is the text that stands for a file, a member of a tar archive or a COCO image's labels, in the tables."""

import os
import re
from contextlib import suppress
from pathlib import Path
from tarfile import TarInfo

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.keys import bytes_key
from bootcomp_models.text.prompts import well_formed

MAX_BYTES = 2**31  # above an uncompressed 16-bit TIFF at the pixel limit

_MEMBER = re.compile(r"(?is)(.*?\.tar)#.*@(\d+)\+(\d+)")
_ANNOTATION = re.compile(r"(?is)(.*?\.json)#.*@(\d+)(?::(\d+))?")
# Bytes of a file name that are not UTF-8 reach Python as surrogates, which Arrow refuses. Private-use letters stand in.
_STORABLE = {0xDC00 + byte: 0xF700 + byte for byte in range(0x80, 0x100)}
_ORIGINAL = {stand_in: surrogate for surrogate, stand_in in _STORABLE.items()}


def location_of(path: Path | str, member: TarInfo | None = None) -> str:
    text = str(path) if member is None else f"{path}#{member.name}@{member.offset_data}+{member.size}"
    return text if text.isascii() else text.translate(_STORABLE)


def annotation_location(path: Path, image: str, place: int, label: int | None = None) -> str:
    return f"{location_of(path)}#{well_formed(image)}@{place}" + (f":{label}" if label else "")


def download_path(project: Path, link: str) -> Path:
    """Where a linked picture is kept. A forgotten one leaves an empty file, so that it is not fetched again."""
    key = bytes_key(link.encode())
    return project / "data" / "downloads" / key[:2] / key


def path_text(location: str) -> str:
    """The reverse of `location_of`."""
    return location if location.isascii() else location.translate(_ORIGINAL)


def _parts(location: str) -> tuple[str, int, int]:
    """The file, where to start, and how much to read (-1 for all)."""
    text = path_text(location)
    if annotation := "#" in text and _ANNOTATION.fullmatch(text):
        return annotation[1], 0, -1
    member = "#" in text and _MEMBER.fullmatch(text)
    return (member[1], int(member[2]), int(member[3])) if member else (text, 0, -1)


def stamp_of(location: str) -> str:
    """Changes whenever the file does, even if a copy kept the old modification time."""
    try:
        status = os.stat(_parts(location)[0])  # noqa: PTH116 (pathlib doubles the cost, for every file of every run)
    except OSError as error:
        raise UnreadableImage(error.strerror) from error
    return f"{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}"


def _drawn(path: Path, place: int, label: int | None) -> bytes:
    from bootcomp_models.files.coco import read_annotations  # which imports numpy

    with suppress(OSError, ValueError, LookupError, TypeError):
        if annotations := read_annotations(path):
            return annotations.label_map(place, label)
    raise UnreadableImage("its annotation file has changed since it was listed")


def read_bytes(location: str) -> bytes:
    path, start, length = _parts(location)
    if annotation := "#" in location and _ANNOTATION.fullmatch(location):
        return _drawn(Path(path), int(annotation[2]), int(annotation[3] or 0) or None)
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            if (length if length >= 0 else os.fstat(file.fileno()).st_size) > MAX_BYTES:
                raise UnreadableImage(f"it is larger than {MAX_BYTES // 2**30} GiB")
            file.seek(start)
            return file.read(length)
    except OSError as error:
        raise UnreadableImage(error.strerror) from error


def source_bytes(location: str, key: str) -> bytes:
    """Checked against the key, so that nothing is ever stored under the key of other bytes."""
    try:
        if bytes_key(data := read_bytes(location)) != key:
            raise UnreadableImage("it has changed since it was listed")
    except UnreadableImage as error:
        raise UnreadableImage(f"{location}: {error}. `bootcomp run` lists the sources again.") from None
    return data
