"""The decomposer: BootComp, Section 3.1."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files import checkpoint
from bootcomp_models.files.checkpoint import DECOMPOSER
from bootcomp_models.files.hub import Model
from bootcomp_models.settings import DecomposerSampling, Training
from bootcomp_pipeline.assets.parsed_segments import ParsedSegments
from bootcomp_pipeline.assets.single_pair_corpus import SinglePairCorpus
from bootcomp_pipeline.lineage import Before, DiffusionAsset, Forecast, Result, Run, Status, recipes
from bootcomp_pipeline.lineage.sets import save_set, set_key
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.sources.listing import Entry
from bootcomp_pipeline.store.tables import TEST, TRAIN, TRAINING_SETS

_NO_PAIRS = (
    "There is no decomposer, and no training photo has a product photo to train one on.\n"
    'Add a source with pairs, or set models.decomposer to a checkpoint (the "released" preset uses the authors\').'
)


class DecompositionModel(DiffusionAsset):
    """The decomposer (Eq. 1): trained on the pairs, or the checkpoint that `models.decomposer` names."""

    group, upstream = "decomposition", (SinglePairCorpus, ParsedSegments)
    part, worker, is_published = DECOMPOSER, "bootcomp_pipeline.assets.training:run", True

    @cached_property
    def given(self) -> Model | None:
        return self.weights.named("models.decomposer")

    @property
    def is_trained_here(self) -> bool:
        return not self.given

    @property
    def training(self) -> Training:
        return self.settings.decomposition.training

    def ingredients(self) -> dict[str, Any]:
        if self.given:
            return {"given": self.key}
        start = {
            "backbone": self.weights.backbone(self.weights.base),
            "start": self.weights.denoiser(self.weights.base),
        }
        return self.training_settings(self.settings.decomposition.sampling) | start

    def preflight(self, entries: Sequence[Entry]) -> Iterator[Callable[[], object]]:
        def require_pairs() -> None:
            if not self.given and not any(entry.photo and entry.product and entry.split != TEST for entry in entries):
                raise BootCompError(_NO_PAIRS)

        yield from (require_pairs, lambda: self.weights.backbone(self.weights.base), self.ingredients)

    @cached_property
    def _pairs(self) -> pl.DataFrame:
        return self.of(SinglePairCorpus).complete_pairs().filter(split=TRAIN)

    @cached_property
    def examples(self) -> pl.DataFrame:
        if self._pairs.is_empty():
            raise BootCompError(_NO_PAIRS)
        if (matched := self.of(SinglePairCorpus).as_worn(self._pairs)).is_empty():
            raise BootCompError(
                f"No photo of the {len(self._pairs)} training pairs was found to show its product's category.\n"
                "Check the products' categories, and that models.parser suits these photos."
            )
        return matched.select(
            "photo", target="product", references=pl.concat_list("segment"), categories=pl.concat_list("category")
        )

    def examples_recipe(self) -> dict[str, str]:
        return {"training_set": set_key(TRAINING_SETS, self.examples)}

    @property
    def folder(self) -> Path:
        if self.given:
            return self.given.locate([DECOMPOSER], download=self.weights.download) / DECOMPOSER
        return super().folder

    @property
    def key(self) -> str:
        if not self.given:
            return super().key
        folder = self.folder.parent.resolve()
        is_pinned = folder == self.project.model_folder(folder.name).resolve()  # it keeps its key, and its garments
        return folder.name if is_pinned else self.weights.identity(self.given, [DECOMPOSER])

    @cached_property
    def key_in_use(self) -> str:
        """That of the given decomposer, or else of the one that was last trained, even if that is stale."""
        key = self.key if self.given else self.required_head()
        if not self.given and not (self.project.model_folder(key) / DECOMPOSER).exists():  # it was given, until now
            raise self.not_made()
        return key

    def model(self, key: str | None = None) -> Model:
        return self.given or Model(str(self.project.model_folder(key or self.key_in_use)), self.name)

    def sampling(self, key: str | None = None) -> DecomposerSampling:
        """The settings, under those that the decomposer was trained with."""
        return self.settings.decomposition.sampling.trained_as(checkpoint.decomposer_sampling(self.model(key)))

    def require_fitting(self) -> None:
        """A stale decomposer may draw, but not from pictures or latents of another kind than it learnt from."""
        if not self.given:
            size, trained = self.settings.decomposition.sampling, recipes.look_up(self.store, self.key_in_use)
            now = {"height": size.height, "width": size.width, "backbone": self.weights.backbone(self.weights.base)}
            if changes := ", ".join(recipes.differences(trained, now)):
                raise self.not_made(f"was trained for other settings ({changes})")

    def compare(self) -> Status:
        status = super().compare()
        status.notes += [f"given: {self.given.name}"] if self.given else []
        return status

    def make(self, run: Run) -> Result:
        if self.given:
            self.publish()
            self.head = key = self.key
            recipes.record(self.store, self.weights.names)
            return Result(key, 0, 1, metadata={"given": self.given.name})
        save_set(self.store, TRAINING_SETS, self.examples)
        result = super().make(run)
        result.metadata["pairs whose garment was not found"] = len(self._pairs) - len(self.examples)
        return result

    def forecast(self, status: Status, before: Before) -> Forecast:
        if self.given:
            return Forecast(0, status.rows)
        self.expected_examples = (pairs := before(SinglePairCorpus)).computed + pairs.reused
        if status.rows and not self.of(ParsedSegments).status.costly:  # other photos' segments play no part
            return self.remade(status, self.after(before, SinglePairCorpus))
        return super().forecast(status, before)

    def pin(self, undo: bool) -> str:
        """Pinning is only a setting: `models.decomposer` names the trained model's folder."""
        if not undo and self.settings.models.decomposer:
            return f"models.decomposer is already '{self.settings.models.decomposer}'."
        folder = "" if undo else f"./{self.project.model_folder(self.required_head()).relative_to(self.project.root)}"
        settings_file.set_model(self.project.root / settings_file.NAME, "decomposer", folder)
        return (
            f"Set models.decomposer to '{folder}'." if folder else "The decomposer will be trained on the pairs again."
        )
