"""Computes a row-wise stage's pending inputs, shared among the ranks, with one model load for all shards."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
from accelerate import Accelerator
from tqdm import tqdm

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.lineage.stage import row_key
from bootcomp_pipeline.store.store import Store, frame
from bootcomp_pipeline.store.tables import NOTHING_FOUND, OUTCOMES, REJECTED, Table
from bootcomp_pipeline.weights import Weights
from bootcomp_pipeline.workers.computation import Computation, Row
from bootcomp_pipeline.workers.computations import COMPUTATIONS
from bootcomp_pipeline.workers.task import Task

_COMMIT_SECONDS = 60


def run(task: Task) -> None:
    accelerator = start_accelerator()
    compute_rows(accelerator, COMPUTATIONS[task.job](Weights(task.project), accelerator.device), task.inputs)


def compute_rows(accelerator: Accelerator, computation: Computation, inputs: pl.DataFrame) -> None:
    project, table = computation.project, computation.table
    mine = inputs.gather_every(accelerator.num_processes, accelerator.process_index)
    rows: list[Row] = []
    outcomes: list[Row] = []
    committed = time.monotonic()
    bar = tqdm(desc=str(table.name), total=len(inputs), unit="input", disable=not accelerator.is_main_process)
    try:
        for batch in mine.iter_slices(project.settings.compute.batch_size):
            for job, result in _results(computation, batch.to_dicts()):
                lineage = {"key": row_key(job), "recipe": job["recipe"], "input": job["input"]}
                if isinstance(result, UnreadableImage):
                    outcomes.append({**lineage, "stage": table.name, "outcome": REJECTED, "reason": str(result)})
                elif not result:
                    outcomes.append(
                        {**lineage, "stage": table.name, "outcome": NOTHING_FOUND, "reason": computation.nothing}
                    )
                else:
                    rows += [{**lineage, **row} for row in result]
            bar.update(min(len(batch) * accelerator.num_processes, len(inputs) - bar.n))
            if time.monotonic() - committed > _COMMIT_SECONDS:
                _commit(project.store, table, rows, outcomes)
                committed = time.monotonic()
    finally:
        bar.close()
        _commit(project.store, table, rows, outcomes)


def _results(computation: Computation, jobs: Sequence[Row]) -> Iterator[tuple[Row, list[Row] | UnreadableImage]]:
    """One bad picture costs its batch a second try, one at a time."""
    results: Sequence[list[Row] | UnreadableImage]
    try:
        results = computation(jobs)
    except UnreadableImage as error:
        results = [error] if len(jobs) == 1 else [result for job in jobs for _, result in _results(computation, [job])]
    return zip(jobs, results, strict=True)


def _commit(store: Store, table: Table, *pending: list[dict[str, Any]]) -> None:
    for target, rows in zip((table, OUTCOMES), pending, strict=True):
        store.write(target, frame(target, rows))
        rows.clear()
