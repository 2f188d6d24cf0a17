"""The models and settings to generate with: a command's options, over the project's or the checkpoint's."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bootcomp_models.diffusion.backbones import family_of
from bootcomp_models.diffusion.extras import Extras
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import ENCODER, PARSER, composer_sampling, has_card, learnt_categories, learnt_fit
from bootcomp_models.files.hub import Model
from bootcomp_models.images import Fit
from bootcomp_models.keys import key_of
from bootcomp_models.settings import ComposerSampling
from bootcomp_pipeline.inference.category_names import LearntCategories
from bootcomp_pipeline.project.categories import Categories
from bootcomp_pipeline.project.project import NotAProject, Project
from bootcomp_pipeline.project.settings import Compute
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.startup import importing

if TYPE_CHECKING:
    from bootcomp_models.diffusion.composer import Composer
    from bootcomp_models.runtime.loading import Device


@dataclass(frozen=True)
class Setup:
    checkpoint: Model
    base: Model
    vae: Model | None
    sampling: ComposerSampling
    extras: Extras = field(default_factory=Extras)
    compute: Compute = field(default_factory=Compute)
    fit: Fit = "pad"
    categories: LearntCategories | None = None  # None: any text is taken as typed

    def load(self, device: Device = None) -> Composer:
        # A wrong name should not cost the seconds that torch takes to import.
        self.base.locate([family_of(self.base).DENOISER])
        with importing():
            from bootcomp_models.diffusion.composer import Composer
            from bootcomp_models.runtime.loading import tune_process

        tune_process()
        placing = {"device": device, "dtype": self.compute.dtype, "offload": self.compute.offload}
        settings = {**placing, **vars(self.sampling), **vars(self.extras)}
        return Composer.from_pretrained(self.checkpoint, self.base, self.vae, **settings)


def overridden[Settings](settings: Settings, options: Mapping[str, Any]) -> Settings:
    """A dataclass, with those of the options that are its fields and are not None."""
    names = [each.name for each in fields(settings)]  # type: ignore[arg-type]
    try:
        return replace(settings, **{name: options[name] for name in names if options.get(name) is not None})  # type: ignore[type-var]
    except ValueError as error:
        raise BootCompError(f"{str(error)[0].upper()}{str(error)[1:]}.") from None


def open_project() -> Project:
    try:
        return Project.open()
    except NotAProject as error:
        cure = "Change to a project's folder, or give both --checkpoint and --base."
        raise BootCompError(f"{str(error).splitlines()[0]}\n{cure}") from None


def project_setup(project: Project, checkpoint: Model | None = None) -> Setup:
    weights, settings = Weights(project), project.settings
    link = project.checkpoint / ENCODER  # a run may move it at any moment
    trained = link.resolve().parent if link.exists() else None
    own_encoder = Model(str(trained), "the project's encoder") if trained else None
    if not (chosen := checkpoint or own_encoder or weights.named("models.encoder")):
        raise BootCompError(
            "The project has no encoder yet.\n"
            "Run `bootcomp run --until composition_encoder` first, or name a checkpoint with --checkpoint."
        )
    own = composer_sampling(chosen)
    sampling = own if checkpoint else settings.composition.sampling.trained_as(own)
    names = [name for name, value in vars(settings.extras).items() if value and isinstance(value, str)]
    models = {name: weights.model(f"extras.{name}").name for name in names}
    if weights.trains_parser:  # it may not be there yet, and only try-on and poses need it
        models.setdefault("parser", str(project.checkpoint / PARSER))
    elif parser := weights.named("extras.parser") or weights.named("models.parser"):
        models["parser"] = parser.name
    extras = overridden(settings.extras, models)
    names = learnt_categories(chosen, ENCODER)
    if trained and not checkpoint and (start := weights.named("models.encoder")):
        with suppress(BootCompError):  # it still knows what it started from, if that is here to be asked
            start.locate([ENCODER], download=False)
            names = sorted({*names, *learnt_categories(start, ENCODER)})
    fit = learnt_fit(checkpoint, ENCODER) if checkpoint else settings.corpus.fit
    categories = LearntCategories("encoder", names, settings.categories)
    return Setup(chosen, weights.generator, weights.vae, sampling, extras, settings.compute, fit, categories)


def set_up(options: Mapping[str, Any]) -> Setup:
    """`options` are named after the fields of `Setup`, `ComposerSampling`, `Extras` and `Compute`."""
    named = {name: Model(options[name], f"--{name}") for name in ("checkpoint", "base", "vae") if options.get(name)}
    if "checkpoint" in named and "base" in named:
        checkpoint = named["checkpoint"]
        fit = learnt_fit(checkpoint, ENCODER)
        setup = Setup(checkpoint, named["base"], None, composer_sampling(checkpoint), fit=fit)
        if has_card(checkpoint, ENCODER):
            learnt = LearntCategories(
                "encoder", learnt_categories(checkpoint, ENCODER), Categories(extends="fashion-2")
            )
            setup = replace(setup, categories=learnt)
    else:
        setup = project_setup(open_project(), named.get("checkpoint"))
    if options.get("categories_as_typed"):
        setup = replace(setup, categories=None)
    compute = {name: options[name] for name in Compute.model_fields if options.get(name) is not None}
    parts = {
        "sampling": overridden(setup.sampling, options),
        "extras": overridden(setup.extras, options),
        "compute": setup.compute.model_copy(update=compute),
    }
    return overridden(setup, {**options, **named, **parts})


def weights_stamp(files: Iterable[Path]) -> str:
    """Tells other weights under the same names, without reading gigabytes."""
    return key_of([(path.stat().st_size, int(path.stat().st_mtime)) for path in files])
