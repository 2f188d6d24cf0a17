"""Recognises a source's layout and lists it. A known layout is found at any depth, so a parent folder will do."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bootcomp_models.errors import BootCompError, UnreadableImage
from bootcomp_models.images import opened
from bootcomp_pipeline.sources import (
    catalogue,
    catalogue_files,
    deepfashion_inshop,
    deepfashion_multimodal,
    dresscode,
    laion,
    object_views,
    viton_hd,
)
from bootcomp_pipeline.sources.folders import Folder
from bootcomp_pipeline.sources.listing import Entry, Found, Item, Listing, Rejection, split_named
from bootcomp_pipeline.sources.locations import location_of

_LAYOUTS = (viton_hd, dresscode, deepfashion_inshop, catalogue, deepfashion_multimodal, laion, object_views)
_PLAIN = "a folder of photos"
_ACCEPTED = (
    "Accepted: VITON-HD, DressCode, DeepFashion (In-shop, MultiModal), LAION-Fashion tar shards, folders of photos, "
    "masked views of objects, and catalogues (CSV, Parquet, JSON Lines) with a 'person' column."
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")  # thumbnails and rubbish, as are hidden folders


def _is_picture(path: Path) -> bool:
    try:
        with opened(path):
            return True
    except UnreadableImage:
        return False


def _folder_items(folder: Folder, split: str | None) -> Iterator[tuple[str, Item]]:
    if layout := next((layout for layout in _LAYOUTS if layout.recognises(folder)), None):
        yield from ((layout.NAME, item) for item in layout.read(folder))
        return
    unnamed = sorted(name for name in {*folder.files} - {*folder.pictures} if not name.startswith("."))
    for name in (*folder.pictures, *(name for name in unnamed if _is_picture(folder.path / name))):
        yield _PLAIN, Entry(folder.location(name), split=split)
    for inner in folder.folders:
        if not inner.path.name.startswith(".") and inner.path.name not in _SYSTEM_FOLDERS:
            yield from _folder_items(inner, split or _folder_split(inner))


def _folder_split(folder: Folder) -> str | None:
    """A folder named gallery or test is a split only beside one named train."""
    has_train = folder.parent.folder("train", "training")
    return split_named(folder.path.name) if has_train else None


def read_source(path: Path) -> Listing:
    """Raises if the source is missing or lists no photo, since an empty mount point must not empty the corpus."""
    listing = Listing(path)
    if path.is_dir():
        root = Folder(path)
        items = list(_folder_items(root, None))
        for folder in root.walk():
            listing.files.update(map(folder.location, folder.files))
            if folder.error:
                listing.rejections.append(Rejection(location_of(folder.path), "photo", folder.error))
    elif not path.exists():
        raise BootCompError(
            f"The source {path} does not exist. Mount its disk or correct the path; nothing was changed."
        )
    elif path.suffix.lower() in (*catalogue_files.SUFFIXES, ".txt"):
        items = [(catalogue.NAME, item) for item in catalogue.read_file(path)]
    else:
        raise BootCompError(f"The source {path} is neither a folder nor a catalogue.\n{_ACCEPTED}")
    for layout, item in items:
        if isinstance(item, Found):
            listing.files.add(item.location)
        elif isinstance(item, Rejection):
            listing.rejections.append(item)
        else:
            listing.entries.append(item)
            if layout not in listing.layouts:
                listing.layouts.append(layout)
    if not listing.entries:
        raise BootCompError(f"The source {path} has no usable photos. {_what_was_found(listing)}\n{_ACCEPTED}")
    return listing


def _what_was_found(listing: Listing) -> str:
    if listing.rejections:
        first = listing.rejections[0]
        return f"All were rejected, such as {first.location}: {first.reason}."
    kinds = Counter(Path(location).suffix.lower() or "no suffix" for location in listing.files)
    found = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(5))
    return f"It holds these files: {found}." if kinds else "It is empty; is its disk mounted?"
