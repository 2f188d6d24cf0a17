"""Has Dagster show the staleness that `bootcomp status` does.

Code and data versions get most cases right by themselves. But Dagster cannot see that new photos left a model's
training set as it was, or that `forget` deleted rows. Where it differs from the store, which decides by content, an
event is recorded without a run. It repeats the last one, with the versions that give the store's answer.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver  # no public API tells what the UI shows
from dagster._core.loader import LoadingContextForTest

from bootcomp_models.errors import BootCompError, Stopped
from bootcomp_models.files.atomic import write_whole
from bootcomp_pipeline.assets.catalog import ASSETS
from bootcomp_pipeline.lineage import CURRENT, MISSING, STALE, Asset, Status
from bootcomp_pipeline.lineage.stage import shard_keys
from bootcomp_pipeline.orchestration import definitions
from bootcomp_pipeline.orchestration.instance import open_instance, unfinished_work
from bootcomp_pipeline.orchestration.statuses import Statuses
from bootcomp_pipeline.orchestration.tau_partitions import tau_partitions
from bootcomp_pipeline.project.project import Project

_STATES = {"FRESH": CURRENT, "STALE": STALE, "MISSING": MISSING}
_DATA_VERSION, _NOTHING = "dagster/data_version", "NULL"


def _last(instance: dg.DagsterInstance, key: dg.AssetKey, partition: str | None = None) -> dg.EventLogRecord | None:
    wanted = dg.AssetRecordsFilter(key, asset_partitions=[partition] if partition else None)
    records = instance.fetch_materializations(wanted, 1).records or instance.fetch_observations(wanted, 1).records
    return records[0] if records else None


def _show(instance: dg.DagsterInstance, graph: Any, asset: type[Asset], parts: Mapping[Any, Status]) -> None:
    """`parts` has the status behind each partition."""
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    node = graph.get(key := dg.AssetKey(asset.name))

    @cache
    def inputs() -> dict[str, str]:
        tags = {}
        for parent in node.parent_keys:
            record, name = _last(instance, parent), parent.to_user_string()
            tags[f"dagster/input_event_pointer/{name}"] = str(record.storage_id) if record else _NOTHING
            tags[f"dagster/input_data_version/{name}"] = resolver.get_current_data_version(parent).value
        return tags

    if asset.by == "shard" and len(parts) >= definitions.MANY_SHARDS:
        made, warning = (
            instance.get_materialized_partitions(key),
            definitions.staleness_warning(next(iter(parts.values()))),
        )
        facts = {"passed": not warning, "description": warning, "severity": dg.AssetCheckSeverity.WARN}
        instance.report_runless_asset_event(dg.AssetCheckEvaluation(key, definitions.UP_TO_DATE, **facts))  # type: ignore[arg-type]
        wrong = [each for each in parts if parts[each].state_of(each) != MISSING and each not in made]
    else:
        wrong = [each for each in parts if _STATES[resolver.get_status(key, each).name] != parts[each].state_of(each)]
    for partition in wrong:
        state, record = parts[partition].state_of(partition), _last(instance, key, partition)
        last = record.asset_materialization if record else None
        version = (last.tags or {}).get(_DATA_VERSION, _NOTHING) if last else _NOTHING
        tags = {
            **inputs(),
            definitions.CODE_VERSION: str(node.code_version) if state == CURRENT else "out-of-date",
            _DATA_VERSION: _NOTHING if state == MISSING else "stored" if version == _NOTHING else version,
        }
        said = f"Nothing was computed. `bootcomp status` finds it {state}. {parts[partition].why * (state != CURRENT)}"
        instance.report_runless_asset_event(dg.AssetMaterialization(key, said, last and last.metadata, partition, tags))


def show_statuses(instance: dg.DagsterInstance, statuses: Statuses) -> None:
    graph, taus = (
        definitions.definitions_for(statuses.project).resolve_asset_graph(),
        tau_partitions(instance, statuses.project),
    )
    whole: dict[str | None, Any] = {"shard": shard_keys(statuses.settings.corpus.shards), None: [None]}
    for kind in ASSETS.values():
        partitions = taus if kind.by == "tau" else dict.fromkeys(whole[kind.by])
        _show(instance, graph, kind, {key: statuses(kind, tau) for key, tau in partitions.items()})
    write_whole(statuses.shown_file, statuses.stamp)


@contextmanager
def in_step(project: Project) -> Iterator[dg.DagsterInstance]:
    """The instance, for a command that may change the store. When that ends, Dagster is told how things stand."""

    def show() -> None:
        if not unfinished_work(instance):  # or else the daemon does it afterwards
            show_statuses(instance, Statuses(Project.open(project.root)))

    with open_instance(project) as instance:
        try:
            yield instance
        except BootCompError as error:
            if not isinstance(error, Stopped):
                with suppress(Exception):  # a full disk, say, must not hide the first error
                    show()
            raise
        show()
