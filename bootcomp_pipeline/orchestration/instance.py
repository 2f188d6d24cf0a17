"""The project's Dagster instance."""

import atexit
import os
import socket
import time
from collections.abc import Callable, Iterator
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
from bootcomp_pipeline.orchestration.tau_partitions import tau_partitions
from bootcomp_pipeline.project.project import BROKER, POSTGRES, Project
from bootcomp_pipeline.project.scaffold import ensure_dagster_files
from bootcomp_pipeline.store.locks import is_held

POOL = "devices"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # a run's events are in the UI all the same

_OWNER_TAG = "bootcomp/process"
_WATCH_SECONDS = 10
DELETING = "deleting"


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
        tau_partitions(instance, project)
        yield instance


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


def wait_for_deletions(project: Project) -> None:
    """For each step of a run, before it reads the store."""
    with project.store.lock(DELETING):
        pass
