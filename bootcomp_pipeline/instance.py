"""The project's Dagster instance."""

import os
import socket
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import count

import dagster as dg
import psutil

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of
from bootcomp_pipeline import taus
from bootcomp_pipeline.lineage.graph import GRAPH
from bootcomp_pipeline.lineage.stage import shard_keys
from bootcomp_pipeline.project import BROKER, POSTGRES, Project
from bootcomp_pipeline.scaffold import ensure_dagster_files

POOL = "devices"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # a run's events are in the UI all the same

_OWNER_TAG, _HOME_TAG = "bootcomp/process", "bootcomp/home"


def _process_name(pid: int) -> str:
    """The start time tells a process from a later one with its number."""
    try:
        process = psutil.Process(pid)
        started = process.create_time() - psutil.boot_time() if process.status() != psutil.STATUS_ZOMBIE else -1
    except psutil.Error:
        started = -1
    return f"{socket.gethostname()}/{pid}/{started:.0f}"


def owner_tags(instance: dg.DagsterInstance) -> dict[str, str]:
    return {_OWNER_TAG: _process_name(os.getpid()), _HOME_TAG: _home_of(instance)}


def _home_of(instance: dg.DagsterInstance) -> str:
    return key_of(os.path.realpath(instance.root_directory))


def fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """A run whose process was killed would hold the device pool's slot for ever, as would a copied project's."""
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        if owner := run.tags.get(_OWNER_TAG):
            host, pid, _ = owner.rsplit("/", 2)
            is_copied = run.tags.get(_HOME_TAG) not in (None, _home_of(instance))
            if is_copied or (host == socket.gethostname() and _process_name(int(pid)) != owner):
                instance.report_run_failed(run, "The process that ran this has gone.")
                instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)


def wait_for_devices(instance: dg.DagsterInstance, say: Callable[[str], None]) -> None:
    """Dagster would wait too, but at a full core, and for ever if the holder died meanwhile."""
    for turn in count():
        fail_abandoned_runs(instance)
        pool = instance.event_log_storage.get_concurrency_info(POOL)
        if not pool.slot_count or pool.active_slot_count < pool.slot_count:
            return
        if not turn:
            say(f"Waiting for run {pool.claimed_slots[0].run_id[:8]}, which has the devices.")
        time.sleep(1)


@contextmanager
def open_instance(project: Project) -> Iterator[dg.DagsterInstance]:
    """With the project's tau among its partitions."""
    ensure_dagster_files(project)
    try:
        instance = dg.DagsterInstance.from_config(str(project.dagster_home))
    except Exception as error:
        if not os.environ.get(BROKER):
            raise
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise BootCompError(
            f"Cannot open the database that {POSTGRES} names: {cause}\nUnset {BROKER} to run on this machine alone."
        ) from None
    with instance:
        fail_abandoned_runs(instance)
        tidy_taus(instance, project, lambda _: None)
        yield instance


def shard_range_tags(project: Project, asset: str) -> dict[str, str]:
    """These make one run cover every shard, if the asset has shards."""
    if GRAPH[asset].by != "shard":
        return {}
    shards = shard_keys(project.settings.corpus.shards)
    return {"dagster/asset_partition_range_start": shards[0], "dagster/asset_partition_range_end": shards[-1]}


def unfinished_work(instance: dg.DagsterInstance) -> str | None:
    """What a sensor, or a command that deletes, must wait for."""
    fail_abandoned_runs(instance)
    states = dg.DagsterRunStatus
    unfinished = [states.QUEUED, states.STARTING, states.STARTED, states.CANCELING]
    runs = instance.get_runs(dg.RunsFilter(statuses=unfinished), limit=1)
    if runs:
        return f"Waiting for run {runs[0].run_id[:8]}. If its process has died, terminate it in the UI."
    backfills = [each for each in instance.get_backfills(limit=20) if each.status.name == "REQUESTED"]
    return f"Waiting for backfill {backfills[0].backfill_id}." if backfills else None


def _refuse_to_wait() -> None:
    raise BootCompError("Another `bootcomp` command is running in this project. Try again when it has ended.")


@contextmanager
def alone_in(project: Project) -> Iterator[dg.DagsterInstance]:
    """Keeps `bootcomp run` and the sensors out, since a run could write again what is being deleted."""
    with project.store.claimed(_refuse_to_wait), open_instance(project) as instance:
        if reason := unfinished_work(instance):
            raise BootCompError(f"Nothing can be deleted while Dagster is at work. {reason}")
        yield instance


def tidy_taus(instance: dg.DagsterInstance, project: Project, warn: Callable[[str], None]) -> list[str]:
    """The registered taus. The UI takes any text as a key, so other spellings are replaced and nonsense is removed."""
    registered, keys = instance.get_dynamic_partitions(taus.PARTITIONS), {project.tau}
    for text in registered:
        try:
            keys.add(taus.tau_key(text))
        except BootCompError as error:
            warn(f"{error} That partition has been removed.")
        if text not in keys:
            instance.delete_dynamic_partition(taus.PARTITIONS, text)
    if new := keys - {*registered}:
        instance.add_dynamic_partitions(taus.PARTITIONS, sorted(new))
    return sorted(keys, key=lambda key: (taus.Arm.of(key).tau, key))


def remove_tau(instance: dg.DagsterInstance, project: Project, text: str) -> None:
    """It stops refreshing. Its encoder and report stay on disk until `bootcomp prune`."""
    if (tau := taus.tau_key(text)) == project.tau:
        raise BootCompError(f"{tau} is the project's own tau. Set another in bootcomp.toml first.")
    if tau not in (registered := instance.get_dynamic_partitions(taus.PARTITIONS)):
        raise BootCompError(f"There is no tau {tau}. The taus are: {', '.join(registered)}.")
    instance.delete_dynamic_partition(taus.PARTITIONS, tau)
    drop_heads_of_other_taus(project, {*registered} - {tau})


def drop_heads_of_other_taus(project: Project, kept: Collection[str]) -> None:
    """So that a tau which is added again counts as new."""
    for asset, tau, _ in project.store.heads():
        if asset in GRAPH and tau and tau not in kept:
            project.store.set_head(asset, tau, None)
