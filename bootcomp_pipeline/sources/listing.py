"""What a layout reports."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from bootcomp_models.text.prompts import well_formed

Role = Literal["photo", "product", "labels", "other"]
TRAIN, TEST = "train", "test"  # as in the store's tables, whose module would load polars into `bootcomp init`

_TEST_WORDS = ("test", "testing", "val", "valid", "validation", "dev", "eval", "query", "gallery")
_SPLITS = {"train": TRAIN, "training": TRAIN, **dict.fromkeys(_TEST_WORDS, TEST)}


def _make_storable(item: object, *fields: str) -> None:
    """File names and JSON may hold lone surrogates, which the tables cannot."""
    for name in fields:
        if (text := getattr(item, name)) and not text.isascii():
            object.__setattr__(item, name, well_formed(text))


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

    def __post_init__(self) -> None:
        _make_storable(self, "category", "caption", "group")

    def without_product(self) -> Entry:
        """It still shares a split with the product's other photos."""
        return replace(self, product=None, group=self.group or f"product/{self.product}")


@dataclass(frozen=True, slots=True)
class Rejection:
    location: str
    role: Role
    reason: str

    def __post_init__(self) -> None:
        _make_storable(self, "location", "reason")


@dataclass(frozen=True, slots=True)
class Found:
    """A file that walking the source's folder would not find."""

    location: str


@dataclass(frozen=True, slots=True)
class Hint:
    """Something that the user may have meant to be read, and how to have it read."""

    text: str


Item = Entry | Rejection | Found | Hint


@dataclass
class Listing:
    path: Path
    layouts: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    outputs: set[str] = field(default_factory=set)  # of those, the ones that BootComp wrote
    hints: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        photos = len({entry.photo for entry in self.entries})
        pairs = sum(entry.product is not None for entry in self.entries)
        problems = f", {len(self.rejections)} rejected" if self.rejections else ""
        tested = len({entry.photo for entry in self.entries if entry.split == TEST})
        of_which = f" ({tested} for testing only)" if tested else ""
        labelled = len({entry.photo for entry in self.entries if entry.labels})
        labels = f", {labelled} with labels" if labelled else ""
        found = (
            f"{self.path}: {' and '.join(self.layouts)}, {photos} photos{of_which}, {pairs} pairs{labels}{problems}."
        )
        return "\n".join([found, *self.hints])


def split_named(word: str) -> str | None:
    """Validation photos count as test photos: neither is trained on."""
    return _SPLITS.get(word.strip().lower())
