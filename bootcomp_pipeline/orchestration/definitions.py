"""Derives Dagster's assets and checks from the declarations."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any, Self
from urllib.parse import SplitResult

import dagster as dg
import numpy as np
import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.history import History
from bootcomp_pipeline.assets.catalog import ASSETS
from bootcomp_pipeline.assets.human_photos import SOURCE_FILES, HumanPhotos
from bootcomp_pipeline.corpus.scanning import scan
from bootcomp_pipeline.disk import explaining_full_disk
from bootcomp_pipeline.lineage import CURRENT, Asset, Run, Status, View
from bootcomp_pipeline.lineage.stage import shard_keys
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.orchestration import launching
from bootcomp_pipeline.orchestration.cluster.spreading import spread
from bootcomp_pipeline.orchestration.instance import POOL, owning, wait_for_deletions
from bootcomp_pipeline.project import taus
from bootcomp_pipeline.project.project import BROKER, Project
from bootcomp_pipeline.project.weights import Weights

warnings.filterwarnings("ignore", category=dg.BetaWarning)  # they are nothing that a user can act on

MANY_SHARDS = 100  # from so many partitions on, Dagster does not follow staleness, so a check shows it
UP_TO_DATE = "is_up_to_date"
CODE_VERSION = "dagster/code_version"
_CURVE_POINTS = 20
_SOURCES = "The photos, catalogues and label files in the project's sources. BootComp only ever reads them."


class ProjectResource(dg.ConfigurableResource):
    """The project's folder. Its settings are read anew by each step."""

    root: str

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        """Dagster calls this before a run queues for the devices. A sensor has no run."""
        with owning(context.instance, context.run.run_id) if context.instance and context.run else nullcontext():
            yield self

    def open(self) -> Project:
        return Project.open(self.root)


def run_request(asset: Asset, shards: int) -> dg.RunRequest:
    """One run covers every shard."""
    keys = shard_keys(shards)
    whole = {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
    return dg.RunRequest(
        asset_selection=[dg.AssetKey(asset.name)],
        partition_key=asset.partition,
        tags=whole if asset.by == "shard" else {},
    )


def _shown(value: Any) -> Any:
    """A piece of metadata, as the UI should show it. A series becomes a histogram."""
    match value:
        case Path():
            return dg.MetadataValue.path(value)
        case SplitResult():
            return dg.MetadataValue.url(value.geturl())
        case History():
            validations, rows = (
                dict(value.validations),
                ["| Step | Training loss | Validation loss | |", "|--:|--:|--:|---|"],
            )
            steps = sorted(validations or dict(value.smoothed(_CURVE_POINTS)))
            losses = {step: value.mean_loss(before, step) for before, step in pairwise([0, *steps])}
            drawn = validations or {step: loss or 0 for step, loss in losses.items()}
            for step in steps:
                cells = ("" if each is None else f"{each:.4f}" for each in (losses[step], validations.get(step)))
                rows.append(f"| {step} | {' | '.join(cells)} | {'█' * round(30 * drawn[step] / max(drawn.values()))} |")
            return dg.MetadataValue.md("\n".join(rows))
        case pl.Series():
            counts, edges = np.histogram(value.drop_nulls().to_numpy(), bins=16)
            bars = ["█" * int(np.ceil(30 * count / counts.max(initial=1))) for count in counts]
            rows = [f"| {edges[n]:.3f} to {edges[n + 1]:.3f} | {count} | {bars[n]} |" for n, count in enumerate(counts)]
            return dg.MetadataValue.md("\n".join(["| Distance | Count | |", "|---|--:|---|", *rows]))
    return value


def _make(kind: type[Asset], shards: int, context: dg.AssetExecutionContext, project: Project) -> dg.MaterializeResult:
    def start(task: Task) -> dict[str, Any]:
        if kind.by == "shard" and os.environ.get(BROKER) and "shard" in task.inputs.columns:
            return {"seconds": spread(context, task)}
        return launching.launch(context, task)

    wait_for_deletions(project)
    asset = kind(Weights(project), taus.tau_key(context.partition_key) if kind.by == "tau" else None)
    part = (shards, context.partition_keys) if kind.by == "shard" else ()
    result = asset.make(Run(asset.weights, start, context.log.warning, *part))
    counts = {"computed": int(result.computed), "reused": int(result.reused), "rejected": result.rejected}
    return dg.MaterializeResult(
        data_version=dg.DataVersion(result.version),
        metadata=counts | {name: _shown(value) for name, value in result.metadata.items()},
        # Of the settings that were used, which may be newer than the loaded definitions.
        tags={CODE_VERSION: kind(Weights(project, download=False)).code_version},
    )


def _dependency(upstream: type[Asset], asset: Asset) -> dg.AssetDep:
    mapping: dg.PartitionMapping | None = None
    if upstream.by == "tau" != asset.by:  # or training another tau would make this asset stale
        mapping = dg.SpecificPartitionsPartitionMapping([asset.project.tau])
    elif upstream.by == "shard" != asset.by:  # from shards to taus, the default would match the keys themselves
        mapping = dg.AllPartitionMapping()
    return dg.AssetDep(upstream.name, partition_mapping=mapping)


def _definition(asset: Asset) -> dg.AssetsDefinition:
    kind, shards = type(asset), asset.settings.corpus.shards

    def compute(context: dg.AssetExecutionContext, project: ProjectResource) -> dg.MaterializeResult:
        try:
            with explaining_full_disk():
                return _make(kind, shards, context, project.open())
        except BootCompError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    options: dict[str, Any] = {"group_name": kind.group, "pool": POOL if asset.uses_devices else None}
    if kind.by == "shard":
        options["partitions_def"] = dg.StaticPartitionsDefinition(shard_keys(shards))
        options["backfill_policy"] = dg.BackfillPolicy.single_run()  # and so one model load for all its shards
    elif kind.by == "tau":
        options["partitions_def"] = dg.DynamicPartitionsDefinition(name=taus.PARTITIONS)
    if table := getattr(kind, "table", next(iter(kind.tables), None)):
        columns = [
            dg.TableColumn(name, str(each.dtype or "Array(Float32)"), each.description)
            for name, each in table.columns.items()
        ]
        options["metadata"] = {"dagster/table_name": table.name, "dagster/column_schema": dg.TableSchema(columns)}
    options["deps"] = [_dependency(each, asset) for each in kind.upstream] or [SOURCE_FILES]
    return dg.asset(name=kind.name, description=kind.__doc__, code_version=asset.code_version, **options)(compute)


def staleness_warning(status: Status) -> str | None:
    return None if status.state == CURRENT else f"It is {status.state}: {status.why or 'it has not been run'}."


def _check(kind: type[Asset], name: str) -> dg.AssetChecksDefinition:
    """Checks warn, and block nothing."""
    find = getattr(kind, name, lambda asset: staleness_warning(asset.status))

    @dg.asset_check(asset=kind.name, name=name, description=find.__doc__ or "Warns when `bootcomp status` would.")
    def check(context: dg.AssetCheckExecutionContext, project: ProjectResource) -> dg.AssetCheckResult:
        tau = context.run.tags.get("dagster/partition") if kind.by == "tau" else None
        warning = find(kind(Weights(project.open(), download=False), tau and taus.tau_key(tau)))
        return dg.AssetCheckResult(passed=not warning, severity=dg.AssetCheckSeverity.WARN, description=warning)

    return check


@dg.observable_source_asset(name=SOURCE_FILES, group_name=HumanPhotos.group, description=_SOURCES)
def _source_files(project: ProjectResource) -> dg.DataVersion:
    return dg.DataVersion(HumanPhotos(Weights(opened := project.open())).observe(scan(opened)))


def definitions_for(project: Project, *sensors: dg.SensorDefinition) -> dg.Definitions:
    view, has_many = View(Weights(project, download=False)), project.settings.corpus.shards >= MANY_SHARDS
    checks = [(kind, name) for kind in ASSETS.values() for name in kind.checks]
    checks += [(kind, UP_TO_DATE) for kind in ASSETS.values() if has_many and kind.by == "shard"]
    return dg.Definitions(
        assets=[_source_files, *(_definition(view.of(kind)) for kind in ASSETS.values())],
        asset_checks=[_check(*each) for each in checks],
        sensors=sensors,
        resources={"project": ProjectResource(root=str(project.root))},
        executor=dg.in_process_executor,  # the heavy work is in workers; a process for each step costs seconds
    )
