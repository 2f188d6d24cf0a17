"""What an asset's body works with: the project, its partition, and the workers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import dagster as dg
import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import remove
from bootcomp_pipeline.lineage import rates, recipes
from bootcomp_pipeline.lineage.sets import column_key
from bootcomp_pipeline.lineage.stage import JOB, Stage, shard_of
from bootcomp_pipeline.lineage.training import Plan
from bootcomp_pipeline.orchestration import launching
from bootcomp_pipeline.orchestration.cluster.spreading import spread
from bootcomp_pipeline.orchestration.instance import owning
from bootcomp_pipeline.project.own_files import foreign_files
from bootcomp_pipeline.project.project import BROKER, Project
from bootcomp_pipeline.project.taus import tau_key
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store.tables import REJECTED
from bootcomp_pipeline.workers.task import Task

_MOST_FAILED_SHARDS = 3  # with more, the fault is hardly theirs


class ProjectResource(dg.ConfigurableResource):
    """The project's folder. Its settings are read anew by each step, so edits need no reload."""

    root: str

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        """Dagster calls this before a run queues for the devices. A sensor has no run."""
        with owning(context.instance, context.run.run_id) if context.instance and context.run else nullcontext():
            yield self

    def open(self) -> Project:
        return Project.open(self.root)


def result(version: str, computed: int, reused: int, rejected: int = 0, /, **more: Any) -> dg.MaterializeResult:
    """A table's `version` covers all its shards, so that it does not depend on how a backfill groups them."""
    counts = {"computed": int(computed), "reused": int(reused), "rejected": rejected}
    return dg.MaterializeResult(data_version=dg.DataVersion(version), metadata={**counts, **more})


class Work:
    def __init__(self, context: dg.AssetExecutionContext, project: Project, shards: int | None) -> None:
        self.context, self.project, self.store, self.weights = context, project, project.store, Weights(project)
        self._shards = shards

    @property
    def tau(self) -> str:
        return tau_key(self.context.partition_key)

    def mine(self, rows: pl.DataFrame, photo_column: str = "photo") -> pl.DataFrame:
        """The rows in this run's shards."""
        if self._shards is None or len(self.context.partition_keys) == self._shards:
            return rows
        return rows.filter(self._shard(photo_column).is_in(self.context.partition_keys))

    def _shard(self, photo_column: str = "photo") -> pl.Expr:
        return shard_of(photo_column, self._shards) if self._shards else pl.lit("").alias("shard")

    def launch(self, job: str, inputs: pl.DataFrame | None = None, **arguments: Any) -> float:
        """Returns the seconds that the worker spent, without its start-up."""
        recipes.record(self.store, self.weights.names)
        task = Task(self.project, job, arguments, pl.DataFrame() if inputs is None else inputs)
        if self._shards and os.environ.get(BROKER) and "shard" in task.inputs.columns:
            return spread(self.context, task)
        return launching.launch(self.context, task)["seconds"]

    def fill(self, stage: Stage) -> dict[str, float]:
        """Compute what this run's shards lack, and return the throughput if there was any work.

        When a worker crashes, the shard that it was in is retried alone. If that fails too, the others go on.
        """
        job, settled, failed, facts = str(stage.table.name), set[str](), list[str](), {}

        def pending() -> pl.DataFrame:
            stage.reload()
            rows = self.mine(stage.pending()).with_columns(self._shard()).filter(~pl.col("shard").is_in(settled))
            return rows.sort("shard", "input").unique(JOB, maintain_order=True)

        if self.mine(stage.pending()).is_empty():
            return {}
        with self.store.lock(f"stage-{job}"):
            recipes.record(self.store, stage.recipes)
            while len(failed) < _MOST_FAILED_SHARDS and len(inputs := pending()):
                try:
                    facts = {"inputs per second": rates.record(self.store, job, len(inputs), self.launch(job, inputs))}
                    break
                except launching.WorkerCrashed as crash:
                    self.context.log.warning(str(crash))
                if len(inputs := pending()):
                    settled.add(suspect := inputs["shard"][0])
                    try:
                        self.launch(job, inputs.filter(shard=suspect))
                    except launching.WorkerCrashed:
                        failed.append(suspect)
            stage.reload()
            self.store.set_head(stage.failure_head, None, " ".join(failed) or None)
        if failed:
            raise BootCompError(
                f"{stage.asset} {stage.holdup()}. The worker's output is above.\n"
                "Everything downstream waits for this. Finished rows are kept, so running again tries only the rest."
            )
        return facts

    def compute(self, stage: Stage, before: int | None = None, **more: Any) -> dg.MaterializeResult:
        """Bring a row-wise asset up to date. `before` counts its rows, if the caller has already added some."""
        if before is None:
            before = len(self.mine(stage.rows()))
        more |= self.fill(stage)
        rows, outcomes = stage.rows(), stage.outcomes().join(self.mine(stage.inputs), on=JOB, how="semi")
        rejected = len(outcomes.filter(outcome=REJECTED))
        more |= {"nothing found": len(outcomes) - rejected, "dagster/row_count": len(rows)}
        return result(column_key(rows["key"].sort()), len(self.mine(rows)) - before, before, rejected, **more)

    def train(self, plan: Plan, examples: pl.DataFrame, **more: Any) -> dg.MaterializeResult:
        """Train the planned model, unless the store has it."""
        with self.store.lock(f"model-{plan.key}"):
            if is_new := not plan.folder(self.project).exists():
                plan.record(self.project)
                resumed = self.project.progress_folder(plan.key).exists()
                seconds = self.launch("training", examples, part=plan.part, key=plan.key, seed=plan.recipe["seed"])
                if not resumed:
                    samples = plan.recipe["steps"] * plan.recipe["batch_size"]
                    more["samples per second"] = rates.record(self.store, plan.part, samples, seconds)
            if not foreign_files(self.project.data, progress := self.project.progress_folder(plan.key)):
                remove(progress)
        more |= {"examples": len(examples), "path": dg.MetadataValue.path(plan.folder(self.project))}
        return result(plan.key, is_new, not is_new, **more)
