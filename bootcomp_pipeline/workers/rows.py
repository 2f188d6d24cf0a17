"""Computes a row-wise stage's pending inputs, shared among the ranks, with one model load for all shards."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pkgutil import resolve_name

import polars as pl
from accelerate import Accelerator
from tqdm import tqdm

from bootcomp_models.errors import NobodyFound, SeveralPeople, UnreadableImage
from bootcomp_models.runtime.batching import Shrinking, each_or_error, full_batch, overlapped
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.lineage.stage import row_key
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.store.store import frame
from bootcomp_pipeline.store.tables import INCOMPLETE, NOTHING_FOUND, OUTCOMES, REJECTED, UNSUITABLE
from bootcomp_pipeline.workers.worker import Row, Worker

_FINAL = {list: NOTHING_FOUND, NobodyFound: NOTHING_FOUND, SeveralPeople: UNSUITABLE}  # not worth another try

Result = tuple[Row, list[Row] | UnreadableImage]


def run(task: Task) -> None:
    with importing():
        kind = resolve_name(task.arguments["worker"])
    accelerator = start_accelerator()
    compute_rows(accelerator, kind(Weights(task.project), accelerator.device), task.inputs)


def compute_rows(accelerator: Accelerator, worker: Worker, inputs: pl.DataFrame) -> None:
    project, ranks = worker.project, accelerator.num_processes
    mine = _batches(worker, inputs)[accelerator.process_index :: ranks]
    finished, committed = list[Result](), time.monotonic()  # in whole batches
    bar = tqdm(desc=worker.table.name, total=len(inputs), unit="input", disable=not accelerator.is_main_process)
    try:
        for batch in _results(worker, mine) if mine else ():
            finished += batch
            bar.update(min(len(batch) * ranks, len(inputs) - bar.n))
            if time.monotonic() - committed >= project.settings.compute.commit_seconds:
                _commit(worker, finished)
                finished, committed = [], time.monotonic()
    finally:
        bar.close()
        _commit(worker, finished)


def _batches(worker: Worker, inputs: pl.DataFrame) -> list[pl.DataFrame]:
    """None crosses a shard. So ranks, machines and interruptions make the same batches, and the same rounding."""
    size = worker.size
    rows = worker.settings.compute.batch_size or full_batch(worker.device, size.height, size.width)
    shards = inputs.partition_by("shard") if "shard" in inputs.columns else [inputs]
    return [batch for shard in shards for batch in shard.iter_slices(rows)]


def _results(worker: Worker, batches: Sequence[pl.DataFrame]) -> Iterator[list[Result]]:
    shrinking = Shrinking()

    def compute(batch: pl.DataFrame) -> list[Result]:
        jobs = batch.to_dicts()
        return [*zip(jobs, each_or_error(partial(shrinking, worker), jobs), strict=True)]

    worker.expect(pl.concat(batches))
    return overlapped(compute, batches, worker.device) if worker.overlaps else map(compute, batches)


def _commit(worker: Worker, finished: Sequence[Result]) -> None:
    rows, outcomes = [], []
    for job, result in finished:
        lineage = {"key": row_key(job), "recipe": job["recipe"], "input": job["input"]}
        if isinstance(result, list) and result:
            rows += [{**lineage, **row} for row in result]
        else:
            outcome, reason = _FINAL.get(type(result), REJECTED), str(result or worker.nothing)
            reason = reason.partition(";")[0] if isinstance(result, NobodyFound) else reason
            outcomes.append({**lineage, "stage": worker.table.name, "outcome": outcome, "reason": reason})
    for table, made in (worker.table, rows), (OUTCOMES, outcomes):
        worker.project.store.write(table, frame(table, made))
    worker.project.store.delete(INCOMPLETE, [row_key(job) for job, result in finished if isinstance(result, list)])
