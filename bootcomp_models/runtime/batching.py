"""Batches that size themselves, shrink to fit, overlap, and survive one bad picture."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import torch

from bootcomp_models.errors import CannotFit, UnreadableImage

_PIXELS_AT_ONCE = {"cuda": 3_600_000, "cpu": 900_000}  # enough to fill the device


def full_batch(device: torch.device, height: int, width: int) -> int:
    return min(64, max(1, _PIXELS_AT_ONCE.get(device.type, 0) // (height * width)))


class Shrinking:
    """Halves the batch when memory runs out, and keeps to the size that fitted."""

    def __init__(self) -> None:
        self.limit: int | None = None

    def __call__[Item, Result](
        self, work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]
    ) -> list[Result]:
        results: list[Result] = []
        while batch := items[len(results) :][: self.limit]:
            try:
                results += work(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise CannotFit(
                        "Out of memory on a single picture. Turn on offload, lower the picture size, or free the GPU."
                    ) from None
                self.limit = len(batch) // 2
        return results


def each_or_error[Item, Result](
    work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]
) -> Sequence[Result | UnreadableImage]:
    """One bad picture costs its batch a second try, one at a time."""
    try:
        return work(items)
    except UnreadableImage as error:
        return [error] if len(items) == 1 else [each_or_error(work, [item])[0] for item in items]


def overlapped[Item, Result](
    work: Callable[[Item], Result], batches: Iterable[Item], device: torch.device
) -> Iterator[Result]:
    """In order, with two under way: while one holds the model, the other reads or writes its pictures.

    The first runs alone, since models load on first use and cannot load side by side.
    """
    is_busy = device.type == "cpu" and torch.get_num_threads() >= (os.cpu_count() or 1)  # no core is spare
    yield from map(work, islice(rest := iter(batches), None if is_busy else 1))
    pool, running = ThreadPoolExecutor(2), deque[Future[Result]]()
    try:
        for batch in rest:
            running.append(pool.submit(work, batch))
            if len(running) > 2:
                yield running.popleft().result()
        yield from (each.result() for each in running)
    finally:
        pool.shutdown(cancel_futures=True)
