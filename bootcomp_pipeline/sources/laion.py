"""Downloaded LAION-Fashion: tar shards of `PRODUCT.I.jpg`, each product with a `PRODUCT.json` that is keyed by I."""

import json
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.sources.folders import Folder
from bootcomp_pipeline.sources.listing import Entry, Found, Item, Rejection, split_named

NAME = "LAION-Fashion"

_PICTURE = re.compile(r"(.+)\.(\d+)\.\w+")
_MEMBER = re.compile(r"(.+)\.(\d+\.\w+|json)")
_MOST_METADATA_BYTES = 2**24


def _shards(folder: Folder) -> list[Path]:
    return [folder.path / name for name in folder.files if name.lower().endswith(".tar") and not name.startswith(".")]


def _starts_like_a_shard(path: Path) -> bool:
    try:
        with tarfile.open(path, "r:") as archive:
            return bool(_MEMBER.fullmatch(next((member.name for member in archive if member.isfile()), "")))
    except OSError, tarfile.TarError:
        return False


def recognises(folder: Folder) -> bool:
    return any(map(_starts_like_a_shard, _shards(folder)))


def read(folder: Folder) -> Iterator[Item]:
    pictures: dict[str, dict[str, str]] = defaultdict(dict)
    metadata: dict[str, Any] = {}
    for path in _shards(folder):
        try:
            with tarfile.open(path, "r:") as archive:
                for member in filter(tarfile.TarInfo.isfile, archive):
                    yield Found(location := location_of(path, member))
                    if picture := _PICTURE.fullmatch(member.name):
                        pictures[picture[1]][picture[2]] = location
                    elif member.name.endswith(".json") and (file := archive.extractfile(member)):
                        try:
                            metadata[member.name.removesuffix(".json")] = json.loads(file.read(_MOST_METADATA_BYTES))
                        except ValueError:
                            yield Rejection(location, "other", "it is not valid JSON")
        except (OSError, tarfile.TarError) as error:
            yield Rejection(location_of(path), "photo", f"the shard cannot be read to its end: {error}")
    for product, locations in pictures.items():
        yield from _product(product, locations, metadata.get(product), split_named(folder.path.name))


def _product(product: str, locations: dict[str, str], metadata: Any, split: str | None) -> Iterator[Item]:
    """Every worn picture of a product is paired with every picture of it alone."""
    worn, alone = {}, {}
    for index, location in locations.items():
        facts = metadata.get(index) if isinstance(metadata, dict) else None
        kind = facts.get("TYPE") if isinstance(facts, dict) else None
        if kind == "SIMPLE":
            alone[location] = facts
        elif kind in ("COMPLEX", "PARTIAL_COMPLEX"):
            worn[location] = facts
        else:
            yield Rejection(location, "photo", f"{product}.json does not give its TYPE")
    if not worn:
        yield from (Rejection(location, "product", "no picture shows it worn") for location in alone)
    for photo, facts in worn.items():
        for packshot in [*alone] or [""]:
            yield Entry(
                photo=photo,
                product=packshot or None,
                category=_text(alone.get(packshot), "CATEGORY"),
                caption=_text(facts, "blip2_caption1"),
                split=split_named(_text(facts, "SPLIT") or "") or split,
                group=f"laion/{product}",
            )


def _text(facts: Any, name: str) -> str | None:
    value = facts and facts.get(name)
    return value.strip() or None if isinstance(value, str) else None
