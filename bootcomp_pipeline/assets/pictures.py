"""Loads any of a project's pictures by key: photos and products from their sources, the rest from the store."""

from collections.abc import Sequence
from functools import cached_property

from lancedb.expr import col
from PIL import Image

from bootcomp_models.errors import BootCompError, UnreadableImage
from bootcomp_models.images import fit_image, load_image
from bootcomp_models.keys import bytes_key
from bootcomp_pipeline.project.locations import read_bytes
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store import tables


def source_bytes(location: str, key: str) -> bytes:
    """Checked against the key, so that nothing is ever stored under the key of other bytes."""
    try:
        if bytes_key(data := read_bytes(location)) != key:
            raise UnreadableImage("it has changed since it was listed")
    except UnreadableImage as error:
        raise UnreadableImage(f"{location}: {error}. `bootcomp run` lists the sources again.") from None
    return data


class Pictures:
    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def locations(self) -> dict[str, str]:
        store = self._project.store
        products = store.read(tables.LISTED_PAIRS, ["product", "path"])
        return dict([*products.iter_rows(), *store.read(tables.PHOTOS, ["key", "path"]).iter_rows()])

    def files(self, keys: Sequence[str]) -> list[bytes]:
        found = {key: source_bytes(self.locations[key], key) for key in keys if key in self.locations}
        for table in (tables.GARMENTS, tables.SEGMENTS, tables.PEOPLE):
            if lacking := {*keys} - found.keys():
                found |= self._project.store.read(table, ["key", "image"], col("key").isin(lacking)).iter_rows()
        if lacking := {*keys} - found.keys():
            raise BootCompError(f"The picture {min(lacking)} is no longer in the sources. Run `bootcomp run`.")
        return [found[key] for key in keys]

    def originals(self, keys: Sequence[str]) -> list[Image.Image]:
        return [*map(load_image, self.files(keys))]

    def load(self, keys: Sequence[str], height: int, width: int) -> list[Image.Image]:
        fit = self._project.settings.corpus.fit
        return [fit_image(load_image(data), height, width, fit) for data in self.files(keys)]
