"""Finds two folders, side by side, whose pictures have the same names. One may hold people, and one their products."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence

from bootcomp_pipeline.sources.folders import Folder, folded, stem_of
from bootcomp_pipeline.sources.listing import Twins, split_named


def _by_name(folder: Folder, photos: Container[str]) -> dict[str, str]:
    """The locations of its photos at any depth, by their paths inside it."""
    located = (each.location(name) for each in folder.walk() for name in each.pictures)
    start = len(folder.location(""))
    return {folded(stem_of(location[start:])): location for location in located if location in photos}


def twins_in(folders: Sequence[Folder], photos: Container[str]) -> Iterator[Twins]:
    """Names that three folders share are a camera's numbering, and say nothing."""
    for parent in folders:
        inner = [each for each in parent.folders if not split_named(each.path.name)]
        sides, holders = [_by_name(each, photos) for each in inner] if inner[1:] else [], defaultdict(list)
        for place, side in enumerate(sides):
            for name in side:
                holders[name].append(place)
        for places, shared in Counter((*each,) for each in holders.values() if len(each) == 2).items():
            first, second = (sides[place] for place in places)
            if 2 * shared > max(len(first), len(second)) or shared >= max(10, 0.9 * min(len(first), len(second))):
                yield Twins(first, second)
