"""Gives every photo a split, such that nothing seen in a test photo is trained on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from scipy.cluster.hierarchy import DisjointSet

from bootcomp_models.keys import seed_of
from bootcomp_pipeline.store.tables import HELD_OUT, TEST, TRAIN

_SEEDS = 16**15


@dataclass
class Ties:
    """What the sources say about one photo, over all its copies."""

    splits: set[str] = field(default_factory=set)
    shows: set[str] = field(default_factory=set)  # its products' keys, and its source's item ids


def assign_splits(photos: Mapping[str, Ties], test_share: float) -> dict[str, str]:
    """A source's own split stands, except that a training photo which shows a test product is held out.

    Other photos follow their family: all the photos linked through shared products. A family that no source has
    placed is placed by a hash of its own, so adding other photos does not move it.
    """
    links = DisjointSet(photos)
    first_wearer: dict[str, str] = {}
    for photo, ties in photos.items():
        for product in ties.shows:
            links.merge(photo, first_wearer.setdefault(product, photo))
    families = defaultdict(list)
    for photo in photos:
        families[links[photo]].append(photo)

    splits, draws = {}, {}
    for name, family in families.items():
        stated = set().union(*(photos[photo].splits for photo in family))
        # One pair of shoes in every shot can link a whole catalogue, which must not all become the test set.
        if not stated and len(family) <= max(20, len(photos) // 4):
            draws[name] = (
                seed_of("split", min(set().union(*(photos[photo].shows for photo in family)) or family)) / _SEEDS
            )
        is_test = TEST in stated or draws.get(name, 1) < test_share
        for photo in family:
            own = photos[photo].splits
            splits[photo] = TEST if TEST in own or (is_test and not own) else TRAIN
    # A small corpus still needs something on each side.
    for needed, pick in (TEST, min), (TRAIN, max):
        if draws and len(families) > 1 and needed not in splits.values():
            splits |= dict.fromkeys(families[pick(draws, key=draws.__getitem__)], needed)

    tested = set().union(*(photos[photo].shows for photo in photos if splits[photo] == TEST))
    return {
        photo: HELD_OUT if split == TRAIN and not tested.isdisjoint(photos[photo].shows) else split
        for photo, split in splits.items()
    }
