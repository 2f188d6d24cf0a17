"""A project: a folder with settings, a Dagster home and data."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import write_whole
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.project.locations import location_of, path_text
from bootcomp_pipeline.project.settings import Settings
from bootcomp_pipeline.project.taus import tau_key

if TYPE_CHECKING:
    from bootcomp_pipeline.store.store import Store

VARIABLE = "BOOTCOMP_PROJECT"
_SOURCED = "BOOTCOMP_SOURCED"  # by env.sh: its project, a colon, and the folder that the shell was in
BROKER, POSTGRES = "BOOTCOMP_BROKER", "BOOTCOMP_POSTGRES"  # URLs hold passwords, so they are not settings
FORMAT, FORMAT_FILE = 2, "format.json"


class NotAProject(BootCompError):
    """The folder has no settings file."""


def current_root() -> Path:
    named, here = os.environ.get(VARIABLE), Path.cwd()
    root, sourced = Path(named or ".").resolve(), os.environ.get(_SOURCED, "")
    # Who has sourced one project's env.sh and then walked into another may mean either.
    is_sourced, start = sourced.startswith(f"{named}:"), Path(sourced.removeprefix(f"{named}:")).resolve()
    if is_sourced and here not in (root, start) and (here / settings_file.NAME).is_file():
        raise BootCompError(
            f"This shell is set up (by env.sh) for {root}, but the current folder is another project.\n"
            "Run `source env.sh` here to switch to this project, or leave this folder to keep using the other."
        )
    return root


def as_setting(root: Path, path: Path) -> str:
    """What is inside the project moves with it."""
    return location_of(path.relative_to(root) if path.is_relative_to(root) else path)


def stored_format(root: Path) -> int | None:
    """None until something is stored. Raises if `data/` has a newer format, or someone else's files in our places."""
    if location_of(root) != str(root):
        raise BootCompError(f"The name of {root} is not valid UTF-8, which LanceDB requires. Rename the folder.")
    marker, database = root / "data" / FORMAT_FILE, root / "data" / "lancedb"
    if not marker.exists():
        # The marker is written first, so it is looked for again: another command may have just begun the store.
        if any(database.glob("*")) and not marker.exists():
            raise BootCompError(f"{database} exists, but BootComp did not make it. Use another folder for the project.")
        return None
    try:
        found = int(json.loads(marker.read_bytes())["format"])
    except ValueError, KeyError, TypeError:
        raise BootCompError(f"{marker} exists, but BootComp did not write it. Use another folder.") from None
    if found > FORMAT:
        raise BootCompError(f"{marker.parent} has format {found}, which is too new for this release. Upgrade BootComp.")
    return found


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings

    @classmethod
    def open(cls, root: Path | str | None = None) -> Project:
        """The project in `root`, or else the one that BOOTCOMP_PROJECT names, or else the current folder."""
        root = Path(root).resolve() if root else current_root()
        if not (root / settings_file.NAME).is_file():
            raise NotAProject(
                f"{root} is not a project: it has no {settings_file.NAME}.\n"
                f"Change to a project's folder, set {VARIABLE}, or make one with `bootcomp init`."
            )
        return cls(root, settings_file.read_settings(root / settings_file.NAME, stored_format(root) == 1))

    @classmethod
    def open_or_preset(cls, preset: str | None, assignments: Sequence[str] = ()) -> Project:
        """For commands that need only settings: the project's if there is one, or else a preset's. Nothing is saved."""
        project = cls(current_root(), settings_file.settings_from({"preset": preset or "released"}))
        values = (cls.open() if project.exists and not preset else project).settings.model_dump()
        return cls(project.root, settings_file.settings_from(settings_file.with_assignments(values, assignments)))

    @property
    def exists(self) -> bool:
        return (self.root / settings_file.NAME).is_file()

    @cached_property
    def store(self) -> Store:
        from bootcomp_pipeline.store.store import Store  # LanceDB takes a second to import

        marker, content = self.data / FORMAT_FILE, json.dumps({"format": FORMAT})
        if (found := stored_format(self.root)) is None:
            write_whole(marker, content)
        store = Store(self.data)
        if found == 1 and os.access(self.data, os.W_OK):  # a read-only copy opens as it is
            from bootcomp_pipeline.project.migration import migrate

            with store.lock("migration"):
                if stored_format(self.root) == 1:
                    migrate(self.root, store)
                    write_whole(marker, content)
        return store

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def dagster_home(self) -> Path:
        """A cluster keeps Dagster's history in PostgreSQL, and so has a home of its own."""
        return self.root / "dagster_home" / ("cluster" if os.environ.get(BROKER) else "")

    @contextmanager
    def task_folder(self, *, shared: bool) -> Iterator[Path]:
        """For what passes to a worker. Other machines see only what is in the project."""
        if parent := self.data / "tasks" if shared else None:
            parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix="bootcomp-", dir=parent, ignore_cleanup_errors=True) as name:
            yield Path(name)

    @property
    def checkpoint(self) -> Path:
        """The project's own models, in the authors' layout."""
        return self.data / "checkpoint"

    def model_folder(self, key: str) -> Path:
        return self.data / "models" / key

    def progress_folder(self, key: str) -> Path:
        """What an unfinished training resumes from."""
        return self.data / "training" / key

    def state_folder(self, key: str) -> Path:
        """What a training with more steps can go on from."""
        return self.data / "states" / key

    def tensorboard_folder(self, part: str, key: str) -> Path:
        return self.data / "tensorboard" / f"{part}-{key[:12]}"

    @property
    def encodings(self) -> Path:
        return self.data / "cache" / "encodings"

    def report_page(self, key: str) -> Path:
        return self.data / "reports" / key / "report.html"

    def report_figures(self, key: str) -> dict[str, Any]:
        return json.loads(self.report_page(key).with_suffix(".json").read_bytes())

    def path(self, name: str) -> Path:
        """A path from the settings, which is relative to the project."""
        return Path(os.path.normpath(self.root / Path(path_text(name)).expanduser()))

    @property
    def tau(self) -> str:
        """The project's own tau, as a partition key."""
        return tau_key(self.settings.tau)

    @property
    def has_drawn_world(self) -> bool:
        return not self.settings.sources and self.settings.world is not None
