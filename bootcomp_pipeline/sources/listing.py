"""What a layout reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Role = Literal["photo", "product", "labels", "other"]


@dataclass(frozen=True, slots=True)
class Entry:
    """One photo of a person, with at most one product. Files are given as locations."""

    photo: str
    product: str | None = None
    category: str | None = None  # in the source's own words
    labels: str | None = None
    scheme: str | None = None  # of the label map; None if it is a mask of `category`
    caption: str | None = None
    split: str | None = None
    group: str | None = None  # photos of one group share a split


@dataclass(frozen=True, slots=True)
class Rejection:
    location: str
    role: Role
    reason: str


@dataclass(frozen=True, slots=True)
class Found:
    """A file that walking the source's folder would not find."""

    location: str


Item = Entry | Rejection | Found


@dataclass
class Listing:
    path: Path
    layouts: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    files: set[str] = field(default_factory=set)

    @property
    def summary(self) -> str:
        photos = len({entry.photo for entry in self.entries})
        pairs = sum(entry.product is not None for entry in self.entries)
        problems = f", {len(self.rejections)} rejected" if self.rejections else ""
        return f"{self.path}: {' and '.join(self.layouts)}, {photos} photos, {pairs} pairs{problems}."


def split_named(word: str) -> str | None:
    """Validation photos count as test photos: neither is trained on."""
    word = word.strip().lower()
    if word in ("train", "training"):
        return "train"
    return (
        "test" if word in ("test", "testing", "val", "valid", "validation", "dev", "eval", "query", "gallery") else None
    )
