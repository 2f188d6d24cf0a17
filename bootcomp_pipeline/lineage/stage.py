"""The incremental mechanism behind every row-wise asset.

A stage lists its inputs, each with a recipe. A stored row is current when its recipe and input are in that list, and an
input is pending until it has a row or an outcome. So a change upstream selects other rows, and deletes none.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import polars as pl

from bootcomp_models.keys import key_of
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store.store import frame, not_made
from bootcomp_pipeline.store.tables import INCOMPLETE, NOTHING_FOUND, OUTCOMES, Table

JOB = ["recipe", "input"]


def row_key(job: Mapping[str, Any], *part: str) -> str:
    """`part` tells apart the rows of an input that gives several."""
    return key_of(job["recipe"], job["input"], *part)


def shard_keys(count: int) -> list[str]:
    return [f"{shard:04}" for shard in range(count)]


def shard_of(photo_column: str, count: int) -> pl.Expr:
    """A photo's shard follows from its key, so a new photo changes one shard."""
    return (
        (pl.col(photo_column).str.head(8).str.to_integer(base=16) % count).cast(pl.String).str.zfill(4).alias("shard")
    )


class Stage(ABC):
    """A snapshot: it reads the store once, and again after `reload`."""

    asset: str
    table: ClassVar[Table]
    version: ClassVar[int] = 1  # raise it when the same inputs should give other rows
    tau: str | None = None

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.project = weights.project
        self.settings = weights.project.settings
        self.store = weights.project.store
        self.recipes: dict[str, dict[str, Any]] = {}
        self._snapshot: tuple[pl.DataFrame, pl.DataFrame] | None = None

    @abstractmethod
    def list_inputs(self) -> pl.DataFrame:
        """`recipe`, `input`, `photo` if the stage is sharded, and whatever else its worker needs."""

    @cached_property
    def inputs(self) -> pl.DataFrame:
        return self.list_inputs()

    def recipe(self, **ingredients: object) -> str:
        recipe = {"stage": self.table.name, "version": self.version, **ingredients}
        self.recipes[key := key_of(recipe)] = recipe
        return key

    def reload(self) -> None:
        self._snapshot = None

    def _rows_and_lacking(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        if self._snapshot is None:
            stored, inputs, on = self.store.read(self.table), self.inputs, JOB
            if len(inputs) and (inputs["recipe"] == inputs["recipe"][0]).all():  # then the joins need one column only
                stored, on = stored.filter(recipe=inputs["recipe"][0]), ["input"]
            rows = stored.join(inputs, on=on, how="semi")
            doubted = self.store.read(INCOMPLETE)
            whole = rows.join(doubted, on=JOB, how="anti") if len(doubted) else rows
            self._snapshot = rows, inputs.join(whole, on=on, how="anti")
        return self._snapshot

    def rows(self) -> pl.DataFrame:
        return self._rows_and_lacking()[0]

    def outcomes(self) -> pl.DataFrame:
        """Of the current inputs that have no rows."""
        lacking = self._rows_and_lacking()[1]
        return self.store.read(OUTCOMES).join(lacking, on=JOB, how="semi") if len(lacking) else frame(OUTCOMES)

    def pending(self) -> pl.DataFrame:
        """A rejected input stays pending, since its cause, such as an unreadable disk, may have passed."""
        return self._rows_and_lacking()[1].join(self.outcomes().filter(outcome=NOTHING_FOUND), on=JOB, how="anti")

    def untried(self) -> pl.DataFrame:
        return self._rows_and_lacking()[1].join(self.outcomes(), on=JOB, how="anti").unique(JOB)

    @property
    def failure_head(self) -> str:
        """Holds the shards whose worker kept failing."""
        return f"failed/{self.table.name}"

    def holdup(self) -> str | None:
        """What is left to do, in words."""
        if (untried := self.untried()).is_empty():
            return None
        text = f"has {len(untried)} inputs left to compute"
        if "photo" not in untried.columns:
            return text
        shards = untried.select(shard_of("photo", self.settings.corpus.shards)).to_series().unique().sort()
        if failed := [shard for shard in (self.store.head(self.failure_head) or "").split() if shard in shards]:
            return f"{text}: shard {' and '.join(failed)} failed, and failed again when retried"
        return f"{text}, in shard {', '.join(shards)}" if len(shards) <= 4 else f"{text}, in {len(shards)} shards"

    def complete_rows(self) -> pl.DataFrame:
        """The rows, provided that every input has been tried."""
        if holdup := self.holdup():
            raise not_made(self.asset, self.tau, holdup)
        return self.rows()
