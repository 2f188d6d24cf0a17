"""Reaches the cluster's workers. A worker forks, so this must not import LanceDB, which does not survive that."""

from typing import Any

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.project.project import BROKER


def celery_app() -> Any:
    try:
        from bootcomp_pipeline.orchestration.cluster.app import app
    except ImportError:
        raise BootCompError(
            "A cluster needs the optional extra. In BootComp's checkout, run `pip install '.[cluster]'`."
        ) from None
    return app


def busy_workers() -> dict[str, bool]:
    """Each worker that answers, and whether it is at work."""
    inspector = celery_app().control.inspect()
    from kombu.exceptions import OperationalError

    try:
        return {name: bool(tasks) for name, tasks in (inspector.active() or {}).items()}
    except OperationalError as error:
        raise BootCompError(f"The broker that {BROKER} names cannot be reached: {error}") from None
