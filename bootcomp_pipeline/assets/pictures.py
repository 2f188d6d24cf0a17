"""Loads any of a project's pictures by key: photos and products from their sources, the rest from the store."""

from collections.abc import Sequence
from functools import cached_property

from lancedb.expr import col
from PIL import Image

from bootcomp_models.errors import BootCompError
from bootcomp_models.images import fit_image, load_image
from bootcomp_pipeline.assets.catalog import TABLES
from bootcomp_pipeline.project.locations import source_bytes
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store import tables


class Pictures:
    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def locations(self) -> dict[str, str]:
        store = self._project.store
        products = store.read(tables.LISTED_PAIRS, ["product", "path"])
        others = (store.read(table, ["key", "path"]) for table in (tables.LISTED_PRODUCTS, tables.PHOTOS))
        return dict(row for rows in (products, *others) for row in rows.iter_rows())

    def files(self, keys: Sequence[str]) -> list[bytes]:
        found = {key: source_bytes(self.locations[key], key) for key in keys if key in self.locations}
        for table in (table for table in TABLES if "image" in table.columns):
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
