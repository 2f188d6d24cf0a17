"""How many processes and machines a worker has, and the variables that it is given."""

import os
import shlex

from bootcomp_models.errors import BootCompError
from bootcomp_models.runtime.gpus import visible_gpus
from bootcomp_pipeline.project.project import Project

MACHINES, LAUNCHER = "BOOTCOMP_MACHINES", "BOOTCOMP_LAUNCHER"

QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "TRANSFORMERS_VERBOSITY": "error", "DIFFUSERS_VERBOSITY": "error"}


def ranks_here(project: Project) -> int:
    gpus, devices = visible_gpus(), project.settings.compute.devices
    if 0 < gpus < devices:
        raise BootCompError(
            f"compute.devices is {devices}, but only {gpus} GPUs are visible. Lower it, or set it to 0."
        )
    return devices or gpus or 1


def training_machines() -> tuple[int, list[str]]:
    """How many there are, and what runs a command on each."""
    count, launcher = os.environ.get(MACHINES) or "1", shlex.split(os.environ.get(LAUNCHER, ""))
    if not count.isdecimal() or not int(count) or (int(count) > 1 and not launcher):
        raise BootCompError(
            f"{MACHINES} must be a number above 0. Above 1, {LAUNCHER} must run a command on each machine."
        )
    return int(count), launcher
