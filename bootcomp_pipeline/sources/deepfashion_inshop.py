"""DeepFashion In-shop: people only, listed with their item and split in `Eval/list_eval_partition.txt`."""

from collections.abc import Iterator
from pathlib import Path

from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.sources.folders import Folder, stem_of
from bootcomp_pipeline.sources.listing import Entry, Item, Rejection, split_named
from bootcomp_pipeline.sources.pair_lists import rows_of

NAME = "DeepFashion In-shop"


def _partition(folder: Folder) -> Path | None:
    return (folder.folder("Eval") or folder).file("list_eval_partition.txt")


def item_group(item: str) -> str:
    """Both DeepFashion sets use the same item ids."""
    return f"deepfashion/{item}"


def shows_a_person(name: str) -> bool:
    return not stem_of(name).lower().endswith("_flat")


def recognises(folder: Folder) -> bool:
    return bool(_partition(folder) and folder.folder("img", "Img"))


def read(folder: Folder) -> Iterator[Item]:
    for name, *rest in rows_of(_partition(folder)):
        path = folder.resolve(name) or folder.resolve(f"Img/{name}")
        location = location_of(path or folder.path / name)
        if not path:
            yield Rejection(location, "photo", "the partition list names it, but it is missing")
        elif len(rest) != 2 or not (split := split_named(rest[1])):
            yield Rejection(location, "photo", "its line in the partition list is not 'path item train|query|gallery'")
        elif shows_a_person(name):
            yield Entry(location, split=split, group=item_group(rest[0]))
