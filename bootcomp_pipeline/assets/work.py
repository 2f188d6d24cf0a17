"""What an asset's body does with: the project, its partition, and the workers."""

from typing import Any

import dagster as dg
import polars as pl

from bootcomp_models.keys import bytes_key
from bootcomp_pipeline.lineage.stage import JOB, Stage, in_shards
from bootcomp_pipeline.lineage.training import Plan
from bootcomp_pipeline.project import Project
from bootcomp_pipeline.store.tables import REJECTED
from bootcomp_pipeline.taus import tau_key
from bootcomp_pipeline.weights import Weights
from bootcomp_pipeline.workers.launching import launch
from bootcomp_pipeline.workers.task import Task


class ProjectResource(dg.ConfigurableResource):
    """The project's folder. Its settings are read anew by each step, so edits need no reload."""

    root: str

    def open(self) -> Project:
        return Project.open(self.root)


def version_of(keys: pl.Series) -> str:
    """A table's data version covers all its shards, so it does not depend on how a backfill groups them."""
    return bytes_key("".join(keys.sort()).encode())


def result(version: str, computed: int, reused: int, rejected: int = 0, **more: Any) -> dg.MaterializeResult:
    counts = {"computed": int(computed), "reused": int(reused), "rejected": rejected}
    return dg.MaterializeResult(data_version=dg.DataVersion(version), metadata={**counts, **more})


class Work:
    def __init__(self, context: dg.AssetExecutionContext, project: Project, by: str | None) -> None:
        self.context, self.project, self.store, self.weights = context, project, project.store, Weights(project)
        self._shards = context.partition_keys if by == "shard" else None

    @property
    def tau(self) -> str:
        return tau_key(self.context.partition_key)

    def mine(self, rows: pl.DataFrame, photo_column: str = "photo") -> pl.DataFrame:
        """The rows in this run's shards."""
        return rows.filter(in_shards(photo_column, self._shards, self.project.settings.corpus.shards))

    def launch(self, job: str, inputs: pl.DataFrame | None = None, **arguments: str) -> float:
        """Returns the seconds that the worker spent, without its start-up."""
        task = Task(self.project, job, arguments, pl.DataFrame() if inputs is None else inputs)
        return launch(self.context, task)["seconds"]

    def fill(self, stage: Stage) -> dict[str, float]:
        """Compute what this run's shards lack. Returns the throughput, if there was any work."""
        with self.store.lock(f"stage-{stage.table.name}"):
            pending = self.mine(stage.pending()).unique(JOB).sort("input")
            if pending.is_empty():
                return {}
            return {"inputs per second": round(len(pending) / self.launch(str(stage.table.name), pending), 2)}

    def compute(self, stage: Stage, before: int | None = None, **more: Any) -> dg.MaterializeResult:
        """Bring a row-wise asset up to date. `before` counts its rows, if the caller has already added some."""
        jobs = self.mine(stage.inputs)
        if before is None:
            before = len(stage.rows().join(jobs, on=JOB, how="semi"))
        more |= self.fill(stage)
        rows, outcomes = stage.rows(), stage.outcomes().join(jobs, on=JOB, how="semi")
        count, rejected = len(rows.join(jobs, on=JOB, how="semi")), len(outcomes.filter(outcome=REJECTED))
        more |= {"nothing found": len(outcomes) - rejected, "dagster/row_count": len(rows)}
        return result(version_of(rows["key"]), count - before, before, rejected, **more)

    def train(self, plan: Plan, examples: pl.DataFrame, **more: Any) -> dg.MaterializeResult:
        """Train the planned model, unless the store has it."""
        with self.store.lock(f"model-{plan.key}"):
            if is_new := not plan.folder(self.project).exists():
                plan.record(self.project)
                self.launch("training", examples, part=plan.part, key=plan.key)
        more |= {"examples": len(examples), "path": dg.MetadataValue.path(plan.folder(self.project))}
        return result(plan.key, is_new, not is_new, **more)
