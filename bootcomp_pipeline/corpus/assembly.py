"""Puts the sources' listings together as one corpus, with its copies, splits and the outcome of every file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of
from bootcomp_pipeline.corpus.duplicates import best_copies
from bootcomp_pipeline.corpus.fingerprints import (
    MASK,
    PICTURE,
    Fingerprint,
    Reading,
    stored_fingerprints,
)
from bootcomp_pipeline.corpus.scanning import Scan
from bootcomp_pipeline.corpus.screening import Readings, screen
from bootcomp_pipeline.corpus.shots import sorted_listing
from bootcomp_pipeline.corpus.split_records import ListedPhoto, split_photos
from bootcomp_pipeline.corpus.tombstones import forgotten_among
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.sources.listing import Details, Entry, Listing, Rejection
from bootcomp_pipeline.sources.reading import PLAIN
from bootcomp_pipeline.store import tables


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


class Corpus:
    def __init__(
        self, project: Project, found: Scan, problems: Mapping[Reading, str], shots: Mapping[str, str]
    ) -> None:
        readings: Readings = {**stored_fingerprints(project.store, found.keys), **problems}
        self._vocabulary = Vocabulary(project.settings.categories)
        self._prints: Mapping[Reading, Fingerprint] = {k: v for k, v in readings.items() if isinstance(v, Fingerprint)}
        listings = [sorted_listing(listing, shots, readings, self._vocabulary) for listing in found.listings]
        _refuse_products_as_people(project, listings)
        self._listings = [self._screened(listing, readings) for listing in listings]
        self._unusable = [
            (after, after.rejections[len(before.rejections) :])
            for before, after in zip(found.listings, self._listings, strict=True)
            if not (after.entries or after.pictures)
        ]
        pictures = {location: each for (location, read_as), each in self._prints.items() if read_as == PICTURE}
        self._forgotten = forgotten_among(project.store, pictures)
        for listing in self._listings:
            listing.entries = [
                entry.without_product() if entry.product in self._forgotten else entry
                for entry in listing.entries
                if entry.photo not in self._forgotten
            ]
            listing.pictures = [each for each in listing.pictures if each.location not in self._forgotten]

        entries = [entry for listing in self._listings for entry in listing.entries]
        self._best_photo = self._best(project, {entry.photo for entry in entries})
        self._alone = [each for listing in self._listings for each in listing.pictures]
        alone = {each.location for each in self._alone}
        self._best_product = self._best(project, {entry.product for entry in entries if entry.product} | alone)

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
        if any(each.only == "parser" for each in self._listings):
            others = (entry.photo for each in self._listings if each.only != "parser" for entry in each.entries)
            unshared = self._entries.keys() - {self._best_photo[photo] for photo in others}
            self._splits |= dict.fromkeys(map(self._key, unshared), tables.FOR_PARSER)

    def require_something_of_each_source(self) -> None:
        for listing, rejections in self._unusable:
            first = next((each for each in rejections if each.role == "photo"), next(iter(rejections), None))
            cure = "None shows a person or a whole product."
            if first:
                cure = f"Start by fixing {listing.links.get(first.location, first.location)}: {first.reason}."
            raise BootCompError(f"The source {listing.path} has no usable photos, so nothing was changed.\n{cure}")

    def _screened(self, listing: Listing, readings: Readings) -> Listing:
        screened = replace(listing, entries=[], rejections=list(listing.rejections))
        for item in (item for entry in listing.entries for item in screen(entry, readings, self._vocabulary)):
            if isinstance(item, Rejection):
                screened.rejections.append(item)
            else:
                screened.entries.append(item)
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

    def products(self) -> list[dict[str, Any]]:
        """Those that are in no pair."""
        paired = {self._best_product[e.product] for entries in self._entries.values() for e in entries if e.product}
        choices = {
            path: self._vocabulary.choices(self._vocabulary.clearest(each.words))
            for each in reversed(self._alone)
            if (path := self._best_product[each.location]) not in paired
        }
        return [{"key": self._key(path), "path": path, "choices": choices[path]} for path in sorted(choices)]

    def details(self) -> list[dict[str, Any]]:
        rows: dict[str, dict[str, Any]] = {}

        def add(photo: str | None, product: str | None, word: str | None, details: Details | None) -> None:
            if details:
                choices = self._vocabulary.choices(word)
                keys = {
                    "photo": photo and self._key(self._best_photo[photo]),
                    "product": product and self._key(self._best_product[product]),
                    "category": choices[0] if len(choices) == 1 else None,
                }
                row = rows.setdefault(key := key_of(keys), {"key": key, **keys, "skus": {}, "columns": details.columns})
                row["skus"] |= dict.fromkeys(details.skus)

        for each in self._alone:
            add(None, each.location, self._vocabulary.clearest(each.words), each.details)
        for entry in (entry for listing in self._listings for entry in listing.entries):
            add(entry.photo, entry.product, entry.category, entry.details)
        return [{**row, "skus": [*row["skus"]]} for row in rows.values()]

    def copies(self) -> list[dict[str, str]]:
        best = self._best_product | self._best_photo
        return [{"key": path, "value": best[path]} for path in best if best[path] != path]

    def files(self) -> Iterator[dict[str, Any]]:
        """Each file of each source has exactly one outcome."""
        used_labels = {file["path"] for entries in self._entries.values() for file in self._labels(entries)}
        for listing in self._listings:
            outcomes: dict[str, tuple[str, str, str | None]]
            outcomes = dict.fromkeys(listing.files, ("other", tables.NOT_APPLICABLE, None))
            outcomes |= {path: ("other", tables.NOT_APPLICABLE, why) for path, why in listing.unused.items()}
            outcomes |= dict.fromkeys(self._forgotten & listing.files, ("other", tables.NOT_APPLICABLE, "forgotten"))
            for rejection in reversed(listing.rejections):
                outcomes[rejection.location] = rejection.role, tables.REJECTED, rejection.reason
            for each in listing.pictures:
                outcomes[each.location] = "product", *_use_of(each.location, self._best_product)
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
                yield {"key": key_of(source, path), "source": source, "path": listing.links.get(path, path), **facts}


def _use_of(location: str, best: Mapping[str, str]) -> tuple[str, str | None]:
    return (tables.USED, None) if best[location] == location else (tables.DUPLICATE, f"a copy of {best[location]}")
