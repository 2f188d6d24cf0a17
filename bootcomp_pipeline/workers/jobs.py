"""Calls a task's function."""

from pkgutil import resolve_name

from bootcomp_models.runtime.loading import tune_process
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.startup import importing


def perform(task: Task) -> dict[str, object]:
    """The function may return some facts."""
    with importing():
        tune_process()
        function = resolve_name(task.function)
    return function(task) or {}
