"""`bootcomp decompose`: writes a folder for each photo, and resumes where an earlier call stopped."""

import json
import ntpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bootcomp_models.errors import BootCompError, UnreadableImage
from bootcomp_models.files.atomic import written_aside
from bootcomp_models.files.hub import BUILT_IN
from bootcomp_models.files.provenance import generated_png
from bootcomp_models.images import png_bytes, png_name
from bootcomp_models.keys import file_key, seed_of
from bootcomp_pipeline.inference.photo_decomposer import Part, PhotoDecomposer
from bootcomp_pipeline.inference.setup import open_project
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.folders import folded

_PARTS, _RECIPE = "distances.json", "recipe.json"


def _weights(options: Mapping[str, Any]) -> Weights:
    """The project's models, or with --checkpoint and --base the usual ones, under those that the options name."""
    settings = {name: f"models.{name}" for name in ("base", "vae", "parser")}
    settings |= {"checkpoint": "models.decomposer", "scorer": "scorer.model"}
    given = {setting: options[name] for name, setting in settings.items() if options.get(name)}
    changes = [
        f"{setting}={json.dumps(str(Path(name).resolve()) if Path(name).exists() else name)}"
        for setting, name in given.items()
    ]
    typed = {setting: f"--{name}" for name, setting in settings.items()}
    if options.get("checkpoint") and options.get("base"):
        preset = "demo" if options["base"].startswith(BUILT_IN) else "released"
        return Weights(Project.open_or_preset(preset, ['models.vae=""', *changes]), options=typed)
    open_project()
    return Weights(Project.open_or_preset(None, changes), options={setting: typed[setting] for setting in given})


def save(parts: Sequence[Part], folder: Path, decomposer: PhotoDecomposer, photo: Path) -> list[dict[str, Any]]:
    """One photo's folder appears whole. Returns what its `distances.json` holds."""
    listed, recipe = [], decomposer.recipe
    with written_aside(folder) as aside:
        aside.mkdir()
        for part in parts:
            stem = re.sub(r"[^\w ]", "_", part.category)[:100]
            stem += "_" * ntpath.isreserved(stem)
            (aside / (segment := f"{stem}.segment.png")).write_bytes(png_bytes(part.segment))
            views = []
            for index, view in enumerate(part.views):
                facts = {"kind": "garment", "category": part.category, "seed": view.seed, **recipe}
                (aside / (name := png_name(stem, index))).write_bytes(generated_png(view.image, facts))
                views.append({"file": name, "seed": view.seed, "distance": view.distance})
            listed.append({"category": part.category, "segment": segment, "scorer": recipe["scorer"], "views": views})
        for name, content in (_PARTS, listed), (_RECIPE, _recipe(decomposer, photo)):
            (aside / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    return listed


def _recipe(decomposer: PhotoDecomposer, photo: Path) -> dict[str, Any]:
    return {"photo": file_key(photo), **decomposer.whole_recipe}


def _kept_parts(folder: Path, decomposer: PhotoDecomposer, photo: Path) -> list[dict[str, Any]] | None:
    """What the folder holds, if it was made from this very photo and recipe."""
    with suppress(OSError, ValueError):
        if json.loads((folder / _RECIPE).read_bytes()) == _recipe(decomposer, photo):
            return json.loads((folder / _PARTS).read_bytes())
    return None


def _folders(photos: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Names that differ only in letter case would be one folder on some disks, and Windows reserves some."""
    stems = Counter(folded(path.stem) for path in {*photos})

    def name(path: Path) -> str:
        is_reserved = ntpath.isreserved(f"./{path.stem}")
        if stems[folded(path.stem)] == 1 and not is_reserved and path.stem.strip("."):
            return path.stem
        stem = re.sub(r"[^\w -]", "_", path.stem) if is_reserved else path.stem
        return f"{stem}-{seed_of(str(path)) % 16**6:06x}"

    return {path: out / name(path) for path in photos}


def decompose(photos: Sequence[Path], out: Path, options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Each photo's parts, or why it has none. One bad photo does not stop the others."""
    if bool(options.get("mask")) != bool(options.get("category")) or (options.get("mask") and len(photos) > 1):
        raise BootCompError("--mask and --category must be given together, and with only one photo.")
    if absent := [path for path in (*photos, *filter(None, [options.get("mask")])) if not path.is_file()]:
        cure = f" To use all the photos in that folder, give {absent[0]}/*." * absent[0].is_dir()
        raise BootCompError(f"{absent[0]} is not a file.{cure}")
    folders, decomposer = _folders(photos, out), PhotoDecomposer(_weights(options), options)
    kept = {path: _kept_parts(folder, decomposer, path) for path, folder in folders.items() if folder.exists()}
    if taken := [folders[path] for path, parts in kept.items() if parts is None]:
        raise BootCompError(
            f"{taken[0]} exists already, and was not made from this photo with these settings.\n"
            f"Choose another --out, or move the folder away (folders affected: {len(taken)})."
        )
    results = decomposer(path for path in folders if path not in kept)
    for path, folder in folders.items():
        if path in kept:
            yield {"photo": str(path), "folder": str(folder), "parts": kept[path]}
        elif isinstance(parts := next(results), UnreadableImage):
            yield {"photo": str(path), "rejected": str(parts).removeprefix(f"{path}: ")}
        else:
            yield {"photo": str(path), "folder": str(folder), "parts": save(parts, folder, decomposer, path)}
