"""The two sensors that keep a project fresh under the daemon. `automation` holds their policy."""

import json

import dagster as dg

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of
from bootcomp_pipeline.assets.catalog import ASSETS
from bootcomp_pipeline.assets.human_photos import SOURCE_FILES, HumanPhotos
from bootcomp_pipeline.corpus.scanning import scan
from bootcomp_pipeline.lineage import Asset
from bootcomp_pipeline.lineage.stage import shard_keys
from bootcomp_pipeline.orchestration.automation import Memory, next_step
from bootcomp_pipeline.orchestration.definitions import ProjectResource, run_request
from bootcomp_pipeline.orchestration.instance import unfinished_work
from bootcomp_pipeline.orchestration.staleness import show_statuses
from bootcomp_pipeline.orchestration.statuses import Statuses
from bootcomp_pipeline.orchestration.tau_partitions import taus_of
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.weights import Weights

_RUNNING = dg.DefaultSensorStatus.RUNNING


def _give_way() -> None:
    raise BootCompError("Waiting for a `bootcomp` command.")


def _require_idle(instance: dg.DagsterInstance, project: Project) -> None:
    with project.store.claimed(_give_way):
        if reason := unfinished_work(instance):
            raise BootCompError(reason)


def _watch_sources(context: dg.SensorEvaluationContext, project: Project) -> dg.SensorResult:
    (photos := HumanPhotos(Weights(project))).require()
    found, seen = scan(project), project.store.head(SOURCE_FILES)
    if context.cursor != found.digest and not found.is_ingested(project):
        return dg.SensorResult(
            skip_reason="The sources changed. Waiting to see that they have settled.", cursor=found.digest
        )
    _require_idle(context.instance, project)
    if (version := photos.observe(found)) == seen:
        return dg.SensorResult(skip_reason="The sources have not changed since they were last observed.")
    return dg.SensorResult(asset_events=[dg.AssetObservation(SOURCE_FILES, tags={"dagster/data_version": version})])


def _refresh(context: dg.SensorEvaluationContext, project: Project, shards: int) -> dg.SensorResult:
    """`shards` is their number in the loaded definitions, which may be older than the settings."""

    def was_made(asset: Asset) -> bool:
        if not asset.by:
            return instance.get_latest_materialization_event(dg.AssetKey(asset.name)) is not None
        keys = shard_keys(project.settings.corpus.shards) if asset.by == "shard" else [asset.tau]
        return instance.get_materialized_partitions(dg.AssetKey(asset.name)).issuperset(keys)

    _require_idle(instance := context.instance, project)
    memory, statuses, taus = Memory(**json.loads(context.cursor or "{}")), Statuses(project), taus_of(instance, project)
    state = key_of(statuses.stamp, taus, [run.run_id for run in instance.get_runs(limit=1)])
    if state != memory.surveyed:
        show_statuses(instance, statuses)
        if asset := next_step(statuses, taus, was_made, memory):
            return dg.SensorResult([run_request(asset, shards)], cursor=json.dumps(vars(memory) | {"surveyed": ""}))
    reason = " ".join(memory.waiting) or "Everything is up to date."
    return dg.SensorResult(skip_reason=reason, cursor=json.dumps(vars(memory) | {"surveyed": state}))


def sensors_for(loaded: Project) -> list[dg.SensorDefinition]:
    @dg.sensor(minimum_interval_seconds=loaded.settings.automation.scan_seconds, default_status=_RUNNING)
    def watch_sources(context: dg.SensorEvaluationContext, project: ProjectResource) -> dg.SensorResult:
        """Observes added, changed and removed photos. It waits until two looks agree, so a long copy counts once."""
        try:
            return _watch_sources(context, project.open())
        except BootCompError as error:
            return dg.SensorResult(skip_reason=str(error))

    @dg.sensor(asset_selection=[*ASSETS], minimum_interval_seconds=3, default_status=_RUNNING)
    def refresh(context: dg.SensorEvaluationContext, project: ProjectResource) -> dg.SensorResult:
        """Runs a new tau through, and refreshes what has gone stale, one asset at a time."""
        try:
            return _refresh(context, project.open(), loaded.settings.corpus.shards)
        except BootCompError as error:
            return dg.SensorResult(skip_reason=str(error))

    return [watch_sources, refresh]
