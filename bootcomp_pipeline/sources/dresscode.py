"""DressCode: in each category's folder, `images/ID_0` wears `images/ID_1`, and `label_maps/ID_4` has ATR labels."""

from collections.abc import Iterator

from bootcomp_pipeline.sources.folders import Folder, stem_of
from bootcomp_pipeline.sources.listing import TEST, TRAIN, Entry, Item, Rejection
from bootcomp_pipeline.sources.pair_lists import rows_of
from bootcomp_pipeline.sources.schemes import ATR

NAME = "DressCode"

_CATEGORIES = ("upper_body", "lower_body", "dresses")  # in the order of the top-level lists' third column
_LISTS = {TRAIN: "train_pairs.txt", TEST: "test_pairs_paired.txt"}  # the unpaired list is not data


def recognises(folder: Folder) -> bool:
    images = folder.folder("images")
    if folder.path.name.lower() not in _CATEGORIES or not images:
        return False
    listed = any(place.file(name) for place in (folder, folder.parent) for name in _LISTS.values())
    return (listed or bool(folder.folder("label_maps"))) and any(stem.endswith("_0") for stem in images.by_stem)


def read(folder: Folder) -> Iterator[Item]:
    images, maps, category = folder.folder("images"), folder.folder("label_maps"), folder.path.name.lower()
    assert images
    splits: dict[str, str] = {}
    for split, name in _LISTS.items():
        overall = [row for row in rows_of(folder.parent.file(name)) if row[2:] == [str(_CATEGORIES.index(category))]]
        splits |= {stem_of(row[0]).lower().removesuffix("_0"): split for row in overall + rows_of(folder.file(name))}
    for item in sorted({stem[:-2] for stem in images.by_stem if stem.endswith(("_0", "_1"))} | splits.keys()):
        photo, product = images.by_stem.get(f"{item}_0"), images.by_stem.get(f"{item}_1")
        if not photo:
            yield Rejection(images.location(f"{item}_0.jpg"), "photo", "it is missing")
            if product:
                yield Rejection(product, "product", f"its photo, {item}_0, is missing")
            continue
        if not product:
            yield Rejection(images.location(f"{item}_1.jpg"), "product", f"it is missing, so {item}_0 has no product")
        labels = maps.by_stem.get(f"{item}_4") if maps else None
        yield Entry(photo, product, category, labels, ATR, split=splits.get(item))
