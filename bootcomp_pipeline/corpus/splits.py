"""Gives every photo a split, such that nothing seen in a test photo is trained on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from bootcomp_models.keys import seed_of
from bootcomp_pipeline.store.tables import HELD_OUT, TEST, TRAIN

_SEEDS = 16**15
_NO_DRAW = 1.0  # a lot that no test share reaches


@dataclass
class SplitConstraints:
    """What the sources say about one photo, over all its copies, and what is remembered of it."""

    splits: set[str] = field(default_factory=set)
    shows: set[str] = field(default_factory=set)  # its products' keys, and its source's item ids
    was_test: bool = False
    lot: float | None = None


class Assignment(NamedTuple):
    split: str
    lot: float


def assign_splits(photos: Mapping[str, SplitConstraints], test_share: float) -> dict[str, Assignment]:
    """A test photo stays one. Otherwise a source's own split stands, but a photo of a test product is held out.

    Other photos follow their family: all the photos linked through shared products. A family that no source has
    placed draws a lot from its own hash, once, so adding or losing other photos does not move it.
    """
    links = DisjointSet(photos)
    first_wearer: dict[str, str] = {}
    for photo, each in photos.items():
        for product in each.shows:
            links.merge(photo, first_wearer.setdefault(product, photo))
    families = defaultdict(list)
    for photo in photos:
        families[links[photo]].append(photo)

    splits, lots, draws = {}, {}, {}
    for name, family in families.items():
        members = [photos[photo] for photo in family]
        stated, lot = set().union(*(each.splits for each in members)), _NO_DRAW
        is_test = TEST in stated
        # One pair of shoes in every shot can link a whole catalogue, which must not all become the test set.
        if not stated and len(family) <= max(20, len(photos) // 4):
            fresh = seed_of("split", min(set().union(*(each.shows for each in members)) or family)) / _SEEDS
            lot = min((each.lot for each in members if each.lot is not None), default=fresh)
            was_test = any(each.was_test for each in members)
            is_test = was_test or lot < test_share
            if not was_test and lot != _NO_DRAW:
                draws[name] = lot
        for photo, each in zip(family, members, strict=True):
            splits[photo] = TEST if TEST in each.splits or each.was_test or (is_test and not each.splits) else TRAIN
            lots[photo] = lot

    # A small corpus still needs something on each side.
    for needed, pick in (TEST, min), (TRAIN, max):
        if draws and len(families) > 1 and needed not in splits.values():
            splits |= dict.fromkeys(chosen := families[pick(draws, key=draws.__getitem__)], needed)
            lots |= dict.fromkeys(chosen, _NO_DRAW)

    tested = set().union(*(photos[photo].shows for photo in photos if splits[photo] == TEST))
    splits |= {photo: HELD_OUT for photo in photos if splits[photo] == TRAIN and tested & photos[photo].shows}
    return {photo: Assignment(split, lots[photo]) for photo, split in splits.items()}
