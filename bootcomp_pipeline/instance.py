"""The project's Dagster instance."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg
import psutil

from bootcomp_pipeline import taus
from bootcomp_pipeline.project import Project
from bootcomp_pipeline.scaffold import ensure_dagster_files

_OWNER_TAG = "bootcomp/process"


def _process_name(pid: int) -> str:
    """The start time tells a process from a later one with its number."""
    try:
        process = psutil.Process(pid)
        started = process.create_time() - psutil.boot_time() if process.status() != psutil.STATUS_ZOMBIE else -1
    except psutil.Error:
        started = -1
    return f"{socket.gethostname()}/{pid}/{started:.0f}"


def owner_tags() -> dict[str, str]:
    return {_OWNER_TAG: _process_name(os.getpid())}


def _fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """A killed `bootcomp run` would hold the device pool's slot for ever."""
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        if owner := run.tags.get(_OWNER_TAG):
            host, pid, _ = owner.rsplit("/", 2)
            if host == socket.gethostname() and _process_name(int(pid)) != owner:
                instance.report_run_failed(run, "The process that ran this has gone.")
                instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)


@contextmanager
def open_instance(project: Project, tau_keys: Sequence[str] = ()) -> Iterator[dg.DagsterInstance]:
    """With the project's tau, and these, among its partitions."""
    ensure_dagster_files(project)
    with dg.DagsterInstance.from_config(str(project.dagster_home)) as instance:
        _fail_abandoned_runs(instance)
        instance.add_dynamic_partitions(taus.PARTITIONS, list({taus.tau_key(project.settings.tau), *tau_keys}))
        yield instance
