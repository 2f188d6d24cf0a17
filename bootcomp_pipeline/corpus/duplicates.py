"""Finds copies of one picture, even re-saved or resized, while keeping colourways and reprints apart.

A k-d tree over tiny thumbnails proposes a few candidates for each picture. Each is then compared in detail, where a
difference in any one small region, such as the shoes or a logo, makes it another picture.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageFilter
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.files.label_maps import proportioned_alike
from bootcomp_models.keys import key_of
from bootcomp_pipeline.cores import usable_cores
from bootcomp_pipeline.corpus.fingerprints import Fingerprint, small_copy
from bootcomp_pipeline.project.locations import read_bytes
from bootcomp_pipeline.store.store import Store, frame
from bootcomp_pipeline.store.tables import COMPARISONS

_VERSION = 1
SIGNATURE_LEVELS = 6  # the most that any value of two copies' signatures differs by
_CANDIDATES = 16  # for each picture, so that a thousand mock-ups of one photo cost no more than a thousand others
_DETAIL = 64  # the longer side of the pictures that are compared in detail
_DETAIL_LEVELS = 14


def _quality(picture: Fingerprint) -> tuple[int, int, str]:
    return picture.width * picture.height, picture.length, picture.content


def as_rows(signatures: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(signatures), np.uint8).reshape(len(signatures), -1)


def candidates(pictures: list[Fingerprint]) -> list[tuple[int, int]]:
    """Pairs of indices, the lower first."""
    signatures = as_rows([each.signature for each in pictures])
    tree, pairs = KDTree(signatures), set()
    for start in range(0, len(pictures), 4096):
        rows = tree.indices[start : start + 4096]  # in the tree's order, so that a query finds its leaves in the cache
        _, near = tree.query(
            signatures[rows],
            _CANDIDATES + 1,
            p=np.inf,
            distance_upper_bound=SIGNATURE_LEVELS + 0.5,
            workers=usable_cores(),
        )
        for row, column in zip(*np.nonzero(near < len(pictures)), strict=True):
            first, second = sorted((int(rows[row]), int(near[row, column])))
            a, b = pictures[first], pictures[second]
            if first != second and proportioned_alike((a.width, a.height), (b.width, b.height)):
                pairs.add((first, second))
    return sorted(pairs)


def _detail(location: str) -> Image.Image:
    image = small_copy(read_bytes(location), 2 * _DETAIL)[0]
    return image.resize((_DETAIL * 3 // 4, _DETAIL), Image.Resampling.BICUBIC).filter(ImageFilter.BoxBlur(1))


def best_copies(store: Store, pictures: Mapping[str, Fingerprint]) -> dict[str, str]:
    """For each location, that of its best copy: most pixels, then most bytes. The order of arrival plays no part."""
    locations: dict[str, str] = {}
    for location in sorted(pictures):
        locations.setdefault(pictures[location].content, location)
    ranked = sorted((pictures[location] for location in locations.values()), key=_quality, reverse=True)
    known = dict(store.read(COMPARISONS).iter_rows())
    detail = lru_cache(maxsize=8192)(lambda content: np.asarray(_detail(locations[content])))
    copies, verdicts = DisjointSet(range(len(ranked))), []
    for first, second in candidates(ranked) if ranked else []:
        if copies.connected(first, second):
            continue
        a, b = ranked[first].content, ranked[second].content
        if (same := known.get(key := key_of(_VERSION, a, b))) is None:
            try:
                same = bool(np.abs(detail(a).astype(np.int16) - detail(b)).max() <= _DETAIL_LEVELS)
            except UnreadableImage:
                continue  # it changed a moment ago, which the next reading will see
            verdicts.append({"key": key, "same": same})
        if same:
            copies.merge(first, second)
    store.write(COMPARISONS, frame(COMPARISONS, verdicts))
    first_of: dict[int, str] = {}
    best = {each.content: first_of.setdefault(copies[rank], each.content) for rank, each in enumerate(ranked)}
    return {location: locations[best[each.content]] for location, each in pictures.items()}
