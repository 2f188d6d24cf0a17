"""Recognises a source's layout and lists it. A known layout is found at any depth, so a parent folder will do."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from bootcomp_models.errors import BootCompError, UnreadableImage
from bootcomp_models.images import opened
from bootcomp_models.text.categories import WIDER_SPELLINGS, category_of
from bootcomp_pipeline.project.locations import location_of, path_text
from bootcomp_pipeline.project.settings import Use
from bootcomp_pipeline.sources import (
    catalogue,
    deepfashion_inshop,
    deepfashion_multimodal,
    dresscode,
    laion,
    object_views,
    outputs,
    viton_hd,
)
from bootcomp_pipeline.sources.annotations import Annotator, coco_in
from bootcomp_pipeline.sources.folders import Folder, folded
from bootcomp_pipeline.sources.listing import Entry, Found, Hint, Item, Listing, ProductPicture, Rejection, Twins
from bootcomp_pipeline.sources.named_files import NamedFiles
from bootcomp_pipeline.sources.split_names import SplitNames, strictest
from bootcomp_pipeline.sources.table_files import SUFFIXES, TableFile
from bootcomp_pipeline.sources.twin_folders import twins_in

_CORPORA = (viton_hd, dresscode, deepfashion_inshop)
_LOOSER_LAYOUTS = (deepfashion_multimodal, laion, object_views)  # a catalogue beside their folders says more
PLAIN = "a folder of photos"
_ACCEPTED = (
    "A source can be a folder of photos, a catalogue (CSV, Excel, Parquet or JSON) with a 'person' column, "
    "a Shopify or Google feed, VITON-HD, DressCode, DeepFashion, LAION-Fashion's tar files, or masked views of objects."
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")  # thumbnails and rubbish, as are hidden folders


def _is_picture(path: Path) -> bool:
    try:
        with opened(path):
            return True
    except UnreadableImage:
        return False


def _layout_of(folder: Folder, layouts: Sequence[ModuleType]) -> ModuleType | None:
    return next((layout for layout in layouts if layout.recognises(folder)), None)


def _folder_of(location: str) -> str:
    return path_text(location).rpartition("/")[0]


class _Reader:
    def __init__(
        self, names: SplitNames, columns: Mapping[str, str], project: Path, *, with_outputs: bool = False
    ) -> None:
        self._names, self._columns, self._project, self._with_outputs = names, columns, project, with_outputs
        self.outputs, self.twins = set[str](), list[Twins]()

    def _placed(self, layout: str, items: Iterable[Item], split: str | None = None) -> Iterator[tuple[str, Item]]:
        """A photo that is given no split takes that of its catalogue's name, or of its folders' names."""
        for item in items:
            if isinstance(item, Entry | ProductPicture) and not item.split:
                file = item.photo if isinstance(item, Entry) else item.location
                own = self._names.of_folder(_folder_of(file), is_plain=layout == PLAIN)
                item = replace(item, split=placed) if (placed := strictest(split, own)) else item
            yield layout, item

    def table(self, path: Path) -> list[tuple[str, Item]]:
        read = catalogue.read(TableFile(path, self._columns), NamedFiles(Folder(path.parent), self._project))
        return [*self._placed(*read, self._names.of_catalogue(path))]

    def _visible(self, folder: Folder) -> Iterator[Folder]:
        if not self._with_outputs and outputs.is_output_folder(folder):
            self.outputs.update(each.location(name) for each in folder.walk() for name in each.files)
            return
        yield folder
        for inner in folder.folders:
            if not inner.path.name.startswith(".") and inner.path.name not in _SYSTEM_FOLDERS:
                yield from self._visible(inner)

    def _plain(self, folder: Folder) -> Iterator[Item]:
        unnamed = sorted(name for name in {*folder.files} - {*folder.pictures} if not name.startswith("."))
        for name in (*folder.pictures, *(name for name in unnamed if _is_picture(folder.path / name))):
            if not self._with_outputs and outputs.is_output(folder, name):
                self.outputs.add(folder.location(name))
            else:
                yield Entry(folder.location(name))

    def folder(self, root: Folder) -> list[tuple[str, Item]]:
        """Its catalogues, and then the layouts and plain photos of the folders that no catalogue describes."""
        folders, items = [*self._visible(root)], list[tuple[str, Item]]()
        layouts: dict[Path, ModuleType | None] = {}  # of each folder, or of the one above it that has a layout
        for folder in folders:
            above = layouts.get(folder.path.parent)
            layouts[folder.path] = above or _layout_of(folder, (*_CORPORA, *_LOOSER_LAYOUTS))

        everything = {folded(name) for folder in folders for name in folder.pictures}
        loose = {folded(name) for folder in folders if not layouts[folder.path] for name in folder.pictures}
        described = set[Path]()  # the folders that hold a catalogue, and those below them
        for folder in folders:
            for name in () if outputs.is_output_folder(folder) else sorted({*folder.files} - {*folder.pictures}):
                # The corpora's own lists and annotations are .txt files.
                pictures = loose if name.lower().endswith(".txt") else everything
                table = TableFile(folder.path / name, self._columns)
                read = catalogue.read_if_catalogue(table, NamedFiles(folder, self._project), pictures)
                if isinstance(read, Hint):
                    items.append(("", read))
                elif read:
                    items += self._placed(*read, self._names.of_catalogue(table.path))
                    described.add(folder.path)
            if folder.path.parent in described:
                described.add(folder.path)
        named = {_folder_of(item.location) for _, item in items if isinstance(item, Found)}

        annotator = Annotator([folder for folder in folders if not layouts[folder.path]])
        for folder in folders:
            layout, is_described = layouts[folder.path], folder.path in described
            if not layout:
                if not is_described and str(folder.path) not in named and folder not in annotator.maps:
                    items += self._placed(PLAIN, self._plain(folder))
            elif not layouts.get(folder.path.parent) and (
                folder.path.parent not in described if layout in _CORPORA else not is_described
            ):
                items += self._placed(layout.NAME, layout.read(folder))
        if plain := {item.photo for layout, item in items if layout == PLAIN and isinstance(item, Entry)}:
            self.twins = [*twins_in(folders, plain)]
        return annotator(items)


def _as_product(item: Item, source: Path) -> Item:
    """For a source that holds only products. A plain folder's name may be their category."""
    if isinstance(item, Entry):
        folder = Path(_folder_of(item.photo))
        word = item.category or (folder.name if folder != source and category_of(folder.name, WIDER_SPELLINGS) else "")
        return ProductPicture(item.product or item.photo, None, (word,) if word else (), item.details, is_product=True)
    return item


def read_source(
    path: Path,
    *,
    is_alone: bool = True,
    project: Path | None = None,
    columns: Mapping[str, str] | None = None,
    only: Use | None = None,
) -> Listing:
    """Raises if the source is missing or lists no photo, since an empty mount point must not empty the corpus.

    `is_alone` says that the project has no other source. `columns` has its catalogues' own headings.
    """
    listing, names = Listing(path, only=only), SplitNames(path, is_alone=is_alone, project=project)
    reader = _Reader(*(given := (names, columns or {}, project or Path())))
    if path.is_dir():
        root = Folder(path)
        if not (items := reader.folder(root)) and outputs.was_written_into(root):  # it was added on purpose
            items = (reader := _Reader(*given, with_outputs=True)).folder(root)
        listing.unused, listing.twins = dict.fromkeys(reader.outputs, "BootComp wrote it"), [] if only else reader.twins
        for folder in root.walk():
            listing.files.update(map(folder.location, folder.files))
            if folder.error:
                listing.rejections.append(Rejection(location_of(folder.path), "photo", folder.error))
    elif not path.exists():
        raise BootCompError(f"The source {path} does not exist, so nothing was changed. Mount it, or fix the path.")
    elif coco_in(path):
        raise BootCompError(f"{path} holds COCO annotations. Give the folder that contains both it and its photos.")
    elif path.suffix.lower() in SUFFIXES:
        listing.files.add(location_of(path))
        items = reader.table(path)
    else:
        raise BootCompError(f"The source {path} is neither a folder nor a catalogue.\n{_ACCEPTED}")

    for layout, listed in items:
        if isinstance(item := _as_product(listed, path) if only == "products" else listed, Found):
            listing.files.add(item.location)
            if item.link:
                listing.links[item.location] = item.link
        elif isinstance(item, Rejection):
            listing.rejections.append(item)
        elif isinstance(item, Hint):
            listing.hints.append(item.text)
        else:
            listing.entries.append(item) if isinstance(item, Entry) else listing.pictures.append(item)
            if layout not in listing.layouts:
                listing.layouts.append(layout)
    if only == "parser" and not any(entry.labels for entry in listing.entries):
        raise BootCompError(f"The source {path} has no label maps or masks, so a parser cannot learn from it.")
    if not (listing.entries or listing.pictures):
        raise BootCompError(f"The source {path} has no usable photos. {_what_was_found(listing)}\n{_ACCEPTED}")
    return listing


def _what_was_found(listing: Listing) -> str:
    if listing.rejections:
        first = listing.rejections[0]
        return f"All were rejected. The first is {first.location}: {first.reason}."
    kinds = Counter(Path(location).suffix.lower() or "no suffix" for location in listing.files)
    found = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(5))
    return f"It holds these files: {found}." if kinds else "It is empty, so check that its disk is mounted."
