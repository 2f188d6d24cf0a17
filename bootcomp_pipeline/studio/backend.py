"""What every visitor shares: the project's models and rows, as of its last run. Nothing here belongs to one visitor."""

import gc
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from threading import RLock
from typing import Any

from bootcomp_models.diffusion.composer import Composer
from bootcomp_models.images import png_bytes
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS
from bootcomp_pipeline.assets.dreamsim_scores import SCORES
from bootcomp_pipeline.inference.photo_decomposer import PhotoDecomposer
from bootcomp_pipeline.inference.setup import Setup, project_setup
from bootcomp_pipeline.library.library import Library
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables


class Backend:
    def __init__(self, project: Project, scratch: Path) -> None:
        self.project, self._scratch = project, scratch
        self._cache: dict[str, tuple[object, Any]] = {}
        self._lock = RLock()

    def cached[Value](self, name: str, make: Callable[[], Value], version: object = None) -> Value:
        """Made once, and again if the version changes."""
        with self._lock:
            if name in self._cache and self._cache[name][0] != version:
                del self._cache[name]
                gc.collect()  # the device may have no room for a new model beside the old
            if name not in self._cache:
                self._cache[name] = version, make()
            return self._cache[name][1]

    def setup(self) -> Setup:
        return project_setup(Project.open(self.project.root))

    def composer(self, setup: Setup) -> Composer:
        return self.cached("composer", setup.load, setup)

    def decomposer(self) -> PhotoDecomposer:
        newest = PhotoDecomposer(Weights(Project.open(self.project.root)), {})
        return self.cached("decomposer", lambda: newest, newest.whole_recipe)

    @property
    def library(self) -> Library:
        """As of the last run."""
        handles = map(self.project.store.open, (tables.PHOTOS, GARMENTS, SCORES))
        versions = [None if handle is None else handle.version for handle in handles]
        return self.cached("library", lambda: Library(self.project.root), versions)

    def new_folder(self) -> Path:
        """For one request's files. All of them go when the studio stops."""
        return Path(mkdtemp(dir=self._scratch))

    def file_of(self, key: str) -> str:
        """One of the project's pictures, as a file."""
        (image := self.library.image(key)).thumbnail((1024, 1024))
        (path := self.new_folder() / f"{key[:12]}.png").write_bytes(png_bytes(image))
        return str(path)

    def test_photos(self, count: int) -> list[str]:
        """The first few, as files."""
        keys = self.project.store.read(tables.PHOTOS, ["key", "split"]).filter(split=tables.TEST)["key"]
        return [*map(self.file_of, keys.sort().head(count))]
