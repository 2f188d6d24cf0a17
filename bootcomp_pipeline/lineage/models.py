"""An asset that is a trained model. Its key is the hash of what it is trained on and from, so nothing trains twice."""

import os
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import remove, written_aside
from bootcomp_models.keys import key_of
from bootcomp_models.settings import Sampling, Training
from bootcomp_pipeline.lineage import rates, recipes
from bootcomp_pipeline.lineage.asset import Asset
from bootcomp_pipeline.lineage.run import Run
from bootcomp_pipeline.lineage.status import CURRENT, STALE, Result, Status
from bootcomp_pipeline.project.own_files import foreign_files
from bootcomp_pipeline.store.store import frame
from bootcomp_pipeline.store.tables import MODELS

_VERSION = 1


class ModelAsset(Asset):
    part: ClassVar[str]  # its folder in a checkpoint
    worker: ClassVar[str]  # "module:function"
    is_published: ClassVar[bool] = False  # whether `data/checkpoint` links to it

    @property
    @abstractmethod
    def examples(self) -> pl.DataFrame: ...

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
    def recipe(self) -> dict[str, Any]:
        return {**self.examples_recipe(), **self.ingredients()}

    @property
    def key(self) -> str:
        return key_of(self.part, self.recipe)

    @property
    def folder(self) -> Path:
        return self.project.model_folder(self.key) / self.part

    def compare(self) -> Status:
        status = self.compare_head(lambda: (self.key, int(not self.folder.exists())))
        status.costly = bool(status.left)
        if status.left and (made := self.head) not in (None, self.key):
            status.why = ", ".join(recipes.differences(recipes.look_up(self.store, made), self.recipe))
        link = self.project.checkpoint / self.part
        if self.is_published and status.state == CURRENT and link.resolve() != self.folder.resolve():
            status.state, status.why = STALE, f"{link} does not link to it"
        return status

    def make(self, run: Run) -> Result:
        """Trains it, unless the store has it."""
        key, recipe, metadata = self.key, self.recipe, {"examples": len(self.examples), "path": self.folder}
        with self.store.lock(f"model-{key}"):
            progress = self.project.progress_folder(key)
            if is_new := not self.folder.exists():
                self.store.write(MODELS, frame(MODELS, [{**recipe, "key": key, "part": self.part}]))
                recipes.record(self.store, {key: recipe})
                is_resumed = progress.exists()
                seconds = run.launch(
                    "training", self.worker, self.examples, part=self.part, key=key, seed=recipe["seed"]
                )
                if not is_resumed:
                    samples = recipe["steps"] * recipe["batch_size"]
                    metadata["samples per second"] = rates.record(self.store, self.part, samples, seconds)
            if not foreign_files(self.project.data, progress):
                remove(progress)
        if self.is_published:
            self.publish()
        self.head = key
        return Result(key, is_new, not is_new, metadata=metadata)

    def publish(self) -> None:
        """Makes it that part of the project's checkpoint."""
        if (link := self.project.checkpoint / self.part).exists() and not link.is_symlink():
            if link.samefile(self.folder):
                return
            raise BootCompError(f"{link} should be a link that BootComp manages. Move it away, and run again.")
        inside = self.folder.is_relative_to(self.project.root)  # then a relative link, so that the project can move
        with written_aside(link) as aside:
            aside.symlink_to(os.path.relpath(self.folder, link.parent) if inside else self.folder)

    def seconds_for(self, computed: int) -> float | None:
        training = self.training
        return rates.seconds_for(self.store, self.part, computed * training.steps * training.batch_size)
