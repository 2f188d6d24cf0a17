"""The two sensors that keep a project fresh under the daemon. `automation` holds their policy."""

import json

import dagster as dg

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of
from bootcomp_pipeline.assets.graph import GRAPH, Step
from bootcomp_pipeline.corpus.scanning import scan
from bootcomp_pipeline.lineage.run import ProjectResource
from bootcomp_pipeline.lineage.stage import shard_keys
from bootcomp_pipeline.orchestration.automation import Memory, next_step
from bootcomp_pipeline.orchestration.instance import shard_range_tags, tidy_taus, unfinished_work
from bootcomp_pipeline.project.project import Project

Tick = dg.RunRequest | dg.SkipReason


def _request(project: Project, step: Step) -> dg.RunRequest:
    name, tau = step
    return dg.RunRequest(asset_selection=[dg.AssetKey(name)], partition_key=tau, tags=shard_range_tags(project, name))


def _was_made(instance: dg.DagsterInstance, project: Project, step: Step) -> bool:
    key, by = dg.AssetKey(step[0]), GRAPH[step[0]].by
    if by is None:
        return instance.get_latest_materialization_event(key) is not None
    wanted = shard_keys(project.settings.corpus.shards) if by == "shard" else [step[1]]
    return instance.get_materialized_partitions(key).issuperset(wanted)


def _give_way() -> None:
    raise BootCompError("Waiting for a `bootcomp` command.")


def _busy(instance: dg.DagsterInstance, project: Project) -> str | None:
    try:
        with project.store.claimed(_give_way):
            return unfinished_work(instance)
    except BootCompError as error:
        return str(error)


def watch_sources(seconds: int) -> dg.SensorDefinition:
    @dg.sensor(
        name="watch_sources",
        asset_selection=["human_photos"],
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext, project: ProjectResource) -> Tick:
        """Notices added, changed and removed photos. It waits until two looks agree, so a long copy refreshes once."""
        try:
            opened, step = project.open(), ("human_photos", None)
            if not _was_made(context.instance, opened, step):
                return dg.SkipReason("human_photos has not been materialised yet.")
            if (found := scan(opened)).is_ingested(opened):
                context.update_cursor(None)
                return dg.SkipReason("The sources have not changed.")
        except BootCompError as error:
            return dg.SkipReason(str(error))
        if context.cursor == f"requested {found.digest}":
            return dg.SkipReason("The change has been requested. If that run failed, its log says why.")
        if context.cursor != found.digest:
            context.update_cursor(found.digest)
            return dg.SkipReason("The sources have changed. Waiting to see that they have settled.")
        if reason := _busy(context.instance, opened):
            return dg.SkipReason(reason)
        context.update_cursor(f"requested {found.digest}")
        return _request(opened, step)

    return sensor


@dg.sensor(asset_selection=list(GRAPH), minimum_interval_seconds=3, default_status=dg.DefaultSensorStatus.RUNNING)
def refresh(context: dg.SensorEvaluationContext, project: ProjectResource) -> Tick:
    """Runs a new tau through, and refreshes what has gone stale, one asset at a time."""
    instance, memory = context.instance, Memory(**json.loads(context.cursor or "{}"))
    try:
        opened = project.open()
    except BootCompError as error:
        return dg.SkipReason(str(error))
    if reason := _busy(instance, opened):
        return dg.SkipReason(reason)
    taus = tidy_taus(instance, opened, context.log.warning)
    # Surveying a large project takes seconds, so it is done only when something may have moved.
    latest = [run.run_id for run in instance.get_runs(limit=1)]
    state = key_of(opened.settings.model_dump(), taus, latest, opened.store.heads())
    step = None
    if state != memory.surveyed:
        step = next_step(opened, taus, lambda step: _was_made(instance, opened, step), memory)
        memory.surveyed = "" if step else state
        context.update_cursor(json.dumps(vars(memory)))
    return _request(opened, step) if step else dg.SkipReason(" ".join(memory.waiting) or "Everything is up to date.")
