"""The project's Dagster instance."""

import atexit
import os
import socket
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from threading import Event, Thread
from uuid import uuid4

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of
from bootcomp_pipeline.assets.graph import GRAPH
from bootcomp_pipeline.lineage.stage import shard_keys
from bootcomp_pipeline.project import taus
from bootcomp_pipeline.project.project import BROKER, POSTGRES, Project
from bootcomp_pipeline.project.scaffold import ensure_dagster_files
from bootcomp_pipeline.store.locks import is_held

POOL = "devices"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # a run's events are in the UI all the same

_OWNER_TAG = "bootcomp/process"
_WATCH_SECONDS = 10
_DELETING = "deleting"


def _sign_of_life(home: str, owner: str) -> Path:
    return Path(home, "owners", f"{key_of(owner)}.lock")


@cache
def _register(home: str, pid: int) -> str:
    """Names this process, which holds that name's lock until it ends."""
    owner = f"{socket.gethostname()}/{pid}/{uuid4().hex[:12]}"
    (lock := FileLock(path := _sign_of_life(home, owner), thread_local=False)).acquire()
    atexit.register(path.unlink, missing_ok=True)
    atexit.register(lock.release)
    return owner


def owner_tags(instance: dg.DagsterInstance) -> dict[str, str]:
    return {_OWNER_TAG: _register(instance.root_directory, os.getpid())}


def fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """A run whose process or machine died would hold the device pool's slot for ever, as would a copied project's."""
    started = [dg.DagsterRunStatus.STARTED]
    for run in instance.get_runs(dg.RunsFilter(statuses=started)):
        if (owner := run.tags.get(_OWNER_TAG)) and not is_held(path := _sign_of_life(instance.root_directory, owner)):
            if instance.get_runs(dg.RunsFilter([run.run_id], statuses=started)):  # it may have ended meanwhile
                instance.report_run_failed(run, "The process that ran this has gone.")
                instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
            path.unlink(missing_ok=True)


@contextmanager
def owning(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """For a run, however it was started. It may queue for the devices, behind one that has died or will."""

    def watch() -> None:
        while not ended.wait(_WATCH_SECONDS):
            with suppress(DBAPIError):  # the run itself says so, if the database stays away
                fail_abandoned_runs(instance)

    instance.add_run_tags(run_id, owner_tags(instance))
    fail_abandoned_runs(instance)
    ended = Event()
    (watcher := Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def wait_for_devices(instance: dg.DagsterInstance, say: Callable[[str], None]) -> None:
    """Dagster would wait too, but at a full core, and without saying why."""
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
    """Keeps runs out, since one could write again what is being deleted.

    A run that exists already is refused here. One that a sensor or the UI is only now creating is held up by
    `wait_for_deletions`.
    """
    with project.store.claimed(_refuse_to_wait), project.store.lock(_DELETING), open_instance(project) as instance:
        if reason := unfinished_work(instance):
            raise BootCompError(f"Nothing can be deleted while Dagster is at work. {reason}")
        yield instance


def wait_for_deletions(project: Project) -> None:
    """For each step of a run, before it reads the store."""
    with project.store.lock(_DELETING):
        pass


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
