"""Recognises forgotten photos, and new copies of them, so that they do not come back."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from bootcomp_pipeline.corpus.duplicates import SIGNATURE_LEVELS, as_rows
from bootcomp_pipeline.corpus.fingerprints import Fingerprint
from bootcomp_pipeline.store.store import Store
from bootcomp_pipeline.store.tables import FORGOTTEN


def alike(signatures: Mapping[str, bytes], probes: Sequence[bytes]) -> list[set[str]]:
    """For each probe, the names of the signatures near it.

    With the photo gone there is no detail to compare, so a near colourway counts too. It shows the same person.
    """
    found = [set[str]() for _ in probes]
    if probes and signatures:
        near = KDTree(as_rows(probes)).query_ball_point(as_rows([*signatures.values()]), SIGNATURE_LEVELS, p=np.inf)
        for name, places in zip(signatures, near, strict=True):
            for place in places:
                found[place].add(name)
    return found


def forgotten_among(store: Store, photos: Mapping[str, Fingerprint]) -> set[str]:
    """The locations of those that must be left out."""
    tombstones, signatures = store.read(FORGOTTEN), {location: each.signature for location, each in photos.items()}
    near = zip(alike(signatures, tombstones["signature"].to_list()), tombstones["spared"].to_list(), strict=True)
    return {location for locations, spared in near for location in locations if photos[location].content not in spared}
