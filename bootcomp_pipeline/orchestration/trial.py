"""Has the models tried on this machine, so that a first run has estimates, and one that cannot fit stops at once."""

import os
import sys
from collections.abc import Callable

from bootcomp_pipeline.lineage import rates
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.orchestration.devices import QUIET, ranks_here, training_machines
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.workers.lifeline import run_child


def try_models(project: Project, jobs: set[str], say: Callable[[str], None]) -> None:
    """Those of the jobs that have not been tried. It downloads nothing, and its process frees the GPU as it ends."""
    if not (jobs := jobs - rates.trials(project).keys()):
        return
    say("Trying each model briefly, to see what the run will take.")
    ranks = {"ranks": (ranks := ranks_here(project)), "training_ranks": ranks * training_machines()[0]}
    with project.task_folder(shared=False) as folder:
        Task(project, "trial", "", {"jobs": sorted(jobs), **ranks}).save(folder)
        command = [sys.executable, "-m", "bootcomp_pipeline.assets.trial", str(folder)]
        run_child(command, {**QUIET, **os.environ, "HF_HUB_OFFLINE": "1", "TQDM_DISABLE": "1"}, folder)
