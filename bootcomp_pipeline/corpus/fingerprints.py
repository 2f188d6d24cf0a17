"""Reads each new or changed file once: its hash, its size, a tiny thumbnail, and whether it can be used at all."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import NamedTuple

from PIL import Image
from tqdm import tqdm

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.files.label_maps import load_label_map, load_mask, orientation_of
from bootcomp_models.images import as_srgb, opened
from bootcomp_models.keys import bytes_key
from bootcomp_pipeline.cores import usable_cores
from bootcomp_pipeline.project.locations import read_bytes, stamp_of
from bootcomp_pipeline.sources.schemes import names_in
from bootcomp_pipeline.store.store import Store, frame
from bootcomp_pipeline.store.tables import FINGERPRINTS

PICTURE, MASK = "picture", "mask"  # what a file is read as; a label map is read as its scheme
SIGNATURE_SIZE = (4, 6)

_VERSION = 1
_COMMIT_EVERY = 5000
_CHUNK = 32
_MOST_THREADS = 16  # each may hold one fully decoded picture


class Fingerprint(NamedTuple):
    content: str
    length: int
    width: int
    height: int
    orientation: int
    signature: bytes


Reading = tuple[str, str]
"""A location, and what it is read as."""


def small_copy(data: bytes, side: int) -> tuple[Image.Image, tuple[int, int], int]:
    """The picture with at least `side` pixels each way if it has them, its true upright size, and its orientation.

    A JPEG is decoded at down to an eighth of its size, which skips most of the work but still reads every byte.
    """
    with opened(data) as image:
        orientation = orientation_of(image)
        size = (image.height, image.width) if orientation >= 5 else image.size
        image.draft(None, (side, side))
        small = as_srgb(image)
    # TIFF is turned upright as it is opened, so its header needs no swap.
    return small, size if (size[0] > size[1]) == (small.width > small.height) else (size[1], size[0]), orientation


def load_labels(data: bytes, read_as: str) -> Image.Image:
    return load_mask(data) if read_as == MASK else load_label_map(data, len(names_in(read_as)))


def examine(location: str, read_as: str) -> Fingerprint | str:
    try:
        data = read_bytes(location)
        if not data:
            return "the file is empty"
        if read_as != PICTURE:
            return Fingerprint(bytes_key(data), len(data), *load_labels(data, read_as).size, 1, b"")
        small, size, orientation = small_copy(data, 64)
    except UnreadableImage as error:
        return str(error)
    signature = small.resize(SIGNATURE_SIZE, Image.Resampling.BILINEAR).tobytes()
    return Fingerprint(bytes_key(data), len(data), *size, orientation, signature)


def _examine_all(readings: list[Reading]) -> Iterator[Fingerprint | str]:
    """Decoding and hashing release the interpreter lock, so threads use every core."""
    pool = ThreadPoolExecutor(min(_MOST_THREADS, usable_cores()))
    try:
        for results in pool.map(lambda chunk: [examine(*reading) for reading in chunk], batched(readings, _CHUNK)):
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)


def stamped_key(reading: Reading) -> str:
    try:
        stamp = stamp_of(reading[0])
    except UnreadableImage as error:
        stamp = str(error)
    return bytes_key(f"{_VERSION}/{reading}/{stamp}".encode())


def read_new_files(store: Store, keys: Mapping[Reading, str]) -> dict[Reading, str]:
    """Stores their fingerprints, and returns why the others cannot be used. Those are tried again next time."""
    known = {*store.read(FINGERPRINTS, ["key"])["key"]}
    new = [reading for reading, key in keys.items() if key not in known]
    results = tqdm(_examine_all(new), "reading files", len(new), unit="file", delay=1)
    problems: dict[Reading, str] = {}
    for batch in batched(zip(results, new, strict=True), _COMMIT_EVERY):
        problems |= {reading: each for each, reading in batch if isinstance(each, str)}
        rows = ({"key": keys[reading], **each._asdict()} for each, reading in batch if isinstance(each, Fingerprint))
        store.write(FINGERPRINTS, frame(FINGERPRINTS, rows))
    return problems


def stored_fingerprints(store: Store, keys: Mapping[Reading, str]) -> dict[Reading, Fingerprint]:
    readings = {key: reading for reading, key in keys.items()}
    rows = store.read(FINGERPRINTS, ["key", *Fingerprint._fields]).iter_rows()
    return {readings[key]: Fingerprint(*rest) for key, *rest in rows if key in readings}
