"""A model that the diffusion training loop trains: its held-out examples, and the states that it can go on from."""

import json
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from bootcomp_models.files.checksums import damaged_files
from bootcomp_models.settings import Sampling, Training
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.lineage.models import ModelAsset
from bootcomp_pipeline.lineage.run import Run
from bootcomp_pipeline.lineage.sets import column_key
from bootcomp_pipeline.lineage.validation import held_out_photos
from bootcomp_pipeline.store.tables import MODELS

_VERSION = 1
_COPIES = 16  # of the weights: the model, and with Adam's state, a saved state and up to four checkpoints
_LORA_COPIES = 1.6  # an adapter's checkpoints are 4% of those, and the model may be saved whole


class DiffusionAsset(ModelAsset):
    @property
    @abstractmethod
    def training(self) -> Training: ...

    @abstractmethod
    def examples_recipe(self) -> dict[str, str]:
        """Hashes of its examples, among them `training_set`."""

    def training_settings(self, sampling: Sampling) -> dict[str, Any]:
        shape = {"height": sampling.height, "width": sampling.width, **sampling.learnt()}
        return {"version": _VERSION, **shape, "fit": self.settings.corpus.fit, **self.training.outcome()}

    @cached_property
    def _is_held_out(self) -> pl.Series:
        photos = held_out_photos(self.store, self.examples, self.training.held_out_share)
        return self.examples["photo"].is_in(photos).alias("held_out")

    @property
    def _planned(self) -> Training:
        return self.training.planned(self.part, int((~self._is_held_out).sum()))

    @cached_property
    def recipe(self) -> dict[str, Any]:
        recipe = {**self.examples_recipe(), **self.ingredients()}
        if self._is_held_out.any():
            recipe["held_out"] = column_key(self.examples["photo"].filter(self._is_held_out))
        return recipe | ({"most_steps": self._planned.steps} if self.training.steps == "auto" else {})

    def _earlier_state(self) -> str | None:
        """The model whose saved state is furthest along this one's own course."""
        if self.training.steps == "auto":
            return None
        own, found = json.loads(json.dumps(self.recipe)) | {"steps": None}, dict[tuple[int, Path], str]()
        for key in self.store.read(MODELS).filter(part=self.part, training_set=own["training_set"])["key"]:
            if recipes.look_up(self.store, key) | {"steps": None} == own:
                found |= {(int(each.name[5:]), each): key for each in self.project.state_folder(key).glob("step-*")}
        usable = (state for state in sorted(found, reverse=True) if state[0] <= self.training.shared_steps)
        return next((found[state] for state in usable if not damaged_files(state[1])), None)

    def train(self, run: Run) -> dict[str, Any]:
        arguments = {"part": self.part, "key": self.key, "seed": self.recipe["seed"], "earlier": self._earlier_state()}
        return run.launch("training", self.worker, self.examples.with_columns(self._is_held_out), **arguments)

    def units(self, computed: int) -> int:
        """Samples."""
        return computed * self.training.planned(self.part, self.expected_examples).step_count * self.training.batch_size

    def bytes_for(self, computed: int) -> float:
        """While it trains: the model, its checkpoints and its saved state."""
        return (
            computed and (_LORA_COPIES if self.training.method == "lora" else _COPIES) * self.weights.denoiser_bytes()
        )
