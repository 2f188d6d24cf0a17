"""What a layout reports."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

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


class Details(NamedTuple):
    """What the user's own table says about a product or a photo."""

    skus: tuple[str, ...]
    columns: str  # a JSON object of texts

    @classmethod
    def of(cls, skus: Iterable[str], columns: Mapping[str, str]) -> Details | None:
        distinct = (*dict.fromkeys(well_formed(sku) for sku in skus if sku),)
        return cls(distinct, well_formed(json.dumps(columns, ensure_ascii=False))) if distinct or columns else None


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
    details: Details | None = None

    def __post_init__(self) -> None:
        _make_storable(self, "category", "caption", "group")

    def without_product(self) -> Entry:
        """It still shares a split with the product's other photos."""
        return replace(self, product=None, group=self.group or f"product/{self.product}")


@dataclass(frozen=True, slots=True)
class ProductPicture:
    """A picture of a product, which may or may not show it worn."""

    location: str
    product: str | None = None  # pictures of one product, in one colour, are paired
    words: tuple[str, ...] = ()  # the source's own, for its category
    details: Details | None = None
    split: str | None = None
    group: str | None = None
    is_product: bool = False  # the source says that it is not worn

    def __post_init__(self) -> None:
        object.__setattr__(self, "words", (*map(well_formed, self.words),))

    def at(self, location: str) -> ProductPicture:
        return replace(self, location=location)


class Twins(NamedTuple):
    """Two folders whose photos have the same names. Each side has their locations, by name."""

    first: dict[str, str]
    second: dict[str, str]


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
    link: str | None = None  # that it is downloaded from
    is_main: bool = True  # and not the product or the mask that goes with a photo


@dataclass(frozen=True, slots=True)
class Hint:
    """Something that the user may have meant to be read, and how to have it read."""

    text: str


Item = Entry | ProductPicture | Rejection | Found | Hint


@dataclass
class Listing:
    path: Path
    layouts: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    unused: dict[str, str] = field(default_factory=dict)  # why, for some of those
    hints: list[str] = field(default_factory=list)
    pictures: list[ProductPicture] = field(default_factory=list)
    twins: list[Twins] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)  # of the files that are downloaded
    only: str | None = None  # what it is used for, if not for everything

    def possible_entries(self) -> Iterator[Entry]:
        """For planning, before its pictures are sorted. A product that nobody wears has an empty `photo`."""
        yield from self.entries
        yield from (Entry(min(first.values()), min(second.values())) for first, second in self.twins)
        for each in self.pictures:
            yield Entry("" if each.is_product else each.location, each.location, next(iter(each.words), None))

    @property
    def summary(self) -> str:
        photos = len({entry.photo for entry in self.entries})
        pairs = sum(entry.product is not None for entry in self.entries)
        problems = f", {len(self.rejections)} rejected" if self.rejections else ""
        tested = len({entry.photo for entry in self.entries if entry.split == TEST})
        of_which = f" ({tested} for testing only)" if tested else ""
        labelled = len({entry.photo for entry in self.entries if entry.labels})
        labels = f", {labelled} with labels" if labelled else ""
        products, unsorted = ({e.location for e in self.pictures if e.is_product is each} for each in (True, False))
        counts = [f"{photos} photos{of_which}, {pairs} pairs{labels}"] * bool(photos)
        counts += [f"{len(products)} products"] * bool(products)
        counts += [f"{len(unsorted)} pictures to sort into photos and products"] * bool(unsorted)
        counts += [f"{len(self.links)} links"] * bool(self.links)
        twins = (
            f"Two folders have {len(first.keys() & second.keys())} file names in common. "
            "The run will pair them, if one shows people and the other products."
            for first, second in self.twins[:5]
        )
        found = f"{self.path}: {' and '.join(self.layouts)}, {', '.join(counts)}{problems}."
        return "\n".join([found, *twins, *self.hints])


def split_named(word: str) -> str | None:
    """Validation photos count as test photos: neither is trained on."""
    return _SPLITS.get(word.strip().lower())
