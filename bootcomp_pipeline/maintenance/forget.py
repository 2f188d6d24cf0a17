"""`bootcomp forget`: removes a person's photo and everything derived from it, and keeps it from coming back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from json import loads
from pathlib import Path
from typing import Any

import polars as pl
from lancedb.expr import col

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import write_whole, written_aside
from bootcomp_models.files.checkpoint import PART_NAMES
from bootcomp_models.keys import file_key
from bootcomp_models.training.encoding_files import PREVIEWS
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.catalog import TABLES
from bootcomp_pipeline.assets.eval_set import OUTFITS
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS
from bootcomp_pipeline.corpus.fingerprints import PICTURE, examine
from bootcomp_pipeline.corpus.tombstones import alike
from bootcomp_pipeline.library.keys import find_key
from bootcomp_pipeline.library.trace import file_named, source_key
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.lineage.models import ancestors
from bootcomp_pipeline.maintenance.removal import Removal
from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.project.own_files import foreign_files
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import Store, frame


@dataclass(frozen=True)
class ForgetPlan:
    removal: Removal
    tombstones: list[dict[str, Any]]
    boards: list[Path]  # TensorBoard folders whose sample pictures show the photo
    models: list[str]  # that were trained on it
    downloads: list[Path]

    def describe(self) -> Iterator[str]:
        yield from self.removal.describe()
        yield from (f"  the sample pictures in {board}" for board in self.boards)
        yield from [f"  {len(self.downloads)} downloaded pictures"] * bool(self.downloads)

    def execute(self) -> None:
        store = self.removal.project.store
        store.write(tables.FORGOTTEN, frame(tables.FORGOTTEN, self.tombstones))
        for events in (path for board in self.boards for path in board.glob("events.out.tfevents.*")):
            _strip_pictures(events)
        for path in self.downloads:
            write_whole(path, b"")
        self.removal.execute()


def _strip_pictures(path: Path) -> None:
    """The loss curves stay."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.summary.writer.record_writer import RecordWriter

    with written_aside(path) as aside, aside.open("wb") as file:
        for event in LegacyEventFileLoader(str(path)).Load():
            if not any(value.HasField("image") for value in event.summary.value):
                RecordWriter(file).write(event.SerializeToString())


def _keys_in(path: Path) -> set[str]:
    """Of the pictures that a report's file shows or lists."""
    if path.suffix == ".csv":
        return {*pl.read_csv(path.read_bytes(), infer_schema=False)["key"]}
    return {*loads(path.read_bytes())["pictures"]} if path.suffix == ".json" else set()


def _key_of(store: Store, subject: str, signatures: dict[str, bytes]) -> str:
    """Its signature joins the others, if it is not among them."""
    if (path := Path(subject)).is_file():
        if (key := source_key(store, path)) not in signatures:
            if isinstance(read := examine(location_of(path), PICTURE), str):
                raise BootCompError(f"Cannot read {path}: {read}.")
            signatures[key] = read.signature
    elif found := find_key(
        store, subject, (tables.PHOTOS, tables.LISTED_PAIRS, tables.UNSORTED, tables.LISTED_PRODUCTS, tables.FORGOTTEN)
    ):
        signatures.setdefault(key := found[1]["key"], found[1].get("signature", b""))
    else:
        raise BootCompError(f"'{subject}' was not found. Give the path of a photo, or its key.")
    return key


def _tombstones(store: Store, subjects: Sequence[str]) -> tuple[list[dict[str, Any]], set[str]]:
    """The tombstones, and every key that the photos have had: an earlier best copy may have rows too."""
    prints = store.read(tables.FINGERPRINTS, ["content", "signature"]).filter(pl.col("signature").bin.size() > 0)
    signatures = dict(prints.rows())
    keys = {_key_of(store, subject, signatures): subject for subject in subjects}
    current, earlier = {*store.read(tables.PHOTOS, ["key"])["key"]}, store.read(tables.FORGOTTEN, ["key", "spared"])
    products = {*store.read(tables.LISTED_PAIRS, ["product"])["product"]}
    products |= {key for each in (tables.LISTED_PRODUCTS, tables.UNSORTED) for key in store.read(each, ["key"])["key"]}
    products -= {*store.read(tables.UNSORTED, ["key"])["key"]} & current
    known = current | products | {*store.read(SEGMENTS, ["photo"])["photo"], *earlier["key"]}
    spared, photos = dict(earlier.rows()), set[str]()
    for (key, subject), near in zip(keys.items(), alike(signatures, [signatures[key] for key in keys]), strict=True):
        if key in current:
            spared.setdefault(key, (near & current) - {key})
        elif key in products:  # like a photo of a person, it is that photo; like another product, it is not
            spared.setdefault(key, (near & products) - {key} | (near & current if len(near & current) > 1 else set()))
        elif key not in spared:  # the file may be a copy, from outside the sources, of one photo
            if len(near & current) > 1:
                listed = ", ".join(sorted(near & current))
                raise BootCompError(f"{subject} looks like several photos. Give the key of the one you mean: {listed}.")
            spared[key] = set()
        if not (own := near - {*spared[key]}) & known:
            raise BootCompError(f"{subject} is not one of this project's photos or a copy of one. Nothing was deleted.")
        photos |= own
    rows = [{"key": key, "signature": signatures[key], "spared": sorted({*spared[key]} - photos)} for key in keys]
    return rows, photos


def _downloads(project: Project, keys: set[str]) -> list[Path]:
    """Our own copies of these pictures, whether or not a feed still links to them."""
    lengths = {*project.store.read(tables.FINGERPRINTS, ["length"], col("content").isin(keys))["length"]}
    own = (path for path in project.data.glob("downloads/*/*") if not foreign_files(project.data, path))
    return [path for path in own if path.stat().st_size in lengths and file_key(path) in keys]


def plan_forget(project: Project, subjects: Sequence[str]) -> ForgetPlan:
    store, removal = project.store, Removal(project)
    tombstones, photos = _tombstones(store, [str(file_named(project, subject)) for subject in subjects])

    gone = {*photos}

    def follow_links() -> None:
        for table in (table for table in TABLES if table.links):
            is_linked = pl.any_horizontal(pl.col(table.links).str.head(32).is_in(gone))
            gone.update(removal.add_rows(table, store.read(table, [*{"key", *table.links}]).filter(is_linked)))

    follow_links()
    refers_to_it = pl.col("references").list.eval(pl.element().is_in(gone)).list.any()
    gone |= {*store.read(OUTFITS).filter(refers_to_it)["outfit"]}
    follow_links()

    removal.add_paths(
        "cached features", (each for key in photos for each in project.data.glob(f"training/*/features/{key}.*"))
    )
    captions, is_its = store.read(Captions.table), pl.col("input").is_in(photos)
    removal.add_encodings("picture", gone)
    removal.add_encodings("prompt", {*captions.filter(is_its)["caption"]} - {*captions.filter(~is_its)["caption"]})
    for folder in removal.own_folders("reports/*"):
        foreign = foreign_files(project.data, folder)
        own = [path for path in folder.iterdir() if path.is_file() and path not in foreign]
        if any(gone & _keys_in(path) for path in own):
            removal.add_paths("files of reports" if foreign else "reports", own if foreign else [folder])

    # The sets keep their rows, which are only keys, so that what a model learnt from can still be listed.
    shows_it = pl.any_horizontal(pl.col("photo", "target").is_in(gone)) | refers_to_it
    rows = store.read(tables.TRAINING_SETS).filter(shows_it)
    previewed = {*rows.filter(pl.col("key").str.tail(9).cast(pl.Int64) < PREVIEWS)["set"]}
    models = store.read(tables.MODELS).select("part", "key", "training_set").sort("part", "key")
    trained = models.filter(pl.col("training_set").is_in({*rows["set"]}))
    boards = [  # with held-out examples, the pictures show some of those
        project.tensorboard_folder(part, key)
        for part, key, training_set in trained.rows()
        if training_set in previewed or "held_out" in recipes.look_up(store, key)
    ]
    taught = {*trained["key"]}
    names = [f"{PART_NAMES[part]} {key}" for part, key, _ in models.rows() if taught & {key, *ancestors(store, key)}]
    return ForgetPlan(
        removal, tombstones, [each for each in boards if each.exists()], names, _downloads(project, photos)
    )
