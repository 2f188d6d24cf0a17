"""The models that a project's settings name, and the identity of their weights. Does not import torch."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bootcomp_models.diffusion.backbones import family_of
from bootcomp_models.errors import BootCompError
from bootcomp_models.files import checkpoint
from bootcomp_models.files.atomic import write_whole
from bootcomp_models.files.dreamsim_weights import adapter_files
from bootcomp_models.files.hub import ADAPTER, WHOLE, Model, format_in
from bootcomp_models.keys import file_key, key_of
from bootcomp_models.settings import ComposerSampling
from bootcomp_pipeline.project.licences import licence_of_model
from bootcomp_pipeline.project.locations import stamp_of
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.settings import DREAMSIM, INCEPTION, LPIPS, TRAINED

DREAMSIM_SETTING = "scorer.dreamsim_folder"
LARGE_MODEL_BYTES = 1e9  # a denoiser of more than this needs a GPU
_CHECKPOINT_PARTS = {"models.decomposer": checkpoint.DECOMPOSER, "models.encoder": checkpoint.ENCODER}


def public_name(name: object) -> str:
    """Pictures and cards travel, so they name a model without the folders of this machine."""
    parts = str(name).split(" with ")  # a base and its VAE
    return " with ".join(
        Path(part).resolve().name if part[:1] == "/" or os.path.lexists(part) else part for part in parts
    )


@dataclass(frozen=True)
class Weights:
    """Asking for an identity fetches the model if need be, and raises if it cannot be had."""

    project: Project
    download: bool = True
    options: Mapping[str, str] = field(default_factory=dict)  # the command's options that stand for settings
    names: dict[str, dict[str, Any]] = field(default_factory=dict)  # of the identities given out so far

    @property
    def trains_parser(self) -> bool:
        return self.project.settings.models.parser == TRAINED

    def is_made_here(self, setting: str) -> bool:
        """So that it cannot be fetched before a run."""
        return setting == "models.parser" and self.trains_parser

    def named(self, setting: str) -> Model | None:
        """The model that a setting such as "models.vae" names, if it names one."""
        section, _, key = setting.partition(".")
        name: str = getattr(getattr(self.project.settings, section), key)
        if self.is_made_here(setting):
            if not (link := self.project.checkpoint / checkpoint.PARSER).exists():
                raise BootCompError("The parser has not been trained.\nRun `bootcomp run --until parser_model` first.")
            name = str(link.resolve())
        elif name and (self.project.path(name).exists() or name.startswith((".", "~"))):
            name = str(self._settled(setting, self.project.path(name)))
        return Model(name, self.options.get(setting, setting)) if name else None

    def _settled(self, setting: str, path: Path) -> Path:
        """The project's own checkpoint is only links, which runs move. It stands for the model that is there now."""
        part = _CHECKPOINT_PARTS.get(setting)
        if not part or path.resolve() != self.project.checkpoint.resolve():
            return path
        link = self.project.checkpoint / part
        if not link.exists():
            raise BootCompError(
                f"{self.options.get(setting, setting)} names the project's own checkpoint, which has no "
                f"{checkpoint.PART_NAMES[part]} now.\nLeave it empty until a run has made one."
            )
        return Path(os.path.normpath(link.parent / link.readlink())).parent if link.is_symlink() else path

    def model(self, *settings: str) -> Model:
        """The first of these that is set."""
        if model := next(filter(None, map(self.named, settings)), None):
            return model
        raise Model("", settings[-1]).error("the setting is empty")

    @property
    def base(self) -> Model:
        return self.model("models.base")

    @property
    def generator(self) -> Model:
        return self.model("models.generator", "models.base")

    @property
    def vae(self) -> Model | None:
        return self.named("models.vae")

    def identity(self, model: Model, parts: Sequence[str] = WHOLE) -> str:
        """A hash of the files' contents, so that a model can be moved or renamed without recomputing anything."""
        return self._named(self._hash(model.files(parts, download=self.download)), model.name)

    def _named(self, identity: str, name: str) -> str:
        if self.names.get(identity, {}).get("weights") != name:
            parts = name.split(" with ")
            self.names[identity] = {
                "weights": name,
                "licences": {each: licence_of_model(self.project, each) for each in parts},
            }
        return identity

    def of(self, setting: str) -> str:
        return self.identity(self.model(setting))

    def backbone(self, base: Model) -> str:
        """All that surrounds the base's denoiser: text encoders, scheduler and VAE."""
        surroundings = self.identity(base, family_of(base, download=self.download).SURROUNDINGS)
        key = key_of(surroundings, self.identity(self.vae) if self.vae else self.identity(base, ["vae"]))
        return self._named(key, f"{base.name} with {self.vae.name}" if self.vae else base.name)

    def denoiser_folder(self, base: Model) -> str:
        return family_of(base, download=self.download).DENOISER

    def denoiser(self, base: Model) -> str:
        return self.identity(base, [self.denoiser_folder(base)])

    def denoiser_bytes(self) -> int:
        """In float32. The base's own may not be needed, and so not be here, if the encoder starts from another."""
        start, part = self.named("models.encoder"), checkpoint.ENCODER
        if not start or format_in(start.locate([part], download=self.download) / part) == ADAPTER:
            start, part = self.base, self.denoiser_folder(self.base)
        files = start.files([part], download=self.download)
        return sum(path.stat().st_size * (1 + (".fp16" in path.name)) for path in files)

    def encoder_start(self) -> str:
        start = self.named("models.encoder")
        return self.identity(start, [checkpoint.ENCODER]) if start else self.denoiser(self.base)

    @property
    def dreamsim_folder(self) -> Path:
        return self.project.path(self.project.settings.scorer.dreamsim_folder)

    @property
    def scorer_name(self) -> str:
        return self.project.settings.scorer.name

    def scorer(self) -> str:
        scorer = self.project.settings.scorer
        if scorer.model == LPIPS:
            return self._named(key_of(LPIPS, self.of("models.lpips")), LPIPS)
        if scorer.model != DREAMSIM:
            return self.of("scorer.model")
        files = adapter_files(scorer.dreamsim_variant, self.dreamsim_folder, DREAMSIM_SETTING, download=self.download)
        return self._named(self._hash(files), self.scorer_name)

    def judges(self, *, with_parser: bool = True) -> list[str]:
        """The models behind a report's metrics, but for the standard Inception, of which there is only one."""
        settings = ["evaluation.dino_model", "evaluation.fid_model", "models.lpips"]
        settings += ["models.parser"] * bool(with_parser and self.named("models.parser"))
        judges = [self.of(setting) for setting in settings if self.model(setting).name != INCEPTION]
        if dift := self.named("evaluation.dift_model"):
            family = family_of(dift, download=self.download)
            judges += [self.identity(dift, [*family.SURROUNDINGS, "vae", family.DENOISER])]
        return judges

    def composer_sampling(self) -> ComposerSampling:
        """What a new encoder is trained for: the settings, under those of the checkpoint that it starts from."""
        sampling = self.project.settings.composition.sampling
        if not (start := self.named("models.encoder")):
            return sampling
        start.locate([checkpoint.ENCODER], download=self.download)
        return sampling.trained_as(checkpoint.composer_sampling(start))

    def _hash(self, files: Sequence[Path]) -> str:
        """Hashing SDXL means reading gigabytes, so each file's hash is kept until the file changes."""
        memo_path = self.project.data / "cache" / "weights.json"
        memo = json.loads(memo_path.read_bytes()) if memo_path.exists() else {}
        stamps = [f"{path.resolve()}/{stamp_of(str(path))}" for path in files]
        if new := {stamp: file_key(path) for stamp, path in zip(stamps, files, strict=True) if stamp not in memo}:
            memo |= new
            write_whole(memo_path, json.dumps(memo))
        return key_of([(path.name, memo[stamp]) for path, stamp in zip(files, stamps, strict=True)])
