"""Brings the `files`, `photos` and `listed_pairs` tables in line with the sources.

Copies and leaks cross shards and sources, so this always looks at the whole corpus. It reads only changed files.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

from bootcomp_models.keys import key_of
from bootcomp_pipeline.corpus.assembly import Corpus
from bootcomp_pipeline.corpus.file_outcomes import HEAD
from bootcomp_pipeline.corpus.fingerprints import (
    PICTURE,
    Reading,
    read_new_files,
    stored_fingerprints,
)
from bootcomp_pipeline.corpus.scanning import Scan, list_sources, scan
from bootcomp_pipeline.corpus.shots import unsorted
from bootcomp_pipeline.corpus.tombstones import forgotten_among
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.sources.listing import Listing
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import frame

Sorter = Callable[[pl.DataFrame], Mapping[str, str]]
"""Is given the `unsorted` table, and says by key which kind of shot each picture is."""


def _version(found: Scan, problems: Mapping[Reading, str]) -> str:
    return f"{found.digest}/{key_of(sorted(problems))}"


def version_of(project: Project, found: Scan) -> str:
    """That of the ingested corpus if nothing has changed, not even which files are unreadable."""
    if not found.is_ingested(project):
        return f"changed/{found.digest}"
    with project.store.lock("ingest"):
        version, made = _version(found, read_new_files(project.store, found.keys)), project.store.head(HEAD) or ""
    return made if made.startswith(version) else version


def _download(project: Project, listings: list[Listing]) -> dict[str, str]:
    if not (links := {file: link for listing in listings for file, link in listing.links.items()}):
        return {}
    from bootcomp_pipeline.sources.downloading import download_missing  # which imports httpx

    return download_missing(links, project.settings.allowed_hosts)


def _shots(project: Project, found: Scan, sort: Sorter) -> dict[str, str]:
    """By location. Forgotten pictures are not looked at."""
    wanted = {(each, PICTURE): found.keys[each, PICTURE] for listing in found.listings for each in unsorted(listing)}
    prints = {each: facts for (each, _), facts in stored_fingerprints(project.store, wanted).items()} if wanted else {}
    keys = {each: prints[each].content for each in sorted(prints.keys() - forgotten_among(project.store, prints))}
    shots = sort(
        frame(tables.UNSORTED, ({"key": key, "path": each} for each, key in keys.items())).unique(
            "key", keep="first", maintain_order=True
        )
    )
    return {each: shots[key] for each, key in keys.items() if key in shots}


def _with_reasons(found: Scan, problems: Mapping[Reading, str], failures: Mapping[str, str]) -> dict[Reading, str]:
    """For a download, the state of our own file would tell the user nothing."""
    linked = {file for listing in found.listings for file in listing.links}

    def reason(file: str, problem: str) -> str:
        if not Path(file).exists():
            return failures.get(file, "it has not been downloaded")
        return problem if Path(file).stat().st_size else "it was forgotten"

    return {each: reason(each[0], text) if each[0] in linked else text for each, text in problems.items()}


def ingest(project: Project, sort: Sorter = lambda _: {}) -> list[Listing]:
    store = project.store
    with store.lock("ingest"):
        failures = _download(project, listings := list_sources(project))
        problems = read_new_files(store, (found := scan(project, listings)).keys)
        shots = _shots(project, found, sort)
        state = _version(found, problems) + (f"/{key_of(shots, failures)}" if shots or failures else "")
        if store.head(HEAD) == state:
            return listings
        corpus = Corpus(project, found, _with_reasons(found, problems, failures), shots)
        corpus.require_something_of_each_source()
        store.replace(tables.SPLITS, corpus.split_records)
        store.set_head(HEAD, None, None)  # the tables are not yet of one state
        store.replace(tables.FILES, frame(tables.FILES, corpus.files()))
        store.replace(tables.COPIES, frame(tables.COPIES, corpus.copies()))
        store.replace(tables.LISTED_PAIRS, frame(tables.LISTED_PAIRS, corpus.pairs()))
        for table, rows in (tables.LISTED_PRODUCTS, corpus.products()), (tables.DETAILS, corpus.details()):
            store.replace(table, frame(table, rows)) if rows else store.drop(table)
        store.replace(tables.PHOTOS, frame(tables.PHOTOS, corpus.photos()))
        store.set_head(HEAD, None, state)
    return listings


def preview(project: Project, found: Scan, sort: Sorter) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The photos and the listed pairs that ingesting would give. It stores only what it learns of new files."""
    with project.store.lock("ingest"):
        corpus = Corpus(project, found, read_new_files(project.store, found.keys), _shots(project, found, sort))
    return frame(tables.PHOTOS, corpus.photos()), frame(tables.LISTED_PAIRS, corpus.pairs())
