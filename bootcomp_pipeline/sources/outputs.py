"""Recognises what BootComp has written into a source, which must not come back as photos of people."""

from pathlib import Path

from bootcomp_models.provenance import is_own_png
from bootcomp_pipeline.sources.folders import Folder

_CARDS = (b"# BootComp eval set\n", b"---\npretty_name: BootComp multi-garment set\n")


def _begins_with(path: Path, beginnings: tuple[bytes, ...]) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(max(map(len, beginnings))).startswith(beginnings)
    except OSError:
        return False


def is_output_folder(folder: Folder) -> bool:
    """An export, or one photo's folder from `bootcomp decompose`."""
    card = folder.file("README.md")
    return bool((card and _begins_with(card, _CARDS)) or (folder.file("recipe.json") and folder.file("distances.json")))


def is_output(folder: Folder, name: str) -> bool:
    """A generated picture or a sheet says so itself. A picture's sheet is also known by its place beside it."""
    if not name.lower().endswith(".png"):
        return False
    return is_own_png(folder.path / name) or (folder.path.name == "sheets" and is_own_png(folder.path.parent / name))
