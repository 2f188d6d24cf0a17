"""Computes a row-wise stage's pending inputs, shared among the ranks, with one model load for all shards."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl
from accelerate import Accelerator
from tqdm import tqdm

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.runtime.batching import Shrinking, each_or_error, full_batch, overlapped
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.lineage.stage import row_key
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store.store import frame
from bootcomp_pipeline.store.tables import INCOMPLETE, NOTHING_FOUND, OUTCOMES, REJECTED
from bootcomp_pipeline.workers.computation import Computation, Row
from bootcomp_pipeline.workers.computations import COMPUTATIONS
from bootcomp_pipeline.workers.task import Task

Result = tuple[Row, list[Row] | UnreadableImage]


def run(task: Task) -> None:
    accelerator = start_accelerator()
    compute_rows(accelerator, COMPUTATIONS[task.job](Weights(task.project), accelerator.device), task.inputs)


def compute_rows(accelerator: Accelerator, computation: Computation, inputs: pl.DataFrame) -> None:
    project, ranks = computation.project, accelerator.num_processes
    mine = _batches(computation, inputs)[accelerator.process_index :: ranks]
    finished, committed = list[Result](), time.monotonic()  # in whole batches
    bar = tqdm(
        desc=str(computation.table.name), total=len(inputs), unit="input", disable=not accelerator.is_main_process
    )
    try:
        for batch in _results(computation, mine) if mine else ():
            finished += batch
            bar.update(min(len(batch) * ranks, len(inputs) - bar.n))
            if time.monotonic() - committed >= project.settings.compute.commit_seconds:
                _commit(computation, finished)
                finished, committed = [], time.monotonic()
    finally:
        bar.close()
        _commit(computation, finished)


def _batches(computation: Computation, inputs: pl.DataFrame) -> list[pl.DataFrame]:
    """None crosses a shard. So ranks, machines and interruptions make the same batches, and the same rounding."""
    size = computation.size
    rows = computation.settings.compute.batch_size or full_batch(computation.device, size.height, size.width)
    shards = inputs.partition_by("shard") if "shard" in inputs.columns else [inputs]
    return [batch for shard in shards for batch in shard.iter_slices(rows)]


def _results(computation: Computation, batches: Sequence[pl.DataFrame]) -> Iterator[list[Result]]:
    shrinking = Shrinking()

    def compute(batch: pl.DataFrame) -> list[Result]:
        jobs = batch.to_dicts()
        return [*zip(jobs, each_or_error(partial(shrinking, computation), jobs), strict=True)]

    computation.expect(pl.concat(batches))
    return overlapped(compute, batches, computation.device) if computation.overlaps else map(compute, batches)


def _commit(computation: Computation, finished: Sequence[Result]) -> None:
    rows, outcomes = [], []
    for job, result in finished:
        lineage = {"key": row_key(job), "recipe": job["recipe"], "input": job["input"]}
        if isinstance(result, list) and result:
            rows += [{**lineage, **row} for row in result]
        else:
            outcome, reason = (REJECTED, str(result)) if result else (NOTHING_FOUND, computation.nothing)
            outcomes.append({**lineage, "stage": computation.table.name, "outcome": outcome, "reason": reason})
    for table, made in (computation.table, rows), (OUTCOMES, outcomes):
        computation.project.store.write(table, frame(table, made))
    computation.project.store.delete(INCOMPLETE, [row_key(job) for job, result in finished if isinstance(result, list)])
