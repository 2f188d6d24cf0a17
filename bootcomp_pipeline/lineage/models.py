"""An asset that is a trained model. Its key is the hash of what it is trained on and from, so nothing trains twice."""

import os
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import remove, written_aside
from bootcomp_models.files.history import History
from bootcomp_models.keys import key_of
from bootcomp_pipeline.lineage import rates, recipes
from bootcomp_pipeline.lineage.asset import Asset
from bootcomp_pipeline.lineage.origins import record_origins
from bootcomp_pipeline.lineage.run import Run
from bootcomp_pipeline.lineage.status import CURRENT, STALE, Result, Status
from bootcomp_pipeline.project.own_files import foreign_files
from bootcomp_pipeline.store.store import Store, frame
from bootcomp_pipeline.store.tables import MODELS


class ModelAsset(Asset):
    part: ClassVar[str]  # its folder in a checkpoint
    worker: ClassVar[str]  # "module:function"
    is_published: ClassVar[bool] = False  # whether `data/checkpoint` links to it
    expected_examples = 0  # its forecast sets this

    @property
    @abstractmethod
    def examples(self) -> pl.DataFrame: ...

    @property
    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """With `training_set` and `batch_size`."""

    @abstractmethod
    def train(self, run: Run) -> dict[str, Any]:
        """Returns what the worker reported, with its `steps`."""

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
                done = self.train(run)
                record_origins(self.project, key)
                metadata["steps"] = done["steps"]
                if samples := done["steps"] * recipe["batch_size"]:
                    metadata["samples per second"] = rates.record(self.store, self.job, samples, done["seconds"])
            if not foreign_files(self.project.data, progress):
                remove(progress)
        if self.is_published:
            self.publish()
        if history := History.read(self.folder):
            metadata |= {"loss": history, "published step": history.published_step, "held out": history.held_out}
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

    @property
    def is_trained_here(self) -> bool:
        return True

    @property
    def job(self) -> str:
        return self.part


def ancestors(store: Store, key: str) -> list[str]:
    """The project's own models that this one was fine-tuned from, the nearest first."""
    start = Path(recipes.look_up(store, recipes.look_up(store, key).get("start", "")).get("weights", "")).name
    is_own = start != key and "training_set" in recipes.look_up(store, start)
    return [start, *ancestors(store, start)] if is_own else []
