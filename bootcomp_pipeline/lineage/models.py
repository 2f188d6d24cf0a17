"""An asset that is a trained model. Its key is the hash of what it is trained on and from, so nothing trains twice."""

import json
import os
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import remove, written_aside
from bootcomp_models.files.checksums import damaged_files
from bootcomp_models.files.history import History
from bootcomp_models.keys import key_of
from bootcomp_models.settings import Sampling, Training
from bootcomp_pipeline.lineage import rates, recipes
from bootcomp_pipeline.lineage.asset import Asset
from bootcomp_pipeline.lineage.run import Run
from bootcomp_pipeline.lineage.sets import column_key
from bootcomp_pipeline.lineage.status import CURRENT, STALE, Result, Status
from bootcomp_pipeline.lineage.validation import held_out_photos
from bootcomp_pipeline.project.own_files import foreign_files
from bootcomp_pipeline.store.store import Store, frame
from bootcomp_pipeline.store.tables import MODELS

_VERSION = 1
_COPIES = 16  # of the weights: the model, and with Adam's state, a saved state and up to four checkpoints
_LORA_COPIES = 1.6  # an adapter's checkpoints are 4% of those, and the model may be saved whole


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
                arguments = {"part": self.part, "key": key, "seed": recipe["seed"], "earlier": self._earlier_state()}
                done = run.launch("training", self.worker, self.examples.with_columns(self._is_held_out), **arguments)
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

    def units(self, computed: int) -> int:
        """Samples."""
        return computed * self.training.planned(self.part, self.expected_examples).step_count * self.training.batch_size

    def bytes_for(self, computed: int) -> float:
        """While it trains: the model, its checkpoints and its saved state."""
        return (
            computed and (_LORA_COPIES if self.training.method == "lora" else _COPIES) * self.weights.denoiser_bytes()
        )


def ancestors(store: Store, key: str) -> list[str]:
    """The project's own models that this one was fine-tuned from, the nearest first."""
    start = Path(recipes.look_up(store, recipes.look_up(store, key).get("start", "")).get("weights", "")).name
    is_own = start != key and "training_set" in recipes.look_up(store, start)
    return [start, *ancestors(store, start)] if is_own else []
