"""Reads the account of the sources' files."""

from pathlib import Path

import polars as pl
from lancedb.expr import col

from bootcomp_pipeline.project.locations import download_path
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import Store

HEAD = "sources"  # the version of the sources that the corpus was last made from

_OUTCOMES = (tables.USED, tables.DUPLICATE, tables.REJECTED, tables.NOT_APPLICABLE)


def rejected_files(store: Store, role: str | None = None) -> pl.DataFrame:
    rejected = store.read(tables.FILES, where=col("outcome") == tables.REJECTED).sort("source", "path")
    return rejected.filter(role=role) if role else rejected


def missing_downloads(store: Store, project: Path) -> int:
    links = rejected_files(store).filter(pl.col("path").str.contains("(?i)^https?://"))["path"]
    return sum(not download_path(project, link).exists() for link in links)


def file_counts(store: Store) -> dict[str, dict[str, int]]:
    """For each source, its files by outcome, which add up to `found`; and its bad lines and missing files."""
    found = pl.col("found")
    outcomes = {outcome: (found & (pl.col("outcome") == outcome)).sum() for outcome in _OUTCOMES}
    files = store.read(tables.FILES, ["source", "found", "outcome"])
    counts = files.group_by("source").agg(found.sum(), **outcomes, missing=(~found).sum())
    return {row.pop("source"): row for row in counts.sort("source").to_dicts()}


def rejected_shares(store: Store) -> dict[str, float]:
    """Of each source's photos and products. Other files, of which a corpus may have many, do not dilute it."""
    pictures = store.read(tables.FILES, ["source", "outcome"], col("role").isin(["photo", "product"]))
    return dict(pictures.group_by("source").agg((pl.col("outcome") == tables.REJECTED).mean()).sort("source").rows())
