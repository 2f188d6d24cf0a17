"""Content keys, and the seeds that follow from them."""

import hashlib
import json
from pathlib import Path

_HEX_DIGITS = 32


def key_of(*parts: object) -> str:
    """The key of any JSON values."""
    return bytes_key(json.dumps(parts, sort_keys=True).encode())


def bytes_key(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_HEX_DIGITS]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_key(path: Path) -> str:
    return file_digest(path)[:_HEX_DIGITS]


def seed_of(*parts: object) -> int:
    return int(key_of(*parts)[:15], 16)
