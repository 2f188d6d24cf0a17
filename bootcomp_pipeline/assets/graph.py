"""What the assets' declarations share: partitions, the device pool, and how a user's mistake fails a step."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline import taus
from bootcomp_pipeline.assets.work import ProjectResource, Work
from bootcomp_pipeline.lineage.stage import shard_keys
from bootcomp_pipeline.store.tables import Table

warnings.filterwarnings("ignore", message=".*`backfill_policy`.*", category=dg.BetaWarning)  # nothing a user can act on

POOL = "devices"
TAUS = dg.DynamicPartitionsDefinition(name=taus.PARTITIONS)

Body = Callable[[Work], dg.MaterializeResult]


class Declared:
    """An asset that waits to be told the project's number of shards."""

    def __init__(self, body: Body, by: str | None, deps: Sequence["Declared"], options: dict[str, Any]) -> None:
        self.name, self.by, self.deps = body.__name__, by, deps
        self._body, self._options = body, options

    def define(self, shards: int) -> dg.AssetsDefinition:
        def compute(context: dg.AssetExecutionContext, project: ProjectResource) -> dg.MaterializeResult:
            try:
                return self._body(Work(context, project.open(), self.by))
            except BootCompError as error:
                raise dg.Failure(str(error), allow_retries=False) from None

        options = dict(self._options)
        if self.by == "shard":
            # One run for a whole backfill means one model load for all its shards.
            options["partitions_def"] = dg.StaticPartitionsDefinition(shard_keys(shards))
            options["backfill_policy"] = dg.BackfillPolicy.single_run()
        elif self.by == "tau":
            options["partitions_def"] = TAUS
        # From shards to taus, Dagster's default mapping would match the keys themselves.
        deps = [
            dg.AssetDep(dep.name, partition_mapping=dg.AllPartitionMapping() if dep.by == "shard" != self.by else None)
            for dep in self.deps
        ]
        return dg.asset(name=self.name, description=inspect.getdoc(self._body), deps=deps, **options)(compute)


def asset(
    group: str, *deps: Declared, by: str | None = None, table: Table | None = None, devices: bool = False
) -> Callable[[Body], Declared]:
    """`by` is "shard" or "tau". `devices` says that the asset may launch a worker, which needs them all to itself."""
    options: dict[str, Any] = {"group_name": group, "pool": POOL if devices else None}
    if table is not None:
        columns = [
            dg.TableColumn(name, str(column.dtype or "Array(Float32)"), column.description)
            for name, column in table.columns.items()
        ]
        options["metadata"] = {"dagster/table_name": table.name, "dagster/column_schema": dg.TableSchema(columns)}
    return lambda body: Declared(body, by, deps, options)
