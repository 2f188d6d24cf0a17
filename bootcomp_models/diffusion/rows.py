"""A batch whose rows may differ in size, as the references of different categories do."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Rows = Tensor | list[Tensor]
"""One tensor if the rows are alike, and otherwise a list of them."""


def as_rows(rows: Sequence[Tensor]) -> Rows:
    return torch.stack([*rows]) if len({row.shape for row in rows}) == 1 else [*rows]


def row_lengths(rows: Rows) -> list[int]:
    return [rows.shape[1]] * len(rows) if isinstance(rows, Tensor) else [len(row) for row in rows]


def end_to_end(rows: Rows) -> Tensor:
    return rows.flatten(0, 1) if isinstance(rows, Tensor) else torch.cat(rows)


def in_groups(rows: Rows, compute: Callable[[Tensor, list[int] | slice], Sequence[Tensor]]) -> Sequence[Rows]:
    """Calls `compute` with the rows of each size and their places. Each of its results is put back in order."""
    if isinstance(rows := rows if isinstance(rows, Tensor) else as_rows(rows), Tensor):
        return compute(rows, slice(None))
    groups, results = defaultdict(list), dict[int, tuple[Tensor, ...]]()
    for place, row in enumerate(rows):
        groups[row.shape].append(place)
    for places in groups.values():
        outputs = compute(torch.stack([rows[place] for place in places]), places)
        results |= zip(places, zip(*outputs, strict=True), strict=True)
    return [[*output] for output in zip(*(results[place] for place in range(len(rows))), strict=True)]
