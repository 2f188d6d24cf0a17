"""Hands a stage's pending inputs to the cluster, and notices shards that a dead worker took with it."""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import dagster as dg
from filelock import FileLock

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.lineage.task import Task, WorkerCrashed
from bootcomp_pipeline.orchestration.cluster.broker import busy_workers, celery_app
from bootcomp_pipeline.orchestration.instance import fail_abandoned_runs
from bootcomp_pipeline.store.locks import is_held
from bootcomp_pipeline.workers.lifeline import run_child

_OWNER_LOCK = "owner.lock"
HANDED_OUT = "handed-out"  # a file. Until it appears, the job is still starting and no shard can be lost.


def require_owner(folder: Path) -> None:
    """A shard whose command has gone must free its GPU. The next command hands it out again."""
    if not is_held(folder / _OWNER_LOCK):
        raise WorkerCrashed("The command that asked for this shard has gone.")


def spread(context: dg.AssetExecutionContext, task: Task) -> float:
    """Returns the seconds that it took. Raises `WorkerCrashed` if some shards are left, as a local worker would."""
    patience, started = task.project.settings.compute.patience_seconds, time.monotonic()
    last_busy = started

    def look() -> None:
        """Celery never reports a worker that was killed. But once all the others are idle, nothing more will happen."""
        nonlocal last_busy
        if any((workers := busy_workers()).values()) or not (folder / HANDED_OUT).exists():
            last_busy = time.monotonic()
        elif time.monotonic() - last_busy > patience:
            if not workers:
                raise BootCompError(
                    f"No worker has answered for {patience} s. Start some with `bootcomp worker`, and run again."
                )
            raise WorkerCrashed(f"A worker was lost with a shard of {task.job}.")

    celery_app()
    with task.project.task_folder(shared=True) as folder, FileLock(folder / _OWNER_LOCK):
        for (shard,), inputs in task.inputs.partition_by("shard", as_dict=True).items():
            (folder / shard).mkdir()
            replace(task, inputs=inputs).save(folder / shard)
        command = [sys.executable, "-m", "bootcomp_pipeline.orchestration.cluster.job", str(folder), task.job]
        try:
            status = run_child(command, {**os.environ, "DAGSTER_HOME": str(task.project.dagster_home)}, folder, look)
        finally:
            fail_abandoned_runs(context.instance)
    if status:
        raise WorkerCrashed(f"Some shards of {task.job} failed. The run of that name in the Dagster UI has their logs.")
    return time.monotonic() - started
