"""`bootcomp generate`: writes a picture for each outfit, and resumes where an earlier call stopped."""

import ntpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from bootcomp_models.diffusion.backbones import family_of
from bootcomp_models.diffusion.outfit import Outfit
from bootcomp_models.errors import BootCompError, UnreadableImage
from bootcomp_models.files.atomic import write_whole
from bootcomp_models.files.checkpoint import ENCODER
from bootcomp_models.files.provenance import generated_png, is_own_png, recipe_in, sheet_png
from bootcomp_models.files.sheets import captioned, contact_sheet
from bootcomp_models.images import fit_image, load_image, png_name
from bootcomp_models.keys import file_key, seed_of
from bootcomp_pipeline.inference.outfits_file import NamedOutfit
from bootcomp_pipeline.inference.setup import Setup, weights_stamp
from bootcomp_pipeline.project.weights import public_name
from bootcomp_pipeline.sources.folders import folded

if TYPE_CHECKING:
    from bootcomp_models.diffusion.composer import Composer

_STRENGTHS = {"controlnet": "pose_strength", "ip_adapter": "face_strength", "lora": "lora_strength"}


@dataclass(frozen=True)
class Job:
    path: Path
    outfit: Outfit
    recipe: dict[str, Any]

    def is_done(self) -> bool:
        """Whether the file there was made from this very recipe, at any precision."""
        found = _recipe_at(self.path)
        return found == {**self.recipe, "dtype": found.get("dtype")}


def _recipe_at(path: Path) -> dict[str, Any]:
    with suppress(UnreadableImage, ValueError):
        return recipe_in(path) or {}
    return {}


def _paths(outfit: NamedOutfit, out: Path, images: int) -> list[Path]:
    return [out / png_name(outfit.name, index) for index in range(images)]


def _refuse_to_replace(paths: Sequence[Path], overwrite: bool) -> None:
    if paths and not overwrite:
        raise BootCompError(
            f"{paths[0]} exists already, and was not made with these inputs and settings.\n"
            f"Choose another --out, or pass --overwrite to replace it (files affected: {len(paths)})."
        )


def check_files(outfits: Sequence[NamedOutfit], out: Path, images: int, overwrite: bool) -> dict[Path, str]:
    """Before any model loads, make sure that every input opens and nothing will be lost. Returns the inputs' keys."""
    targets = [path for outfit in outfits for path in _paths(outfit, out, images)]
    firsts = {folded(path.name): place for place, path in reversed([*enumerate(targets)])}
    if twice := [path for place, path in enumerate(targets) if firsts[folded(path.name)] != place]:
        raise BootCompError(
            f"Two pictures would have the same file name, {twice[0]}, if letter case is ignored.\n"
            f"Rename the outfit '{twice[0].stem}'."
        )
    if reserved := [path for path in targets if ntpath.isreserved(f"./{path.name}")]:
        raise BootCompError(f"Windows forbids the name {reserved[0].name}. Rename the outfit '{reserved[0].stem}'.")
    taken = [path for path in targets if path.exists()]
    _refuse_to_replace([path for path in taken if not _recipe_at(path)], overwrite)
    inputs = dict.fromkeys(path for outfit in outfits for path in outfit.files)
    if clash := {path.resolve() for path in taken} & {path.resolve() for path in inputs}:
        raise BootCompError(f"{clash.pop()} is one of the inputs, and would be overwritten. Choose another --out.")
    for path in tqdm(inputs, "checking pictures", delay=2):
        load_image(path)
    # A product view that a project drew is known by its key there.
    return {path: str(_recipe_at(path).get("key") or file_key(path)) for path in inputs}


def _models(setup: Setup, needs: Sequence[str]) -> dict[str, Any]:
    """Their names, and a stamp that tells other weights under the same names."""
    encoder = (setup.checkpoint.locate([ENCODER]) / ENCODER).resolve().parent  # in a project, named by its key
    used = [*needs, "lora"] if setup.extras.lora else needs
    extras = {name: Path(setup.extras.model(name, setup.base).name) for name in used}
    files = [*setup.checkpoint.files([ENCODER]), *setup.base.files([family_of(setup.base).DENOISER]), *extras.values()]
    return {
        "encoder": encoder.name if Path(setup.checkpoint.name).is_dir() else setup.checkpoint.name,
        "generator": public_name(setup.base.name),
        "vae": setup.vae and public_name(setup.vae.name),
        **{name: path.name for name, path in extras.items()},
        **{_STRENGTHS[name]: getattr(setup.extras, _STRENGTHS[name]) for name in extras if name in _STRENGTHS},
        "weights_stamp": weights_stamp(files),
        "sampling": {**setup.sampling.outcome(), "fit": setup.fit},
    }


def plan(
    setup: Setup, outfits: Sequence[NamedOutfit], keys: Mapping[Path, str], out: Path, images: int, seed: int | None
) -> Iterator[Job]:
    models_for = cache(partial(_models, setup))
    category_for = cache(setup.categories.__call__) if setup.categories else str
    for typed in outfits:
        named = replace(typed, garments=[(category_for(category), path) for category, path in typed.garments])
        own = seed_of(named.name, [(category, keys[path]) for category, path in named.garments], named.prompt)
        outfit = named.seeded(own if seed is None else seed)
        recipe = {
            "kind": "person",
            "garments": [{"category": name, "file": path.name, "key": keys[path]} for name, path in named.garments],
            "prompt": outfit.worded(setup.sampling.outfit_prompt),
            **({"negative_prompt": named.negative_prompt} if named.negative_prompt else {}),
            **{name: keys[path] for name, path in named.conditions.items()},
            **models_for(tuple(outfit.needs)),
        }
        for further, path in enumerate(_paths(named, out, images)):
            yield Job(path, replace(outfit, seed=outfit.seed + further), {**recipe, "seed": outfit.seed + further})


def left_to_do(jobs: Sequence[Job], overwrite: bool) -> list[Job]:
    left = [job for job in jobs if overwrite or not job.is_done()]
    _refuse_to_replace([job.path for job in left if job.path.exists()], overwrite)
    return left


def generate(setup: Setup, composer: Composer, jobs: Sequence[Job]) -> dict[Path, str]:
    """Returns why some pictures could not be made. They do not stop the others."""
    from bootcomp_models.runtime.batching import each_or_error, full_batch, overlapped

    def draw(batch: Sequence[Job]) -> list[Job]:
        people = composer([job.outfit for job in batch], setup.fit, **vars(setup.sampling))
        for job, person in zip(batch, people, strict=True):
            write_whole(job.path, generated_png(person, {**job.recipe, "dtype": str(composer.backbone.dtype)}))
        return [*batch]

    ordered = sorted(jobs, key=lambda job: (job.outfit.kind, len(job.outfit.garments)))
    size = setup.compute.batch_size or full_batch(composer.backbone.device, setup.sampling.height, setup.sampling.width)
    batches = batched(ordered, size)
    results = chain.from_iterable(overlapped(partial(each_or_error, draw), batches, composer.backbone.device))
    outcomes = zip(tqdm(results, "generating", len(jobs), unit="picture"), ordered, strict=True)
    return {job.path: str(result) for result, job in outcomes if isinstance(result, UnreadableImage)}


def write_sheet(outfit: NamedOutfit, out: Path, images: int, overwrite: bool) -> None:
    """The garments and any other inputs, beside the results."""
    if not (results := [("generated", path) for path in _paths(outfit, out, images) if path.exists()]):
        return
    cells = [
        captioned(fit_image(load_image(path), 384, 288), name.replace("_", " "))
        for name, path in (*outfit.garments, *outfit.conditions.items(), *results)
    ]
    path = out / "sheets" / f"{outfit.name}.png"
    if path.exists() and not (overwrite or is_own_png(path)):
        raise BootCompError(f"{path} exists already, and is not a BootComp sheet. Move it away, or pass --overwrite.")
    write_whole(path, sheet_png(contact_sheet([cells])))
