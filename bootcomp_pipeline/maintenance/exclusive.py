"""Gives a command that deletes the project to itself."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.orchestration.instance import DELETING, unfinished_work
from bootcomp_pipeline.orchestration.staleness import in_step
from bootcomp_pipeline.project.project import Project


def _refuse_to_wait() -> None:
    raise BootCompError("Another `bootcomp` command is running in this project. Try again when it has finished.")


@contextmanager
def exclusive_access(project: Project) -> Iterator[dg.DagsterInstance]:
    """Keeps runs out, since one could write again what is being deleted.

    A run that exists already is refused here. One that a sensor or the UI is only now creating is held up by
    `wait_for_deletions`.
    """
    with project.store.claimed(_refuse_to_wait), project.store.lock(DELETING), in_step(project) as instance:
        if reason := unfinished_work(instance):
            raise BootCompError(f"Nothing can be deleted while Dagster has unfinished runs.\n{reason}")
        yield instance
