"""Brings the `files`, `photos` and `listed_pairs` tables in line with the sources.

Copies and leaks cross shards and sources, so this always looks at the whole corpus. It reads only changed files.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of
from bootcomp_pipeline.corpus.duplicates import best_copies
from bootcomp_pipeline.corpus.file_outcomes import HEAD
from bootcomp_pipeline.corpus.fingerprints import (
    MASK,
    PICTURE,
    Fingerprint,
    Reading,
    read_new_files,
    stored_fingerprints,
)
from bootcomp_pipeline.corpus.scanning import Scan, scan
from bootcomp_pipeline.corpus.screening import Readings, screen
from bootcomp_pipeline.corpus.split_records import ListedPhoto, split_photos
from bootcomp_pipeline.corpus.tombstones import forgotten_among
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.sources.listing import Entry, Listing, Rejection
from bootcomp_pipeline.sources.reading import PLAIN
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import frame


def _version(found: Scan, problems: Mapping[Reading, str]) -> str:
    return f"{found.digest}/{key_of(sorted(problems))}"


def version_of(project: Project, found: Scan) -> str:
    """That of the ingested corpus if nothing has changed, not even which files are unreadable."""
    if not found.is_ingested(project):
        return f"changed/{found.digest}"
    with project.store.lock("ingest"):
        return _version(found, read_new_files(project.store, found.keys))


def ingest(project: Project) -> None:
    store = project.store
    with store.lock("ingest"):
        found = scan(project)
        problems = read_new_files(store, found.keys)
        if store.head(HEAD) == (state := _version(found, problems)):
            return
        corpus = _Corpus(project, found, problems)
        store.replace(tables.SPLITS, corpus.split_records)
        store.set_head(HEAD, None, None)  # the tables are not yet of one state
        store.replace(tables.FILES, frame(tables.FILES, corpus.files()))
        store.replace(tables.COPIES, frame(tables.COPIES, corpus.copies()))
        store.replace(tables.LISTED_PAIRS, frame(tables.LISTED_PAIRS, corpus.pairs()))
        store.replace(tables.PHOTOS, frame(tables.PHOTOS, corpus.photos()))
        store.set_head(HEAD, None, state)


def preview(project: Project, found: Scan) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The photos and the listed pairs that ingesting would give. It stores only what it learns of new files."""
    with project.store.lock("ingest"):
        corpus = _Corpus(project, found, read_new_files(project.store, found.keys))
    return frame(tables.PHOTOS, corpus.photos()), frame(tables.LISTED_PAIRS, corpus.pairs())


def _refuse_products_as_people(project: Project, listings: list[Listing]) -> None:
    """When a catalogue has gone or is empty, its folder looks like plain photos, test products among them."""
    products = {*project.store.read(tables.LISTED_PAIRS, ["path"])["path"]}
    products -= {entry.product for listing in listings for entry in listing.entries}
    for listing in listings:
        if PLAIN in listing.layouts and (found := products & {entry.photo for entry in listing.entries}):
            raise BootCompError(
                f"{min(found)} was a product photo, but no catalogue in {listing.path} lists it now, so it would be "
                f"taken for a photo of a person (files affected: {len(found)}).\n"
                "Restore the catalogue, or move the product photos out of the source. Nothing was changed."
            )


class _Corpus:
    def __init__(self, project: Project, found: Scan, problems: Mapping[Reading, str]) -> None:
        _refuse_products_as_people(project, found.listings)
        readings: Readings = {**stored_fingerprints(project.store, found.keys), **problems}
        self._vocabulary = Vocabulary(project.settings.categories)
        self._prints: Mapping[Reading, Fingerprint] = {k: v for k, v in readings.items() if isinstance(v, Fingerprint)}
        self._listings = [self._screened(listing, readings) for listing in found.listings]
        pictures = {location: each for (location, read_as), each in self._prints.items() if read_as == PICTURE}
        self._forgotten = forgotten_among(project.store, pictures)
        for listing in self._listings:
            listing.entries = [
                entry.without_product() if entry.product in self._forgotten else entry
                for entry in listing.entries
                if entry.photo not in self._forgotten
            ]

        entries = [entry for listing in self._listings for entry in listing.entries]
        self._best_photo = self._best(project, {entry.photo for entry in entries})
        self._best_product = self._best(project, {entry.product for entry in entries if entry.product})

        # Each photo's entries over all its copies, those of the best copy first.
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        for entry in sorted(entries, key=lambda each: (each.photo != self._best_photo[each.photo], repr(each))):
            self._entries[self._best_photo[entry.photo]].append(entry)
        as_products = self._photos_as_products(project)
        listed = {
            self._key(photo): self._listed_photo(entries, as_products.get(photo, set()))
            for photo, entries in self._entries.items()
        }
        products = {self._key(copy): self._key(best) for copy, best in self._best_product.items()}
        recorded, test_share = project.store.read(tables.SPLITS), project.settings.corpus.test_share
        self._splits, self.split_records = split_photos(listed, recorded, products, test_share)

    def _screened(self, listing: Listing, readings: Readings) -> Listing:
        screened = replace(listing, entries=[], rejections=list(listing.rejections))
        for item in (item for entry in listing.entries for item in screen(entry, readings, self._vocabulary)):
            if isinstance(item, Rejection):
                screened.rejections.append(item)
            else:
                screened.entries.append(item)
        if not screened.entries:
            first = next(each for each in screened.rejections[len(listing.rejections) :] if each.role == "photo")
            raise BootCompError(
                f"The source {listing.path} has no usable photos, so nothing was changed.\n"
                f"All {len(listing.entries)} were rejected. Start by fixing {first.location}: {first.reason}."
            )
        return screened

    def _best(self, project: Project, locations: set[str]) -> dict[str, str]:
        return best_copies(project.store, {location: self._prints[location, PICTURE] for location in locations})

    def _key(self, location: str) -> str:
        return self._prints[location, PICTURE].content

    def _photos_as_products(self, project: Project) -> dict[str, set[str]]:
        """For each photo that also serves as a product, itself or as a copy, the keys of those products."""
        photos, products = {*self._best_photo.values()}, {*self._best_product.values()}
        if not products:
            return {}
        best, keys = self._best(project, photos | products), defaultdict(set)
        for product in products:
            keys[best[product]].add(self._key(product))
        return {photo: keys[best[photo]] for photo in photos if best[photo] in keys}

    def _listed_photo(self, entries: list[Entry], itself: set[str]) -> ListedPhoto:
        products = {self._key(self._best_product[entry.product]) for entry in entries if entry.product}
        groups = {entry.group for entry in entries if entry.group}
        copies = [(self._prints[entry.photo, PICTURE], entry.split) for entry in entries]
        return ListedPhoto(copies, products | groups | itself)

    def _labels(self, entries: list[Entry]) -> list[dict[str, Any]]:
        """One label map, and every mask."""
        files: dict[str | None, dict[str, Any]] = {}
        for entry in entries:
            if entry.labels:
                key = self._prints[entry.labels, entry.scheme or MASK].content
                category = None if entry.scheme else self._vocabulary.choices(entry.category)[0]
                file = {"key": key, "path": entry.labels, "scheme": entry.scheme, "category": category}
                files.setdefault(category and f"{category}/{key}", file)
        return [files[name] for name in sorted(files, key=lambda name: name or "")]

    def photos(self) -> Iterator[dict[str, Any]]:
        sources = {entry.photo: listing.path for listing in reversed(self._listings) for entry in listing.entries}
        for photo, entries in self._entries.items():
            yield {
                "key": self._key(photo),
                "source": location_of(sources[photo]),
                "path": photo,
                "split": self._splits[self._key(photo)],
                "caption": next((entry.caption for entry in entries if entry.caption), None),
                "labels": self._labels(entries),
            }

    def pairs(self) -> list[dict[str, Any]]:
        rows: dict[str, dict[str, Any]] = {}
        for photo, entries in self._entries.items():
            for entry in entries:
                if entry.product and (choices := self._vocabulary.choices(entry.category)):
                    path = self._best_product[entry.product]
                    keys = {"photo": self._key(photo), "product": self._key(path)}
                    key, split = key_of(keys), self._splits[keys["photo"]]
                    row = {"key": key, **keys, "path": path, "split": split, "choices": choices}
                    # Of two listings of one pair, the more exact category stands.
                    rows[key] = min(rows.get(key, row), row, key=lambda each: len(each["choices"]))
        return list(rows.values())

    def copies(self) -> list[dict[str, str]]:
        best = self._best_product | self._best_photo
        return [{"key": path, "value": best[path]} for path in best if best[path] != path]

    def files(self) -> Iterator[dict[str, Any]]:
        """Each file of each source has exactly one outcome."""
        used_labels = {file["path"] for entries in self._entries.values() for file in self._labels(entries)}
        for listing in self._listings:
            outcomes: dict[str, tuple[str, str, str | None]]
            outcomes = dict.fromkeys(listing.files, ("other", tables.NOT_APPLICABLE, None))
            outcomes |= dict.fromkeys(self._forgotten & listing.files, ("other", tables.NOT_APPLICABLE, "forgotten"))
            outcomes |= dict.fromkeys(listing.outputs, ("other", tables.NOT_APPLICABLE, "BootComp wrote it"))
            for rejection in reversed(listing.rejections):
                outcomes[rejection.location] = rejection.role, tables.REJECTED, rejection.reason
            for entry in listing.entries:
                if entry.labels:
                    copied = ("labels", tables.DUPLICATE, "another copy of its photo has labels too")
                    outcomes[entry.labels] = ("labels", tables.USED, None) if entry.labels in used_labels else copied
                if entry.product and self._vocabulary.choices(entry.category):
                    outcomes[entry.product] = "product", *_use_of(entry.product, self._best_product)
            for entry in listing.entries:
                outcomes[entry.photo] = "photo", *_use_of(entry.photo, self._best_photo)
            source = location_of(listing.path)
            for path, (role, outcome, reason) in outcomes.items():
                facts = {"found": path in listing.files, "role": role, "outcome": outcome, "reason": reason}
                yield {"key": key_of(source, path), "source": source, "path": path, **facts}


def _use_of(location: str, best: Mapping[str, str]) -> tuple[str, str | None]:
    return (tables.USED, None) if best[location] == location else (tables.DUPLICATE, f"a copy of {best[location]}")
