"""The loss curves of a training, which its checkpoints and its model carry. Does not import torch."""

import json
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import fmean

_NAME = "history.json"
_PATIENCE = 4  # validations in a row that do not beat the best one


@dataclass
class History:
    losses: list[float | None] = field(default_factory=list)  # of each step; None if an old checkpoint did not keep it
    validations: list[tuple[int, float]] = field(default_factory=list)  # step and loss, from step 0 on
    published_step: int = 0  # whose weights the model has
    examples: int = 0
    held_out: int = 0

    @staticmethod
    def read(folder: Path) -> "History | None":
        return History(**json.loads(path.read_bytes())) if (path := folder / _NAME).exists() else None

    def write(self, folder: Path) -> None:
        (folder / _NAME).write_text(json.dumps(asdict(self)), encoding="utf-8")

    @property
    def best_steps(self) -> list[int]:
        """The trained steps whose validation loss was the lowest so far. The last is the best of all."""
        steps, lowest = list[int](), float("inf")
        for step, loss in self.validations:
            if step and loss < lowest:
                steps, lowest = [*steps, step], loss
        return steps

    @property
    def has_stalled(self) -> bool:
        best = max(self.best_steps, default=0)
        return sum(step > best for step, _ in self.validations) >= _PATIENCE

    def mean_loss(self, after: int, until: int) -> float | None:
        known = [loss for loss in self.losses[after:until] if loss is not None]
        return fmean(known) if known else None

    def smoothed(self, points: int) -> list[tuple[int, float]]:
        """The mean training loss of at most that many stretches, each at its last step."""
        ends = sorted({len(self.losses) * point // points for point in range(points + 1)})
        return [(end, mean) for start, end in pairwise(ends) if (mean := self.mean_loss(start, end)) is not None]
