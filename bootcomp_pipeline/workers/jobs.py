"""Which code each job runs."""

from importlib import import_module

from bootcomp_models.runtime.loading import tune_process
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.workers.task import Task

# Imported on demand: a job that needs no diffusers starts seconds sooner. Any other job is a row-wise stage.
_MODULES = {
    "training": "assets.trained_encoder.worker",
    "evaluation": "assets.eval_report.worker",
    "embedding": "assets.decomposed_garments.reembedding",
}


def perform(task: Task) -> None:
    with importing():
        tune_process()
        job = import_module(f"bootcomp_pipeline.{_MODULES.get(task.job, 'workers.rows')}")
    job.run(task)
