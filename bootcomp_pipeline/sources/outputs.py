"""Recognises what BootComp has written into a source, which must not come back as photos of people."""

from bootcomp_models.files.provenance import is_own_png
from bootcomp_pipeline.sources.folders import Folder, first_bytes

_CARDS = (b"# BootComp eval set\n", b"---\npretty_name: BootComp multi-garment set\n")


def _is_decomposed_photo(folder: Folder) -> bool:
    return bool(folder.file("recipe.json") and folder.file("distances.json"))


def is_output_folder(folder: Folder) -> bool:
    """An export, or one photo's folder from `bootcomp decompose`."""
    card = folder.file("README.md")
    return bool((card and first_bytes(card, 100).startswith(_CARDS)) or _is_decomposed_photo(folder))


def is_output(folder: Folder, name: str) -> bool:
    """A generated picture or a sheet says so itself. A picture's sheet is also known by its place beside it."""
    if not name.lower().endswith(".png"):
        return False
    return is_own_png(folder.path / name) or (folder.path.name == "sheets" and is_own_png(folder.path.parent / name))


def was_written_into(folder: Folder) -> bool:
    """Whether this very folder was a command's `--out`, and not just one above it."""
    has_own = any(is_output(folder, name) for name in folder.pictures) or any(map(_is_decomposed_photo, folder.folders))
    return not folder.is_project and (has_own or is_output_folder(folder))
