"""The incremental mechanism behind every row-wise asset.

A stage lists its inputs, each with a recipe. A stored row is current when its recipe and input are in that list, and an
input is pending until it has a row or an outcome. So a change upstream selects other rows, and deletes none.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import ClassVar

import polars as pl

from bootcomp_models.keys import key_of
from bootcomp_pipeline.store.store import not_made
from bootcomp_pipeline.store.tables import NOTHING_FOUND, OUTCOMES, REJECTED, Table
from bootcomp_pipeline.weights import Weights

JOB = ["recipe", "input"]


def shard_keys(count: int) -> list[str]:
    return [f"{shard:04}" for shard in range(count)]


def in_shards(photo_column: str, shards: Collection[str] | None, count: int) -> pl.Expr:
    """A photo's shard follows from its key, so a new photo changes one shard."""
    if shards is None:
        return pl.lit(True)
    return (pl.col(photo_column).str.head(8).str.to_integer(base=16) % count).is_in([int(shard) for shard in shards])


class Stage(ABC):
    asset: ClassVar[str]
    table: ClassVar[Table]
    version: ClassVar[int] = 1  # raise it when the same inputs should give other rows

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.project = weights.project
        self.settings = weights.project.settings
        self.store = weights.project.store

    @abstractmethod
    def list_inputs(self) -> pl.DataFrame:
        """`recipe`, `input`, `photo` if the stage is sharded, and whatever else its worker needs."""

    @cached_property
    def inputs(self) -> pl.DataFrame:
        return self.list_inputs()

    def recipe(self, *ingredients: object) -> str:
        return key_of(self.table.name, self.version, *ingredients)

    def rows(self) -> pl.DataFrame:
        return self.store.read(self.table).join(self.inputs, on=JOB, how="semi")

    def outcomes(self) -> pl.DataFrame:
        """Of the current inputs that have no rows."""
        outcomes = self.store.read(OUTCOMES).join(self.inputs, on=JOB, how="semi")
        return outcomes.join(self.store.read(self.table, JOB), on=JOB, how="anti") if len(outcomes) else outcomes

    def pending(self) -> pl.DataFrame:
        """A rejected input stays pending, since its cause, such as an unreadable disk, may have passed."""
        empty = self.outcomes().filter(outcome=NOTHING_FOUND)
        return self.inputs.join(self.store.read(self.table, JOB), on=JOB, how="anti").join(empty, on=JOB, how="anti")

    def complete_rows(self) -> pl.DataFrame:
        """The rows, provided that every input has been tried."""
        if untried := len(self.pending().join(self.outcomes().filter(outcome=REJECTED), on=JOB, how="anti")):
            raise not_made(self.asset, self.tau, f"has {untried} inputs left to compute")
        return self.rows()

    @property
    def tau(self) -> str | None:
        return None
