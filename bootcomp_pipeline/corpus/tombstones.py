"""Recognises forgotten photos, and new copies of them, so that they do not come back."""

import numpy as np

from bootcomp_pipeline.corpus.duplicates import SIGNATURE_LEVELS
from bootcomp_pipeline.corpus.fingerprints import Fingerprint
from bootcomp_pipeline.store.store import Store
from bootcomp_pipeline.store.tables import FORGOTTEN


def alike(signatures: list[bytes], signature: bytes) -> np.ndarray:
    """With the photo gone there is no detail to compare, so a near colourway counts too. It shows the same person."""
    rows = np.frombuffer(b"".join(signatures), np.uint8).reshape(len(signatures), len(signature)).astype(np.int16)
    return np.abs(rows - np.frombuffer(signature, np.uint8)).max(axis=1) <= SIGNATURE_LEVELS


def forgotten_among(store: Store, photos: dict[str, Fingerprint]) -> set[str]:
    """The locations of those that must be left out."""
    locations, found = list(photos), set()
    signatures = [photos[location].signature for location in locations]
    for tombstone in store.read(FORGOTTEN).iter_rows(named=True):
        near = (locations[index] for index in np.flatnonzero(alike(signatures, tombstone["signature"])))
        found |= {location for location in near if photos[location].content not in tombstone["spared"]}
    return found
