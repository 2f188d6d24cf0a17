"""Brings a project of format 1 to format 2. If it is interrupted, it is simply run again."""

import json
from pathlib import Path

import polars as pl

from bootcomp_models.keys import key_of
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.schema import stage_table
from bootcomp_pipeline.store.store import Store, frame

_SEGMENTS = stage_table("segments", "Only its recipes and inputs are read")


def migrate(root: Path, store: Store) -> None:
    _doubt_pruned_segments(store)
    _record_test_photos(store)
    _record_copies(store)
    _split_heads(store)
    if (root / settings_file.NAME).exists():
        settings_file.spell_out_format_1(root / settings_file.NAME)


def _doubt_pruned_segments(store: Store) -> None:
    """Format 1's prune could delete some of a photo's superseded segments and keep the others.

    Which photos it did that to cannot be told. So if the table has been pruned, and has had more than one recipe,
    every photo is parsed once more. That adds the missing segments, and changes no other.
    """
    if (handle := store.open(_SEGMENTS)) is None or handle.list_versions()[0]["version"] == 1:
        return
    recipes = map(json.loads, store.read(tables.RECIPES)["recipe"])
    if sum(recipe.get("stage") == _SEGMENTS.name for recipe in recipes) > 1:
        jobs = store.read(_SEGMENTS, ["recipe", "input"]).unique().to_dicts()
        rows = ({**job, "key": key_of(job["recipe"], job["input"])} for job in jobs)
        store.write(tables.INCOMPLETE, frame(tables.INCOMPLETE, rows))


def _record_test_photos(store: Store) -> None:
    signatures = store.read(tables.FINGERPRINTS, ["content", "signature"]).unique("content")
    shown = store.read(tables.LISTED_PAIRS, ["photo", "product"]).group_by(key="photo").agg(shows="product")
    photos = store.read(tables.PHOTOS, ["key", "split"]).join(signatures, left_on="key", right_on="content")
    is_test = pl.col("split") == tables.TEST
    rows = photos.join(shown, on="key", how="left").with_columns(
        is_test=is_test,
        said_train=False,
        lot=pl.lit(None, pl.Float64),
        shows=pl.when(is_test).then("shows").fill_null([]),
        signature=pl.when(is_test).then("signature").otherwise(b""),
    )
    store.write(tables.SPLITS, rows)


def _record_copies(store: Store) -> None:
    """Format 1 named a duplicate's best copy only in words."""
    best = pl.col("reason").str.extract(r"(?s)^a copy of (.*)")
    store.write(tables.COPIES, store.read(tables.FILES).select(key="path", value=best).drop_nulls().unique("key"))


def _split_heads(store: Store) -> None:
    """Format 1 kept three other kinds of fact among the heads. The scorer of a tau was under the scores' asset."""
    moved = {"rate": tables.RATES, "failed": tables.FAILED_SHARDS, "dreamsim_scores": tables.TAU_SCORERS}
    for kind, key, value in store.heads():
        if kind in moved:
            store.put(moved[kind], key, value)
            store.set_head(kind, key, None)
