"""The split that a folder's or a catalogue's name gives to the photos in it."""

import re
from functools import cache
from pathlib import Path

from bootcomp_pipeline.project.settings_file import NAME as PROJECT_FILE
from bootcomp_pipeline.sources.folders import Folder, stem_of
from bootcomp_pipeline.sources.listing import TEST, TRAIN, split_named

_ONLY_BESIDE_TRAIN = ("dev", "query", "gallery")  # a shop's gallery is no test set


def _reading(name: str) -> tuple[str, str] | None:
    """For a name with one word for a split: that split, and the rest of the name."""
    parts = re.split(r"([^\W\d_]+)", name.casefold())
    named = [(split, place) for place, part in enumerate(parts) if (split := split_named(part))]
    return (named[0][0], "".join([*parts[: named[0][1]], "/", *parts[named[0][1] + 1 :]])) if len(named) == 1 else None


def _readings_in(path: Path) -> set[tuple[str, str] | None]:
    folder = Folder(path)
    return {*map(_reading, (*map(stem_of, folder.files), *(each.path.name for each in folder.folders)))}


class SplitNames:
    """`test/`, `val/` and `test.csv` are test splits. `val2017/` or `gallery/` is one only beside its training twin.

    Above the source, only twins count, and none that holds the project. A project's only source is never all for
    training because of its name, since there would be nothing to test on.
    """

    def __init__(self, source: Path, *, is_alone: bool, project: Path | None) -> None:
        self._source, self._is_alone, self._project = source, is_alone, project
        self._root = source if source.is_dir() else source.parent
        self._beside, self.of_folder = cache(_readings_in), cache(self._of_folder)

    def _own(self, path: Path, *, is_file: bool, is_plain: bool = False) -> str | None:
        name = path.stem if is_file else path.name
        if not (reading := _reading(name)):
            return None
        split, rest = reading
        is_inside = path != self._source and path.is_relative_to(self._source)
        if not path.is_relative_to(self._root):
            if name.casefold() in _ONLY_BESIDE_TRAIN or (self._project and self._project.is_relative_to(path)):
                return None  # such as ~/dev beside ~/training
        elif split_named(name):
            if split == TEST and name.casefold() not in _ONLY_BESIDE_TRAIN:
                return None if path == self._project or (path / PROJECT_FILE).exists() else split
            if split == TRAIN and is_inside and is_plain:
                return split
        if split == TRAIN and self._is_alone and not is_inside:
            return None
        return split if (TRAIN if split == TEST else TEST, rest) in self._beside(path.parent) else None

    def _of_folder(self, folder: str, *, is_plain: bool = False) -> str | None:
        """Test wins, at whichever level it is said. Among plain photos, a `train/` inside the source needs no twin."""
        path = Path(folder)
        above = self.of_folder(str(path.parent), is_plain=is_plain) if path != path.parent else None
        return strictest(above, self._own(path, is_file=False, is_plain=is_plain))

    def of_catalogue(self, path: Path) -> str | None:
        return strictest(self._own(path, is_file=True), self.of_folder(str(path.parent)))


def strictest(*splits: str | None) -> str | None:
    return TEST if TEST in splits else TRAIN if TRAIN in splits else None
