"""A folder's list of its files' hashes, in the format of `sha256sum`. Does not import torch."""

from pathlib import Path

from bootcomp_models.keys import file_digest

NAME = "SHA256SUMS"


def write_checksums(folder: Path) -> None:
    lines = [f"{file_digest(path)}  {path.name}\n" for path in sorted(folder.iterdir()) if path.name != NAME]
    (folder / NAME).write_text("".join(lines), encoding="utf-8")


def damaged_files(folder: Path) -> list[str]:
    """Those that differ from the list, or are gone. None, if the folder has no list."""
    text = (folder / NAME).read_text(encoding="utf-8", errors="replace") if (folder / NAME).exists() else ""
    listed = [(folder / name, name, digest) for digest, _, name in (line.partition("  ") for line in text.splitlines())]
    return [name or NAME for path, name, digest in listed if not path.is_file() or file_digest(path) != digest]
