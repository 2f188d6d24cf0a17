"""A folder's contents, read once and looked up without regard to letter case."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bootcomp_models.images import SUFFIXES
from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.project.own_files import is_own_file, is_own_folder

_PROJECT_FILE = "bootcomp.toml"


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def stem_of(name: str) -> str:
    return name.rpartition(".")[0]


def first_bytes(path: Path, count: int) -> bytes:
    """Empty, if the file cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(count)
    return b""


class Folder:
    def __init__(self, path: Path, parent: Folder | None = None) -> None:
        self.path, self._parent = path, parent
        self.error: str | None = None

    @cached_property
    def _contents(self) -> tuple[list[str], dict[str, Folder]]:
        files, folders = [], {}
        try:
            with os.scandir(self.path) as entries:
                for entry in sorted(entries, key=lambda each: each.name):
                    # The entry's own test raises for a link that points at itself.
                    if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                        if not (entry.is_symlink() and self._leads_back(Path(entry.path))):
                            folders[entry.name] = Folder(self.path / entry.name, self)
                    elif entry.is_symlink() or entry.is_file():  # a broken link is reported; a pipe would hang
                        files.append(entry.name)
        except OSError as error:
            self.error = error.strerror
        if _PROJECT_FILE in files:  # a project inside its source must not read its own output
            folders.pop("dagster_home", None)
        if (inside := self._inside_data) is not None:
            files = [name for name in files if not is_own_file(inside + name)]
            folders = {name: folder for name, folder in folders.items() if not is_own_folder(inside + name)}
        return files, folders

    @cached_property
    def _inside_data(self) -> str | None:
        """Its path in a project's `data/`, with a final slash, if that is where it lies."""
        if self.path.name == "data" and os.path.isfile(self.path.with_name(_PROJECT_FILE)):  # noqa: PTH113
            return ""
        above = self._parent._inside_data if self._parent else None
        return None if above is None else f"{above}{self.path.name}/"

    @property
    def is_project(self) -> bool:
        return _PROJECT_FILE in self.files

    def _leads_back(self, link: Path) -> bool:
        return self.path.resolve().is_relative_to(link.resolve()) or bool(
            self._parent and self._parent._leads_back(link)
        )

    @property
    def files(self) -> list[str]:
        return self._contents[0]

    @property
    def folders(self) -> list[Folder]:
        return list(self._contents[1].values())

    @cached_property
    def parent(self) -> Folder:
        return self._parent or Folder(self.path.parent)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in (*self.files, *self._contents[1]):
            spellings.setdefault(folded(name), []).append(name)
        return spellings

    def _spelled(self, name: str) -> str | None:
        """The name as it is on disk. Two that differ only in case must be typed exactly."""
        matches = self._spellings.get(folded(name), [])
        return name if name in matches else matches[0] if len(matches) == 1 else None

    def folder(self, *names: str) -> Folder | None:
        """The first of these subfolders that exists."""
        return next(filter(None, (self._contents[1].get(self._spelled(name) or "") for name in names)), None)

    def file(self, name: str) -> Path | None:
        spelled = self._spelled(name)
        return self.path / spelled if spelled and spelled not in self._contents[1] else None

    def resolve(self, typed: str) -> Path | None:
        """The file at a path that may have been typed on Windows, with its backslashes and loose letter case."""
        if os.path.isfile(exact := self.path / typed):  # noqa: PTH113 (Path.is_file raises on a very long name)
            return Path(os.path.normpath(exact))
        *steps, name = typed.replace("\\", "/").split("/")
        folder: Folder | None = Folder(Path("/")) if steps[:1] == [""] else self
        for step in steps:
            if folder and step not in ("", "."):
                folder = folder.parent if step == ".." else folder.folder(step)
        return folder.file(name) if folder else None

    def location(self, name: str) -> str:
        return location_of(f"{self.path}/{name}")

    @cached_property
    def pictures(self) -> list[str]:
        """Names with a picture's suffix. Hidden files, such as the ._ files that macOS leaves, are not pictures."""
        return [name for name in self.files if name[name.rfind(".") :].lower() in SUFFIXES and not name.startswith(".")]

    @cached_property
    def by_stem(self) -> dict[str, str]:
        """The pictures' locations, by their names in lower case without the suffix."""
        return {stem_of(name).lower(): self.location(name) for name in self.pictures}

    def walk(self) -> Iterator[Folder]:
        yield self
        for folder in self.folders:
            yield from folder.walk()
