"""`bootcomp generate`: dresses people, with a project's models or with any checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from bootcomp_models.atomic import written_aside
from bootcomp_models.checkpoint import ENCODER, composer_sampling
from bootcomp_models.errors import BootCompError
from bootcomp_models.hub import Model
from bootcomp_models.images import Fit, load_image
from bootcomp_models.keys import file_key, seed_of
from bootcomp_models.provenance import generated_png, recipe_in
from bootcomp_models.settings import ComposerSampling
from bootcomp_pipeline.outfits_file import NamedOutfit
from bootcomp_pipeline.project import NotAProject, Project
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.weights import Weights


@dataclass(frozen=True)
class Setup:
    checkpoint: Model
    base: Model
    vae: Model | None
    sampling: ComposerSampling
    fit: Fit = "pad"
    dtype: str = "auto"
    batch_size: int = 4


def _project_setup(checkpoint: Model | None) -> Setup:
    project = Project.open()
    weights, settings = Weights(project), project.settings
    trained = project.checkpoint if (project.checkpoint / ENCODER).exists() else None
    chosen = checkpoint or (Model(str(trained), "composition_encoder") if trained else weights.named("models.encoder"))
    if chosen is None:
        raise BootCompError(
            "The project has no encoder yet.\n"
            "Run `bootcomp run --until composition_encoder` first, or name a checkpoint with --checkpoint."
        )
    sampling = composer_sampling(chosen)
    if checkpoint is None:  # the project may sample in its own way, but the schedule belongs to the weights
        sampling = replace(settings.composition.sampling, zero_snr=sampling.zero_snr)
    compute = settings.compute
    return Setup(
        chosen, weights.generator, weights.vae, sampling, settings.corpus.fit, compute.dtype, compute.batch_size
    )


def set_up(models: Mapping[str, str | None], sampling: Mapping[str, Any], options: Mapping[str, Any]) -> Setup:
    """The command's options, where they are not None, over the project's settings or the checkpoint's."""
    named = {name: Model(value, f"--{name}") for name, value in models.items() if value}
    if "checkpoint" in named and "base" in named:
        setup = Setup(named["checkpoint"], named["base"], None, composer_sampling(named["checkpoint"]))
    else:
        try:
            setup = _project_setup(named.get("checkpoint"))
        except NotAProject as error:
            raise BootCompError(
                f"{str(error).splitlines()[0]}\nOutside a project, give both --checkpoint and --base."
            ) from None
    changes: dict[str, Any] = {**named, **{name: value for name, value in options.items() if value is not None}}
    try:
        changes["sampling"] = replace(
            setup.sampling, **{name: value for name, value in sampling.items() if value is not None}
        )
    except ValueError as error:
        raise BootCompError(f"{str(error).capitalize()}.") from None
    return replace(setup, **changes)


def check_files(outfits: Sequence[NamedOutfit], out: Path, overwrite: bool) -> dict[Path, str]:
    """Before any model loads, make sure that every garment opens and nothing will be lost. Returns their keys."""
    taken = [path for outfit in outfits if (path := out / f"{outfit.name}.png").exists()]
    garments = dict.fromkeys(path for outfit in outfits for _, path in outfit.garments)
    if taken and not overwrite:
        raise BootCompError(
            f"{taken[0]} exists already ({len(taken)} in all). Choose another --out, or pass --overwrite."
        )
    if clash := {path.resolve() for path in taken} & {path.resolve() for path in garments}:
        raise BootCompError(f"{clash.pop()} is one of the garments, and would be overwritten. Choose another --out.")
    for path in tqdm(garments, "checking garments", delay=2):
        load_image(path)
    # A product view that a project drew is known by its key there.
    return {path: str((recipe_in(path) or {}).get("key") or file_key(path)) for path in garments}


def _public_name(model: Model) -> str:
    """A picture travels, so its recipe names no folders of this machine."""
    return Path(model.name).resolve().name if Path(model.name).is_dir() else model.name


def generate(
    setup: Setup, outfits: Sequence[NamedOutfit], keys: Mapping[Path, str], out: Path, seed: int | None
) -> list[Path]:
    out.mkdir(parents=True, exist_ok=True)
    setup.base.locate(["unet"])  # a wrong name should not cost the seconds that torch takes to import

    with importing():
        import torch

        from bootcomp_models.composer import Composer, Outfit
        from bootcomp_models.loading import hide_loading_bars

    hide_loading_bars()
    dtype = getattr(torch, setup.dtype, None)
    composer = Composer.from_pretrained(setup.checkpoint, setup.base, setup.vae, dtype=dtype, **vars(setup.sampling))

    def seeded(outfit: NamedOutfit) -> Outfit:
        own = seed_of(outfit.name, [(category, keys[path]) for category, path in outfit.garments], outfit.prompt)
        return Outfit(outfit.garments, outfit.prompt, own if seed is None else seed)

    encoder = (setup.checkpoint.locate([ENCODER]) / ENCODER).resolve().parent  # in a project, named by its key
    models = {
        "encoder": encoder.name if Path(setup.checkpoint.name).is_dir() else setup.checkpoint.name,
        "generator": _public_name(setup.base),
        "vae": setup.vae and _public_name(setup.vae),
        "sampling": {**vars(setup.sampling), "fit": setup.fit, "dtype": str(composer.backbone.dtype)},
    }
    ordered = sorted(outfits, key=lambda outfit: len(outfit.garments))
    with tqdm(desc="generating", total=len(ordered), unit="outfit") as bar:
        for start in range(0, len(ordered), setup.batch_size):
            batch = ordered[start : start + setup.batch_size]
            wanted = [*map(seeded, batch)]
            for named, outfit, person in zip(batch, wanted, composer(wanted, setup.fit), strict=True):
                garments = [
                    {"category": category, "file": path.name, "key": keys[path]} for category, path in named.garments
                ]
                recipe = {"kind": "person", "garments": garments, "prompt": outfit.text, "seed": outfit.seed, **models}
                with written_aside(out / f"{named.name}.png") as aside:
                    aside.write_bytes(generated_png(person, recipe))
            bar.update(len(batch))
    return [out / f"{outfit.name}.png" for outfit in outfits]
