"""The incremental mechanism behind all row-wise work.

A stage lists its inputs, each with a recipe. A stored row is current when its recipe and input are in that list, and an
input is pending until it has a row or an outcome. So a change upstream selects other rows, and deletes none.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from bootcomp_models.keys import key_of
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.lineage.asset import Asset, Before, View
from bootcomp_pipeline.lineage.sets import column_key
from bootcomp_pipeline.lineage.status import CURRENT, MISSING, STALE, Forecast, Result, Status
from bootcomp_pipeline.store.schema import Table
from bootcomp_pipeline.store.store import frame
from bootcomp_pipeline.store.tables import FAILED_SHARDS, INCOMPLETE, NOTHING_FOUND, OUTCOMES, REJECTED, UNSUITABLE

if TYPE_CHECKING:
    from bootcomp_pipeline.lineage.run import Run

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


class Stage(View, ABC):
    table: ClassVar[Table]
    worker: ClassVar[str]  # "module:Class", of the `Worker` that computes its rows
    version: ClassVar[int] = 1  # raise it when the same inputs should give other rows
    parts: ClassVar[tuple[str, ...]] = ()  # the columns that tell apart the rows of one input

    @abstractmethod
    def list_inputs(self) -> pl.DataFrame:
        """`recipe`, `input`, `photo` if the stage is sharded, and whatever else its worker needs."""

    @cached_property
    def inputs(self) -> pl.DataFrame:
        return self.list_inputs()

    @cached_property
    def recipes(self) -> dict[str, dict[str, Any]]:
        """Those of its inputs, by their keys."""
        return {}

    def recipe(self, **ingredients: object) -> str:
        recipe = {"stage": self.table.name, "version": self.version, **ingredients}
        self.recipes[key := key_of(recipe)] = recipe
        return key

    def reload(self) -> None:
        vars(self).pop("_rows_and_lacking", None)

    @cached_property
    def _rows_and_lacking(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        stored, inputs, on = self.store.read(self.table), self.inputs, JOB
        if len(inputs) and (inputs["recipe"] == inputs["recipe"][0]).all():  # then the joins need one column only
            stored, on = stored.filter(recipe=inputs["recipe"][0]), ["input"]
        rows = stored.join(inputs, on=on, how="semi")
        doubted = self.store.read(INCOMPLETE)
        whole = rows.join(doubted, on=JOB, how="anti") if len(doubted) else rows
        return rows, inputs.join(whole, on=on, how="anti")

    def rows(self) -> pl.DataFrame:
        return self._rows_and_lacking[0]

    def outcomes(self) -> pl.DataFrame:
        """Of the current inputs that have no rows."""
        lacking = self._rows_and_lacking[1]
        return self.store.read(OUTCOMES).join(lacking, on=JOB, how="semi") if len(lacking) else frame(OUTCOMES)

    def pending(self) -> pl.DataFrame:
        """A rejected input stays pending, since its cause, such as an unreadable disk, may have passed."""
        return self._rows_and_lacking[1].join(self.outcomes().filter(pl.col("outcome") != REJECTED), on=JOB, how="anti")

    def untried(self) -> pl.DataFrame:
        return self._rows_and_lacking[1].join(self.outcomes(), on=JOB, how="anti").unique(JOB)

    def _shards(self, rows: pl.DataFrame) -> list[str]:
        if "photo" not in rows.columns:
            return []
        return rows.select(shard_of("photo", self.settings.corpus.shards)).to_series().unique().sort().to_list()

    def work_left(self) -> str | None:
        """In words."""
        if (untried := self.untried()).is_empty():
            return None
        text, shards = f"has {len(untried)} inputs left to compute", self._shards(untried)
        if failed := [
            each for each in (self.store.get(FAILED_SHARDS, self.table.name) or "").split() if each in shards
        ]:
            return f"{text}: shard {' and '.join(failed)} failed, and failed again when retried"
        return text + (f", in {len(shards)} shards" if shards[4:] else f", in shard {', '.join(shards)}" * bool(shards))

    def complete_rows(self) -> pl.DataFrame:
        """The rows, provided that every input has been tried."""
        if left := self.work_left():
            raise self.not_made(left)
        return self.rows()

    def compare(self) -> Status:
        untried, outcomes = self.untried(), self.outcomes()
        empty = outcomes.filter(outcome=NOTHING_FOUND)["reason"].value_counts()
        rejections = outcomes.filter(outcome=REJECTED).select("input", "reason").rows()
        if len(unsuitable := outcomes.filter(outcome=UNSUITABLE)):
            named = unsuitable.join(self.inputs, on=JOB)
            rejections += named.select("path" if "path" in named.columns else "input", "reason").rows()
        status = Status(len(self.rows()), CURRENT if len(self.inputs) else MISSING, left=len(untried))
        status.notes = [f"{reason}, for {count} of the inputs" for reason, count in empty.rows()]
        status.rejections, status.retry = rejections, REJECTED in outcomes["outcome"]
        if status.left:
            stored = self.store.read(self.table, [name for name in ("recipe", "photo") if name in self.table.columns])
            status.state, status.why = STALE if len(stored) else MISSING, f"it {self.work_left()}"
            status.wanted = key_of(sorted(self.recipes), untried["input"].hash().sum())
            if self.by == "shard" and len(stored):
                begun = {*self._shards(stored)}
                status.shards = {shard: STALE if shard in begun else MISSING for shard in self._shards(untried)}
            if len(stored) and not status.rows:
                old, new = recipes.look_up(self.store, stored["recipe"][-1]), self.recipes.get(untried["recipe"][0], {})
                changes = ", ".join(recipes.differences(old, new)) if old else ""
                status.costly, status.why = True, changes or "all its inputs are new"
        return status

    def kept_by_prune(self, needed: pl.Series) -> pl.Expr:
        """Which rows are not superseded. `needed` has the keys of the models in use, and of the rows behind them."""
        return pl.col("key").is_in(pl.concat([self.rows()["key"], needed]).implode())


class RowAsset(Stage, Asset):
    """An asset that is one stage. Its first upstream asset gives its inputs."""

    def __init_subclass__(cls) -> None:
        if "table" in vars(cls):
            cls.stages, cls.tables = (cls,), (cls.table,)
        super().__init_subclass__()

    @property
    def has_output(self) -> bool:
        return self.store.open(self.table) is not None

    @property
    def code_version(self) -> str:
        return key_of(self.version, super().code_version)

    def with_recipe(self, inputs: pl.DataFrame) -> pl.DataFrame:
        """For `list_inputs`, when all inputs have one recipe."""
        return inputs.with_columns(recipe=pl.lit(self.recipe(**self.ingredients())))

    def fill(self, run: Run) -> dict[str, Any]:
        """Computes what is lacking, and returns any metadata for the Dagster UI."""
        return run.fill(self)

    def make(self, run: Run) -> Result:
        before, metadata = len(run.mine(self.rows())), self.fill(run)
        rows, outcomes = self.rows(), self.outcomes().join(run.mine(self.inputs), on=JOB, how="semi")
        rejected = len(outcomes.filter(pl.col("outcome") != NOTHING_FOUND))
        metadata |= {"nothing found": len(outcomes) - rejected, "dagster/row_count": len(rows)}
        return Result(column_key(rows["key"].sort()), len(run.mine(rows)) - before, before, rejected, metadata)

    def forecast(self, status: Status, before: Before) -> Forecast:
        source = before(self.upstream[0])
        computed = min(whole := source.computed + source.reused, source.computed + status.left)
        return Forecast(computed, min(status.rows, whole - computed), self.after(before))

    @property
    def job(self) -> str | None:
        return self.table.name
