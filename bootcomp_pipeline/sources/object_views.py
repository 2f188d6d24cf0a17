"""Masked views of objects, as in MVImgNet (BootComp, Appendix C): `CATEGORY/OBJECT/images` beside `masks`.

Each view is paired with another view of its object, which stands where a product photo would.
"""

import os
from collections.abc import Iterator
from random import Random

from bootcomp_pipeline.sources.annotations import names_file
from bootcomp_pipeline.sources.folders import Folder, stem_of
from bootcomp_pipeline.sources.listing import Entry, Item, Rejection, split_named

NAME = "masked views of objects"


def recognises(folder: Folder) -> bool:
    has_both = bool(folder.folder("images") and folder.folder("masks"))
    return has_both and not (split_named(folder.path.name) or names_file(folder))


def read(folder: Folder) -> Iterator[Item]:
    photos, masks = folder.folder("images"), folder.folder("masks")
    assert photos and masks
    views = {}
    for name in photos.pictures:
        if mask := masks.by_stem.get(stem_of(name).lower()) or masks.by_stem.get(name.lower()):  # or 001.jpg.png
            views[photos.location(name)] = mask
        else:
            yield Rejection(photos.location(name), "photo", "no picture in masks/ has its name")
    # A shuffled ring, since neighbouring frames of a video differ too little to teach a new view.
    category, name = folder.parent.path.name, folder.path.name
    ring = Random(os.fsencode(name)).sample([*views], len(views))
    for photo, other in zip(ring, [*ring[1:], *ring[:1]], strict=True):
        yield Entry(photo, other if other != photo else None, category, views[photo], group=f"{category}/{name}")
