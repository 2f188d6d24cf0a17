"""Labels that lie apart from their photos: a folder of label maps with a list of names, or a COCO file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.coco import Annotations, read_annotations
from bootcomp_models.text.categories import UPPER, category_of
from bootcomp_pipeline.project.locations import annotation_location, location_of, path_text
from bootcomp_pipeline.sources.folders import Folder, first_bytes, folded, stem_of
from bootcomp_pipeline.sources.listing import Entry, Found, Item, Rejection
from bootcomp_pipeline.sources.schemes import MOST_LABELS, scheme_of
from bootcomp_pipeline.text_files import read_text

_LISTS = ("labels.txt", "classes.txt", "label_names.txt", "class_names.txt")
_MAP_FOLDER = re.compile(
    r"(?i)labels?|label[-_ ]?maps?|masks?|annotations?|segm(entations?)?|segmentationclass|parsing"
)
_NUMBERED = re.compile(r"(\d+)\s*[\s,;:|]\s*(.+)")
_BACKGROUND = re.compile(r"(?i)_*(background|backdrop|bg|null|none|void|other|unlabell?ed|unknown)_*")


def names_file(folder: Folder) -> Path | None:
    return next(filter(None, map(folder.file, _LISTS)), None)


def _names(path: Path) -> list[str]:
    lines = [line for line in map(str.strip, read_text(path).splitlines()) if line]
    numbered = {int(found[1]): found[2] for found in map(_NUMBERED.fullmatch, lines) if found}
    if not (lines and (len(numbered) == len(lines) or _BACKGROUND.fullmatch(lines[0]))):
        raise BootCompError(
            f"{path} does not start with the background, so it is not clear which value each name has.\n"
            "Put 'background' on its first line, for the value 0, or start every line with its value, as in '3 hat'."
        )
    names = numbered if len(numbered) == len(lines) else dict(enumerate(lines))
    if max(names) >= MOST_LABELS:
        raise BootCompError(f"{path} has labels up to {max(names)}, but a label map holds at most {MOST_LABELS - 1}.")
    return [names.get(value, "") for value in range(max(names) + 1)]


def _closest(steps: Sequence[str], photos: Sequence[str]) -> list[str]:
    """Of photos with the same name, those whose folders have the most in common with these steps of a path."""
    wanted = {*map(folded, steps)}
    shared = [len(wanted & {*folded(path_text(photo)).split("/")[:-1]}) for photo in photos]
    most = max(shared, default=0)
    return [photo for photo, count in zip(photos, shared, strict=True) if count == most]


class Annotator:
    """Finds the labels in these folders. `maps` has the folders whose pictures are label maps, and not photos."""

    def __init__(self, folders: Sequence[Folder]) -> None:
        self.maps: dict[Folder, str] = {}
        self._coco: dict[Path, Annotations] = {}
        for folder in folders:
            if path := names_file(folder):
                tops = [each for each in folder.walk() if _MAP_FOLDER.fullmatch(each.path.name)]
                if maps := [each for top in tops for each in top.walk() if each.pictures]:
                    self.maps |= dict.fromkeys(maps, scheme_of(_names(path)))
            for name in folder.files:
                if found := not name.startswith(".") and coco_in(folder.path / name):
                    self._coco[folder.path / name] = found

    def _labels(self) -> Iterator[tuple[PurePosixPath, str, list[dict[str, Any]]]]:
        """The path that stands for a photo, where it was named, and the fields of an entry for each of its labels."""
        for folder, scheme in self.maps.items():
            for name in folder.pictures:
                location = folder.location(name)
                yield PurePosixPath(folder.path, name), location, [{"labels": location, "scheme": scheme}]
        for path, coco in self._coco.items():
            # A file that knows no tops cannot speak for whole outfits, so it gives only masks of what it does know.
            categories, scheme = [*map(category_of, coco.names)], scheme_of(coco.names)
            is_whole = UPPER in categories and len(categories) <= MOST_LABELS
            for place, image in enumerate(coco.images):
                name, labels = str(image.get("file_name")).replace("\\", "/"), coco.labels_in(place)
                where = annotation_location(path, name, place)
                masks = [
                    {"labels": annotation_location(path, name, place, label), "category": coco.names[label]}
                    for label in labels
                    if categories[label]
                ]
                if fields := [{"labels": where, "scheme": scheme}] if is_whole and labels else masks:
                    yield PurePosixPath(path.parent, path.stem, name), where, fields

    def __call__(self, items: list[tuple[str, Item]]) -> list[tuple[str, Item]]:
        """Gives photos their labels, as further entries."""
        if not (self.maps or self._coco):
            return items
        photos, first = defaultdict(list), dict[str, tuple[str, Entry]]()
        for layout, item in items:
            if isinstance(item, Entry) and first.setdefault(item.photo, (layout, item))[1] is item:
                photos[folded(stem_of(path_text(item.photo).rpartition("/")[2]))].append(item.photo)
        added, replaced = list[tuple[str, Item]](), set[Item]()
        for path, where, labels in self._labels():
            if len(found := _closest(path.parts[:-1], photos.get(folded(path.stem), []))) != 1:
                problem = f"could belong to {' or '.join(found[:2])}" if found else "belongs to no photo in the source"
                added.append(("", Rejection(where, "labels", f"it is named {path.stem}, and {problem}")))
                continue
            layout, entry = first[found[0]]
            if not (entry.product or entry.labels):  # or a photo whose labels are rejected would be parsed all the same
                replaced.add(entry)
            for fields in labels:
                own = replace(
                    Entry(
                        entry.photo,
                        None,
                        caption=entry.caption,
                        split=entry.split,
                        group=entry.group,
                        details=None if entry.product else entry.details,
                    ),
                    **fields,
                )
                added += [(layout, Found(fields["labels"])), (layout, own)]
        return [(layout, item) for layout, item in items if item not in replaced] + added


def coco_in(path: Path) -> Annotations | None:
    if path.suffix.lower() != ".json":
        return None
    start = first_bytes(path, 2**20).replace(b"\0", b"")
    if not re.search(rb'"(images|annotations|categories)"\s*:\s*\[', start) or b"[" in start.partition(b"{")[0]:
        return None
    try:
        return read_annotations(path)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise BootCompError(
            f"{location_of(path)} looks like COCO annotations, but cannot be read ({type(error).__name__}: {error}).\n"
            "Fix it, or move it out of the source."
        ) from None
