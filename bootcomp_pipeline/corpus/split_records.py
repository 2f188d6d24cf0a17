"""Remembers splits, so that a test photo stays one when files go missing or other copies arrive."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from bootcomp_pipeline.corpus.fingerprints import Fingerprint
from bootcomp_pipeline.corpus.splits import Ties, assign_splits
from bootcomp_pipeline.corpus.tombstones import alike
from bootcomp_pipeline.store.store import frame
from bootcomp_pipeline.store.tables import SPLITS, TEST, TRAIN


@dataclass(frozen=True)
class Sighting:
    """One photo, as the sources have it now."""

    copies: Sequence[tuple[Fingerprint, str | None]]  # each listing of it, with the split that it states
    shows: set[str]


def _statements(sighting: Sighting) -> dict[str, set[str | None]]:
    said = defaultdict(set)
    for copy, split in sighting.copies:
        said[copy.content].add(split)
    return said


def _ties(sighting: Sighting, records: Mapping[str, Mapping[str, Any]]) -> Ties:
    said = _statements(sighting)
    known = [records[content] for content in said if content in records]
    # Only a change of mind frees a test photo: not a new copy among the training photos, nor an old one that is left.
    is_freed = any(each["is_test"] and not each["said_train"] and said[each["key"]] == {TRAIN} for each in known)
    return Ties(
        splits={split for _, split in sighting.copies if split},
        shows=sighting.shows,
        was_test=any(each["is_test"] for each in known) and not is_freed,
        lot=min((each["lot"] for each in known if each["lot"] is not None), default=None),
    )


def place(
    photos: Mapping[str, Sighting], recorded: pl.DataFrame, products: Mapping[str, str], test_share: float
) -> tuple[dict[str, str], pl.DataFrame]:
    """Each photo's split, and the records to keep. `products` gives the best copy of each copy of a product."""
    records = {row["key"]: row for row in recorded.iter_rows(named=True)}
    ties = {key: _ties(each, records) for key, each in photos.items()}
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
        ties[key] = replace(ties[key], was_test=True)
    for row in gone_tests:  # their products stay out of training too
        ties[row["key"]] = Ties(shows={products.get(each, each) for each in row["shows"]}, was_test=True)

    placings, rows = assign_splits(ties, test_share), [*gone.values()]
    for key, each in photos.items():
        is_test, signatures = placings[key].split == TEST, {copy.content: copy.signature for copy, _ in each.copies}
        rows += [
            {
                "key": content,
                "is_test": is_test,
                "said_train": TRAIN in said or (TEST not in said and records.get(content, {}).get("said_train", False)),
                "lot": placings[key].lot,
                "shows": sorted(each.shows) if is_test else [],
                "signature": signatures[content] if is_test else b"",
            }
            for content, said in _statements(each).items()
        ]
    return {key: placings[key].split for key in photos}, frame(SPLITS, rows)
