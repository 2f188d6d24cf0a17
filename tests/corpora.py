"""Miniature corpora of drawn people, and a view of what the pipeline makes of them."""

from pathlib import Path

import polars as pl

from bootcomp_pipeline.corpus.file_outcomes import file_counts
from bootcomp_pipeline.corpus.ingest import ingest
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.settings_file import settings_from
from bootcomp_pipeline.store import tables


def project_of(root, *sources, **settings):
    return Project(root, settings_from({"preset": "smoke", "sources": [*map(str, sources)], **settings}))


class Corpus:
    """Ingests the sources. Files are named by their stems."""

    def __init__(self, root, *sources, **settings):
        self.project = project_of(root, *sources, **settings)
        ingest(self.project)
        store = self.project.store
        self.photos = {name(row["path"]): row for row in store.read(tables.PHOTOS).to_dicts()}
        self.splits = {photo: row["split"] for photo, row in self.photos.items()}
        by_key = {row["key"]: photo for photo, row in self.photos.items()}
        self.pairs = sorted(
            (by_key[row["photo"]], name(row["path"]), "|".join(row["choices"]))
            for row in store.read(tables.LISTED_PAIRS).to_dicts()
        )
        self.files = store.read(tables.FILES)
        rejected = self.files.filter(pl.col("outcome") == tables.REJECTED)
        self.rejected = {Path(path).name: reason for path, reason in rejected.select("path", "reason").rows()}
        self.counts = file_counts(store)

    def accounts_for(self, source, in_archives=0):
        """Checks the sum against the disk, and returns its terms: used, duplicate, rejected, not applicable."""
        counts = self.counts[str(source)]
        terms = tuple(counts[each] for each in ("used", "duplicate", "rejected", "not applicable"))
        on_disk = sum(path.is_file() for path in source.rglob("*"))
        assert sum(terms) == counts["found"] == on_disk + in_archives
        return terms


def name(location):
    return Path(location.rpartition("#")[2].partition("@")[0]).stem
