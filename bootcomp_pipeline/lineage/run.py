"""What an asset is given while it is made: its shards, and the workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.lineage import rates, recipes
from bootcomp_pipeline.lineage.stage import JOB, Stage, shard_of
from bootcomp_pipeline.lineage.task import Task, WorkerCrashed
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store.tables import FAILED_SHARDS

_MOST_FAILED_SHARDS = 3  # with more, the fault is hardly theirs


@dataclass(frozen=True)
class Run:
    weights: Weights
    start: Callable[[Task], dict[str, Any]]  # runs a task. It gives what the worker returned, and its "seconds".
    warn: Callable[[str], None]
    shard_count: int | None = None  # if the asset has shards
    shards: Sequence[str] = ()

    def mine(self, rows: pl.DataFrame, photo_column: str = "photo") -> pl.DataFrame:
        """The rows in this run's shards."""
        if self.shard_count in (None, len(self.shards)):
            return rows
        return rows.filter(self._shard(photo_column).is_in(self.shards))

    def _shard(self, photo_column: str = "photo") -> pl.Expr:
        return shard_of(photo_column, self.shard_count) if self.shard_count else pl.lit("").alias("shard")

    def launch(self, job: str, function: str, inputs: pl.DataFrame | None = None, **arguments: Any) -> dict[str, Any]:
        """`function` is "module:name". A worker calls it with the `Task`."""
        project = self.weights.project
        recipes.record(project.store, self.weights.names)
        return self.start(Task(project, job, function, arguments, pl.DataFrame() if inputs is None else inputs))

    def fill(self, stage: Stage) -> dict[str, Any]:
        """Computes what this run's shards lack, and returns the throughput if there was any work.

        When a worker crashes, the shard that it was in is retried alone. If that fails too, the others go on.
        """
        store, job, settled, failed, facts = stage.store, stage.table.name, set[str](), list[str](), {}

        def pending() -> pl.DataFrame:
            stage.reload()
            rows = self.mine(stage.pending()).with_columns(self._shard()).filter(~pl.col("shard").is_in(settled))
            return rows.sort("shard", "input").unique(JOB, maintain_order=True)

        def launch(inputs: pl.DataFrame) -> float:
            return self.launch(job, "bootcomp_pipeline.workers.rows:run", inputs, worker=stage.worker)["seconds"]

        if self.mine(stage.pending()).is_empty():
            return {}
        with store.lock(f"stage-{job}"):
            recipes.record(store, stage.recipes)
            while len(failed) < _MOST_FAILED_SHARDS and len(inputs := pending()):
                try:
                    facts = {"inputs per second": rates.record(store, job, len(inputs), launch(inputs))}
                    break
                except WorkerCrashed as crash:
                    self.warn(str(crash))
                if len(inputs := pending()):
                    settled.add(suspect := inputs["shard"][0])
                    try:
                        launch(inputs.filter(shard=suspect))
                    except WorkerCrashed as crash:
                        self.warn(str(crash))
                        failed.append(suspect)
            stage.reload()
            store.put(FAILED_SHARDS, job, " ".join(failed) or None)
        if failed:
            raise BootCompError(
                f"{stage.name} {stage.work_left()}. The worker's output is above.\n"
                "Everything downstream waits for this. Finished rows are kept, so running again tries only the rest."
            )
        return facts
