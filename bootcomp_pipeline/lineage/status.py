"""How an asset stands against what it should hold, what bringing it up to date would take, and what it took."""

from dataclasses import dataclass, field
from typing import Any

from bootcomp_models.errors import BootCompError

CURRENT, STALE, MISSING = "up to date", "stale", "not made"


@dataclass
class Status:
    rows: int = 0
    state: str = MISSING
    why: str = ""  # it is not up to date
    left: int = 0  # inputs or rows to compute, or 1 for a model or a report
    wanted: str = ""  # changes whenever the outstanding work does
    costly: bool = False  # bringing it up to date trains a model, or replaces every row
    retry: bool = False  # though it is up to date, a run has something to try, such as a rejected input
    shards: dict[str, str] | None = None  # the state of those that are not up to date, if they can differ
    notes: list[str] = field(default_factory=list)
    rejections: list[tuple[str, str]] = field(default_factory=list)  # what, and why

    def state_of(self, shard: str | None) -> str:
        return self.state if self.shards is None or shard is None else self.shards.get(shard, CURRENT)


@dataclass
class Forecast:
    computed: int  # an estimate, where it depends on work upstream
    reused: int
    why: str = ""  # empty if there is nothing to do
    rejected: int = 0
    seconds: float | None = None
    memory: int | None = None  # of a GPU, in bytes
    disk: float | None = None  # the bytes that it will add


@dataclass
class Result:
    version: str  # Dagster's data version. A table's covers all its shards, however a backfill groups them.
    computed: int
    reused: int
    rejected: int = 0
    metadata: dict[str, Any] = field(default_factory=dict)


class NotMade(BootCompError):
    """Something upstream has not been materialised, or not to its end."""

    def __init__(self, message: str, is_begun: bool = False) -> None:
        super().__init__(message)
        self.is_begun = is_begun
