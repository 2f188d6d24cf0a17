"""The Dagster job with a step for each shard. As a script, it runs that job for a folder of tasks."""

import signal
import sys
import warnings
from pathlib import Path

import dagster as dg
from celery.signals import after_task_publish
from dagster_celery import celery_executor

from bootcomp_models.errors import BootCompError, Stopped
from bootcomp_pipeline.lineage.task import Task, WorkerCrashed
from bootcomp_pipeline.orchestration import launching
from bootcomp_pipeline.orchestration.cluster.app import SETTINGS
from bootcomp_pipeline.orchestration.cluster.spreading import HANDED_OUT, require_owner
from bootcomp_pipeline.orchestration.instance import QUIET, owner_tags
from bootcomp_pipeline.project.project import BROKER
from bootcomp_pipeline.workers.lifeline import follow_parent, tell_parent


def _step(folder: Path) -> dg.OpDefinition:
    @dg.op(name=f"shard_{folder.name}", out=dg.Out(dg.Nothing))
    def compute(context: dg.OpExecutionContext) -> None:
        try:
            require_owner(folder.parent)
            launching.launch(context, Task.load(folder), lambda: require_owner(folder.parent))
        except BootCompError as error:
            if not isinstance(error, WorkerCrashed | Stopped):  # those shards are handed out again
                tell_parent(folder.parent, error)
            raise dg.Failure(str(error)) from None

    return compute


def shards_job(folder: str, name: str, shards: list[str]) -> dg.JobDefinition:
    celery = celery_executor.configured(
        {"broker": {"env": BROKER}, "backend": {"env": BROKER}, "config_source": SETTINGS}
    )
    outputs = {"io_manager": dg.FilesystemIOManager(base_dir=folder)}  # there are none, but Celery insists
    return dg.GraphDefinition(name, node_defs=[_step(Path(folder, shard)) for shard in shards]).to_job(
        resource_defs=outputs, executor_def=celery
    )


def main(folder: Path, name: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    follow_parent(folder)
    after_task_publish.connect(lambda **_: (folder / HANDED_OUT).touch(), weak=False)
    warnings.filterwarnings("ignore", message="Task name 'execute_plan'")  # dagster-celery declares it for each step
    shards = sorted(path.name for path in folder.iterdir() if path.is_dir())
    arguments: dict[str, object] = {"folder": str(folder), "name": name, "shards": shards}
    job = dg.build_reconstructable_job(
        "bootcomp_pipeline.orchestration.cluster.job", "shards_job", None, arguments, "/"
    )
    with dg.DagsterInstance.get() as instance, dg.execute_job(job, instance, QUIET, owner_tags(instance)) as result:
        sys.exit(not result.success)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
