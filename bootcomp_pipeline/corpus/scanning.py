"""Looks at the sources' names, sizes and times, which is enough to tell whether anything changed."""

import hashlib
from dataclasses import dataclass

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of
from bootcomp_pipeline.corpus.file_outcomes import HEAD
from bootcomp_pipeline.corpus.fingerprints import PICTURE, Reading, stamped_key
from bootcomp_pipeline.corpus.screening import readings_of
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.sources.listing import Listing
from bootcomp_pipeline.sources.reading import read_source
from bootcomp_pipeline.sources.world import world_catalogue
from bootcomp_pipeline.store import tables

_VERSION = 2  # raise it when the same files should give another corpus


@dataclass(frozen=True)
class Scan:
    listings: list[Listing]
    keys: dict[Reading, str]  # of each file's fingerprint
    digest: str  # of all that decides the corpus

    def is_ingested(self, project: Project) -> bool:
        return (project.store.head(HEAD) or "").startswith(self.digest)


def list_sources(project: Project) -> list[Listing]:
    paths = [world_catalogue(project)] if project.has_drawn_world else [*map(project.path, project.settings.sources)]
    if not paths:
        raise BootCompError(
            "The project has no sources.\nAdd a folder of photos or a catalogue with `bootcomp add PATH`."
        )
    columns = {project.path(source): own for source, own in project.settings.columns.items()}
    uses = {project.path(source): use for source, use in project.settings.only.items()}
    is_alone = len({*paths} - uses.keys()) <= 1
    return [
        read_source(path, is_alone=is_alone, project=project.root, columns=columns.get(path), only=uses.get(path))
        for path in dict.fromkeys(paths)
    ]


def scan(project: Project, listings: list[Listing] | None = None) -> Scan:
    listings, settings = listings or list_sources(project), project.settings
    readings = dict.fromkeys(each for listing in listings for entry in listing.entries for each in readings_of(entry))
    readings |= {(each.location, PICTURE): None for listing in listings for each in listing.pictures}
    keys = {reading: stamped_key(reading) for reading in readings}
    digest = hashlib.sha256("".join(keys.values()).encode())
    for listing in listings:
        listed = (listing.path, listing.only, *listing.entries, *listing.pictures)
        for part in (*listed, *sorted(map(repr, listing.rejections)), *sorted(listing.files)):
            digest.update(repr(part).encode())
    forgotten = sorted(project.store.read(tables.FORGOTTEN, ["key"])["key"])
    choices = settings.corpus.test_share, settings.categories.model_dump()
    return Scan(listings, keys, key_of(_VERSION, digest.hexdigest(), choices, forgotten))
