"""`bootcomp decompose`: a photo's segments, their product views, and the distances between them."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from bootcomp_models import checkpoint
from bootcomp_models.atomic import written_aside
from bootcomp_models.categories import LabelIds
from bootcomp_models.errors import BootCompError, NobodyFound, UnreadableImage
from bootcomp_models.hub import BUILT_IN
from bootcomp_models.images import fit_image, fit_labels, load_image, png_bytes
from bootcomp_models.keys import file_key, seed_of
from bootcomp_models.label_maps import load_mask, turn_to_match
from bootcomp_models.provenance import generated_png
from bootcomp_pipeline.applying.setup import open_project, overridden
from bootcomp_pipeline.lineage.garments import Garments, decomposer_model
from bootcomp_pipeline.project import Project
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.weights import Weights, public_name


@dataclass(frozen=True)
class View:
    image: Image.Image
    seed: int
    distance: float


@dataclass(frozen=True)
class Part:
    category: str
    segment: Image.Image
    views: list[View]  # none, if the decomposer had no pairs of this category


def _weights(options: Mapping[str, Any]) -> Weights:
    """The project's models, or with --checkpoint and --base the usual ones, under those that the options name."""
    settings = {
        "checkpoint": "models.decomposer",
        "base": "models.base",
        "vae": "models.vae",
        "parser": "models.parser",
        "scorer": "scorer.model",
    }
    given = {setting: options[name] for name, setting in settings.items() if options.get(name)}
    changes = [
        f"{setting}={json.dumps(str(Path(name).resolve()) if Path(name).exists() else name)}"
        for setting, name in given.items()
    ]
    if options.get("checkpoint") and options.get("base"):
        preset = "demo" if options["base"].startswith(BUILT_IN) else "released"
        return Weights(Project.open_or_imagine(preset, ['models.vae=""', *changes]))
    open_project()
    return Weights(Project.open_or_imagine(None, changes))


class Dismantler:
    """Loads its models once. The parser is not loaded if `masked`."""

    def __init__(self, weights: Weights, options: Mapping[str, Any], *, masked: bool = False) -> None:
        model = weights.named("models.decomposer") or decomposer_model(weights, Garments(weights).decomposer)
        own = checkpoint.decomposer_sampling(model)
        settings = self._settings = weights.project.settings
        sampling = overridden(
            own if options.get("checkpoint") else settings.decomposition.sampling.trained_as(own), options
        )
        self._known = checkpoint.decomposer_categories(model)
        self.recipe = {
            "decomposer": public_name(model.name),
            "sampling": sampling.outcome(),
            "scorer": public_name(weights.scorer_name),
        }
        with importing():
            from bootcomp_models.decomposer import Decomposer
            from bootcomp_models.loading import tune_process
            from bootcomp_models.parser import Parser
            from bootcomp_pipeline.scoring import load_scorer

        tune_process()
        self._parser = None if masked else Parser(weights.model("models.parser"), None, settings.categories.spellings)
        self._scorer, dtype = load_scorer(weights), options.get("dtype") or settings.compute.dtype
        self._decomposer = Decomposer.from_pretrained(model, weights.base, weights.vae, dtype=dtype, **vars(sampling))

    def __call__(
        self, path: Path, views: int = 1, seed: int | None = None, mask: tuple[str, Path] | None = None
    ) -> list[Part]:
        """`mask` is a category, and where the photo shows it."""
        from bootcomp_models.segments import cut_segments

        corpus, sampling, original = self._settings.corpus, self._decomposer.sampling, load_image(path)
        photo = fit_image(original, *(shape := (sampling.height, sampling.width, corpus.fit)))
        ids: LabelIds
        if mask:
            turn_to_match((stencil := load_mask(mask[1])).size, original.size, orientation=1)
            labels, ids = fit_labels(stencil, *shape), {mask[0]: (1,)}
        else:
            assert self._parser
            labels, ids = self._parser([photo])[0], self._parser.ids
        if not (segments := cut_segments(photo, labels, ids, corpus.least_area)):
            raise UnreadableImage("its mask is empty") if mask else NobodyFound
        asked = [each for each in segments if mask or each.category in self._known for _ in range(views)]
        first = seed_of(file_key(path)) if seed is None else seed
        seeds = [first + index % views for index in range(len(asked))]
        drawn = self._decomposer(asked, seeds)
        distances = self._scorer([each.image for each in asked], drawn) if asked else []
        made = [*zip(asked, map(View, drawn, seeds, distances), strict=True)]
        return [Part(each.category, each.image, [view for of, view in made if of is each]) for each in segments]


def save(parts: Sequence[Part], folder: Path, recipe: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One photo's folder appears whole. Returns what its `distances.json` holds."""
    listed = []
    with written_aside(folder) as aside:
        aside.mkdir()
        for part in parts:
            stem = re.sub(r"[^\w ]", "_", part.category)[:100]
            (aside / (segment := f"{stem}.segment.png")).write_bytes(png_bytes(part.segment))
            views = []
            for index, view in enumerate(part.views):
                facts = {"kind": "garment", "category": part.category, "seed": view.seed, **recipe}
                (aside / (name := f"{stem}{f'-{index + 1}' * (index > 0)}.png")).write_bytes(
                    generated_png(view.image, facts)
                )
                views.append({"file": name, "seed": view.seed, "distance": view.distance})
            listed.append({"category": part.category, "segment": segment, "scorer": recipe["scorer"], "views": views})
        (aside / "distances.json").write_text(json.dumps(listed, indent=2) + "\n", encoding="utf-8")
    return listed


def decompose(photos: Sequence[Path], out: Path, options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Each photo's parts, or why it has none. One bad photo does not stop the others."""
    if bool(options.get("mask")) != bool(options.get("category")) or (options.get("mask") and len(photos) > 1):
        raise BootCompError("--mask and --category go together, and with one photo.")
    if absent := [path for path in (*photos, *filter(None, [options.get("mask")])) if not path.is_file()]:
        raise BootCompError(f"{absent[0]} is not a file.")
    stems = Counter(path.stem for path in {*photos})
    folders = {
        path: out / (path.stem if stems[path.stem] == 1 else f"{path.stem}-{seed_of(str(path)) % 16**6:06x}")
        for path in photos
    }
    if taken := [folder for folder in folders.values() if folder.exists()]:
        raise BootCompError(f"{taken[0]} exists already ({len(taken)} in all). Choose another --out.")
    mask = (options["category"], options["mask"]) if options.get("mask") else None
    dismantler = Dismantler(_weights(options), options, masked=bool(mask))
    for path, folder in folders.items():
        try:
            parts = dismantler(path, options.get("views", 1), options.get("seed"), mask)
        except UnreadableImage as error:
            yield {"photo": str(path), "rejected": str(error).removeprefix(f"{path}: ")}
        else:
            yield {"photo": str(path), "folder": str(folder), "parts": save(parts, folder, dismantler.recipe)}
