"""The status of any asset. Working it out reads whole tables, so it is kept until anything behind it changes."""

import json
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from bootcomp_models.files.atomic import write_whole
from bootcomp_models.keys import key_of
from bootcomp_pipeline.assets.catalog import ASSETS
from bootcomp_pipeline.lineage import Asset, Status, View
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.weights import Weights


class Statuses(View):
    """As of when it is made. It downloads nothing, and does not list the sources again."""

    def __init__(self, project: Project) -> None:
        super().__init__(Weights(project, download=False))
        data, self._file = project.data, project.data / "cache" / "statuses.json"
        versions = {name: self.of(kind).code_version for name, kind in ASSETS.items()}
        patterns = ("models/*/*", "reports/*/*.html", "checkpoint/*")
        files = sorted(f"{path} {path.resolve()}" for pattern in patterns for path in data.glob(pattern))
        release, settings = version("bootcomp"), self.settings.model_dump()
        self.stamp = key_of(release, str(project.root), settings, versions, self.store.stamp(), files)
        self._known: dict[str, Status] = {}
        with suppress(OSError, ValueError):
            kept = json.loads(self._file.read_bytes()).get(self.stamp, {})
            self._known = {label: Status(**each) for label, each in kept.items()}

    def __call__(self, kind: type[Asset], tau: str | None = None) -> Status:
        if (asset := self.of(kind, tau)).label not in self._known:
            self._known[asset.label] = asset.status
            with suppress(OSError):  # the project may be read-only
                write_whole(self._file, json.dumps({self.stamp: self._known}, default=vars))
        return self._known[asset.label]

    @property
    def shown_file(self) -> Path:
        """Holds the stamp of the statuses that Dagster was last told."""
        return self.project.dagster_home / "statuses-shown"

    @property
    def are_shown(self) -> bool:
        return self.shown_file.exists() and self.shown_file.read_text() == self.stamp

    def steps(self, kinds: Iterable[type[Asset]], taus: Iterable[str]) -> list[Asset]:
        """Every tau is filtered before any is trained, so that one which keeps nothing stops a run early."""
        return [*dict.fromkeys(self.of(kind, tau) for kind in kinds for tau in taus)]
