"""VITON-HD: `{train,test}/image`, `cloth` and `image-parse-v3`, with one name for a photo and its partners.

In the original VITON and in CP-VTON, `image/N_0` wears `cloth/N_1`. The pair lists are shuffled, so only their first
column is read, to notice photos that have gone missing.
"""

import re
from collections.abc import Iterator

from bootcomp_models.text.categories import UPPER
from bootcomp_pipeline.sources.folders import Folder, stem_of
from bootcomp_pipeline.sources.listing import Entry, Item, Rejection, split_named
from bootcomp_pipeline.sources.pair_lists import rows_of
from bootcomp_pipeline.sources.schemes import VITON_HD

NAME = "VITON-HD"


def recognises(folder: Folder) -> bool:
    return bool(folder.folder("image") and folder.folder("cloth"))


def read(folder: Folder) -> Iterator[Item]:
    photos, products = folder.folder("image"), folder.folder("cloth")
    assert photos and products
    maps = folder.folder("image-parse-v3", "image-parse")
    worn = {stem: stem if stem in products.by_stem else re.sub(r"_0$", "_1", stem) for stem in photos.by_stem}
    for name in photos.pictures:
        stem = stem_of(name).lower()
        if worn[stem] not in products.by_stem:
            yield Rejection(products.location(name), "product", f"it is missing, so {name} has no product")
        yield Entry(
            photo=photos.location(name),
            product=products.by_stem.get(worn[stem]),
            category=UPPER,
            labels=maps.by_stem.get(stem) if maps else None,
            scheme=VITON_HD,
            split=split_named(folder.path.name),
        )
    for stem in products.by_stem.keys() - {*worn.values()}:
        yield Rejection(products.by_stem[stem], "product", "no photo in image/ has its name")
    for name, *_ in rows_of(folder.parent.file(f"{folder.path.name}_pairs.txt")):
        if stem_of(name).lower() not in photos.by_stem:
            yield Rejection(photos.location(name), "photo", "the pair list names it, but it is missing")
