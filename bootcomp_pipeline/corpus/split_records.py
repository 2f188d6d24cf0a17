"""Remembers splits, so that a test photo stays one when files go missing or other copies arrive."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from bootcomp_pipeline.corpus.fingerprints import Fingerprint
from bootcomp_pipeline.corpus.splits import SplitConstraints, assign_splits
from bootcomp_pipeline.corpus.tombstones import alike
from bootcomp_pipeline.store.store import frame
from bootcomp_pipeline.store.tables import SPLITS, TEST, TRAIN


@dataclass(frozen=True)
class ListedPhoto:
    """One photo, as the sources have it now."""

    copies: Sequence[tuple[Fingerprint, str | None]]  # each listing of it, with the split that it states
    shows: set[str]


def _stated_splits(photo: ListedPhoto) -> dict[str, set[str | None]]:
    said = defaultdict(set)
    for copy, split in photo.copies:
        said[copy.content].add(split)
    return said


def _constraints(photo: ListedPhoto, records: Mapping[str, Mapping[str, Any]]) -> SplitConstraints:
    said = _stated_splits(photo)
    known = [records[content] for content in said if content in records]
    # Only a change of mind frees a test photo: not a new copy among the training photos, nor an old one that is left.
    is_freed = any(each["is_test"] and not each["said_train"] and said[each["key"]] == {TRAIN} for each in known)
    return SplitConstraints(
        splits={split for _, split in photo.copies if split},
        shows=photo.shows,
        was_test=any(each["is_test"] for each in known) and not is_freed,
        lot=min((each["lot"] for each in known if each["lot"] is not None), default=None),
    )


def split_photos(
    photos: Mapping[str, ListedPhoto], recorded: pl.DataFrame, products: Mapping[str, str], test_share: float
) -> tuple[dict[str, str], pl.DataFrame]:
    """Each photo's split, and the records to keep. `products` gives the best copy of each copy of a product."""
    records = {row["key"]: row for row in recorded.iter_rows(named=True)}
    constraints = {key: _constraints(each, records) for key, each in photos.items()}
    present = {copy.content for each in photos.values() for copy, _ in each.copies}
    gone = {key: row for key, row in records.items() if key not in present}
    gone_tests = [row for row in gone.values() if row["is_test"]]

    # With the test photo gone there is no detail to compare, so any new photo that looks like it is a copy.
    new = {
        key: each.copies[0][0].signature
        for key, each in photos.items()
        if not any(copy.content in records for copy, _ in each.copies)
    }
    for key in set().union(*alike(new, [row["signature"] for row in gone_tests])):
        constraints[key] = replace(constraints[key], was_test=True)
    for row in gone_tests:  # their products stay out of training too
        shows = {products.get(each, each) for each in row["shows"]}
        constraints[row["key"]] = SplitConstraints(shows=shows, was_test=True)

    assignments, rows = assign_splits(constraints, test_share), [*gone.values()]
    for key, each in photos.items():
        is_test, signatures = assignments[key].split == TEST, {copy.content: copy.signature for copy, _ in each.copies}
        rows += [
            {
                "key": content,
                "is_test": is_test,
                "said_train": TRAIN in said or (TEST not in said and records.get(content, {}).get("said_train", False)),
                "lot": assignments[key].lot,
                "shows": sorted(each.shows) if is_test else [],
                "signature": signatures[content] if is_test else b"",
            }
            for content, said in _stated_splits(each).items()
        ]
    return {key: assignments[key].split for key in photos}, frame(SPLITS, rows)
