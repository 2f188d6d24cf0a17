"""Turns an asset's body into its Dagster definition: partitions, the device pool, and how a mistake fails a step."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.graph import GRAPH, Node
from bootcomp_pipeline.disk import explaining_full_disk
from bootcomp_pipeline.lineage.run import ProjectResource, Work
from bootcomp_pipeline.lineage.stage import shard_keys
from bootcomp_pipeline.orchestration.instance import POOL, wait_for_deletions
from bootcomp_pipeline.project import taus
from bootcomp_pipeline.project.settings import Settings
from bootcomp_pipeline.store.tables import Table

warnings.filterwarnings("ignore", message=".*`backfill_policy`.*", category=dg.BetaWarning)  # nothing a user can act on

TAUS = dg.DynamicPartitionsDefinition(name=taus.PARTITIONS)

Body = Callable[[Work], dg.MaterializeResult]
Devices = bool | Callable[[Settings], bool]


def _mapping(upstream: Node, node: Node, settings: Settings) -> dg.PartitionMapping | None:
    if upstream.by == node.by:
        return None
    if upstream.by == "tau":  # or training another tau would mark this asset "unsynced"
        return dg.SpecificPartitionsPartitionMapping([taus.tau_key(settings.tau)])
    # From shards to taus, Dagster's default would match the keys themselves.
    return dg.AllPartitionMapping() if upstream.by == "shard" else None


@dataclass(frozen=True)
class Declared:
    """An asset that waits to be told the project's settings."""

    body: Body
    table: Table | None
    devices: Devices

    def define(self, settings: Settings) -> dg.AssetsDefinition:
        node, shards = GRAPH[name := self.body.__name__], settings.corpus.shards
        devices = self.devices(settings) if callable(self.devices) else self.devices

        def compute(context: dg.AssetExecutionContext, project: ProjectResource) -> dg.MaterializeResult:
            try:
                with explaining_full_disk():
                    wait_for_deletions(opened := project.open())
                    return self.body(Work(context, opened, shards if node.by == "shard" else None))
            except BootCompError as error:
                raise dg.Failure(str(error), allow_retries=False) from None

        options: dict[str, Any] = {"group_name": node.group, "pool": POOL if devices else None}
        if node.by == "shard":
            # One run for a whole backfill means one model load for all its shards.
            options["partitions_def"] = dg.StaticPartitionsDefinition(shard_keys(shards))
            options["backfill_policy"] = dg.BackfillPolicy.single_run()
        elif node.by == "tau":
            options["partitions_def"] = TAUS
        if self.table is not None:
            columns = [
                dg.TableColumn(column_name, str(column.dtype or "Array(Float32)"), column.description)
                for column_name, column in self.table.columns.items()
            ]
            options["metadata"] = {
                "dagster/table_name": self.table.name,
                "dagster/column_schema": dg.TableSchema(columns),
            }
        deps = [dg.AssetDep(dep, partition_mapping=_mapping(GRAPH[dep], node, settings)) for dep in node.deps]
        return dg.asset(name=name, description=inspect.getdoc(self.body), deps=deps, **options)(compute)


def asset(table: Table | None = None, *, devices: Devices = False) -> Callable[[Body], Declared]:
    """`devices` says that the asset may launch a worker, which needs them all to itself."""
    return lambda body: Declared(body, table, devices)
