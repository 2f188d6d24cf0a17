"""Computes a row-wise stage's pending inputs, shared among the ranks, with one model load for all shards."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl
from accelerate import Accelerator
from tqdm import tqdm

from bootcomp_models.batching import Shrinking, each_or_error, full_batch, overlapped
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
        for batch in _results(computation, mine) if len(mine) else ():
            for job, result in batch:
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


def _results(computation: Computation, inputs: pl.DataFrame) -> Iterator[list[tuple[Row, list[Row] | UnreadableImage]]]:
    size, shrinking = computation.size, Shrinking()
    rows = computation.settings.compute.batch_size or full_batch(computation.device, size.height, size.width)

    def compute(batch: pl.DataFrame) -> list[tuple[Row, list[Row] | UnreadableImage]]:
        jobs = batch.to_dicts()
        return [*zip(jobs, each_or_error(partial(shrinking, computation), jobs), strict=True)]

    computation.expect(inputs)
    batches = inputs.iter_slices(rows)
    return overlapped(compute, batches) if computation.overlaps else map(compute, batches)


def _commit(store: Store, table: Table, *pending: list[dict[str, Any]]) -> None:
    for target, rows in zip((table, OUTCOMES), pending, strict=True):
        store.write(target, frame(target, rows))
        rows.clear()
