"""The garment encoder: BootComp, Section 3.2."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import polars as pl

from bootcomp_models.files.checkpoint import ENCODER
from bootcomp_models.keys import key_of
from bootcomp_models.settings import Training
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet, single_garment_warning
from bootcomp_pipeline.assets.filtered_multi_garment_set.ablations import training_of
from bootcomp_pipeline.assets.parsed_segments import GARMENTS_PER_PHOTO
from bootcomp_pipeline.lineage import Asset, Before, DiffusionAsset, Forecast, Result, Run, Status
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.project.project import as_setting
from bootcomp_pipeline.project.weights import LARGE_MODEL_BYTES
from bootcomp_pipeline.sources.listing import Entry

_LATENT_BYTES_PER_PIXEL, _PROMPT_BYTES = 0.25, 320_000


class TrainedEncoder(DiffusionAsset):
    """The garment encoder (Eq. 4), trained on one tau's set through the frozen generator."""

    group = "composition"
    upstream: ClassVar[tuple[type[Asset], ...]] = (FilteredMultiGarmentSet, Captions)
    by: ClassVar[Literal["tau"] | None] = "tau"
    part, worker = ENCODER, "bootcomp_pipeline.assets.training:run"

    @property
    def training(self) -> Training:
        return training_of(self)

    def generator(self) -> dict[str, str]:
        generator = self.weights.generator
        return {"backbone": self.weights.backbone(generator), "generator": self.weights.denoiser(generator)}

    def ingredients(self) -> dict[str, Any]:
        generator, start = self.generator(), self.weights.encoder_start()
        return {**self.training_settings(self.weights.composer_sampling()), **generator, "start": start}

    def preflight(self, entries: Sequence[Entry]) -> Iterator[Callable[[], object]]:
        yield from (self.generator, self.weights.encoder_start)

    @cached_property
    def examples(self) -> pl.DataFrame:
        return self.of(Captions).captioned_set()

    def examples_recipe(self) -> dict[str, str]:
        return {"training_set": self.examples["set"][0], "captions": key_of(self.examples["caption"].to_list())}

    def forecast(self, status: Status, before: Before) -> Forecast:
        self.expected_examples = (kept := before(FilteredMultiGarmentSet)).computed + kept.reused
        return super().forecast(status, before)

    def bytes_for(self, computed: int) -> float:
        """With the cached latents and prompts."""
        size, is_large = self.settings.composition.sampling, self.weights.denoiser_bytes() > LARGE_MODEL_BYTES
        each = (1 + GARMENTS_PER_PHOTO) * size.height * size.width * _LATENT_BYTES_PER_PIXEL + _PROMPT_BYTES * is_large
        return super().bytes_for(computed) + computed * self.expected_examples * each

    def _settle_start(self) -> None:
        """If `models.encoder` is the project's own checkpoint, names the model that is there, before it is replaced."""
        project, start = self.project, self.weights.named("models.encoder")
        if start and project.path(self.settings.models.encoder).resolve() == project.checkpoint.resolve():
            folder = os.path.join(".", as_setting(project.root, Path(start.name)))  # noqa: PTH118
            settings_file.set_model(project.root / settings_file.NAME, "encoder", folder)

    def make(self, run: Run) -> Result:
        self._settle_start()
        if warning := single_garment_warning(self.examples):
            run.warn(warning)
        return super().make(run)
