"""Starts workers under `accelerate launch`, joined to the Dagster run through Pipes."""

import os
import shlex
import sys
import warnings
from pathlib import Path
from typing import Any

import dagster as dg

from bootcomp_models.errors import BootCompError
from bootcomp_models.runtime.gpus import visible_gpus
from bootcomp_models.training import RENDEZVOUS_VARIABLE
from bootcomp_pipeline.cores import usable_cores
from bootcomp_pipeline.lineage.task import Task, WorkerCrashed
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.workers.lifeline import Look, run_child

MACHINES, LAUNCHER = "BOOTCOMP_MACHINES", "BOOTCOMP_LAUNCHER"

_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "TRANSFORMERS_VERBOSITY": "error", "DIFFUSERS_VERBOSITY": "error"}


# Dagster's own Pipes session calls this preview API, which is nothing that a user could act on.
warnings.filterwarnings("ignore", message=".*expected_writer_count.*", category=dg.PreviewWarning)


def launch_command(ranks: int, folder: Path, machines: int = 1) -> tuple[list[str], dict[str, str]]:
    """The command of each machine, up to what it should run, and the variables that it needs."""
    config = folder / "accelerate.json"  # so that a default config in the user's home does not apply
    config.write_text('{"compute_environment": "LOCAL_MACHINE", "distributed_type": "NO"}')
    threads = os.environ.get("OMP_NUM_THREADS") or max(1, usable_cores() // ranks)  # accelerate's default is one
    options = {
        "config_file": config,
        "num_processes": ranks * machines,
        "num_machines": machines,
        "mixed_precision": "no",
        "dynamo_backend": "no",
        "num_cpu_threads_per_process": threads,
    }
    command = [
        sys.executable,
        "-m",
        "bootcomp_pipeline.workers.launcher",
        *(f"--{k}={v}" for k, v in options.items()),
    ]
    if ranks * machines == 1:
        return command, {}
    # torch's TCP rendezvous listens on every interface, so the launchers and the ranks meet through files instead.
    command += [
        "--multi_gpu",
        "--same_network",
        "--main_process_port=0",
        "--rdzv_backend=c10d",
        "--rdzv_conf=store_type=file",
    ]
    return command, {
        "PET_RDZV_ENDPOINT": str(folder / "launcher.rendezvous"),
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "PET_SIGNALS_TO_HANDLE": "SIGINT",  # 30 s after SIGTERM it would kill the ranks, half-way through saving
        RENDEZVOUS_VARIABLE: str(folder / "ranks.rendezvous"),
        **({"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} if machines == 1 else {}),
    }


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


def launch(context: dg.AssetExecutionContext | dg.OpExecutionContext, task: Task, look: Look = None) -> dict[str, Any]:
    """Runs the task to its end, and returns what its first rank reported."""
    machines, launcher = training_machines() if task.job == "training" else (1, [])
    defaults = {**_QUIET, "TQDM_MININTERVAL": "0.5" if os.isatty(2) else "5"}  # logs keep every redraw
    with task.project.task_folder(shared=bool(launcher)) as folder:
        task.save(folder)
        command, variables = launch_command(ranks_here(task.project), folder, machines)
        injector = dg.PipesFileContextInjector(str(folder / "context"))
        reader = dg.PipesFileMessageReader(str(folder / "messages"))
        with dg.open_pipes_session(context, injector, reader) as pipes:
            environment = {**defaults, **os.environ, **variables, **pipes.get_bootstrap_env_vars()}
            status = run_child(
                [*launcher, *command, "-m", "bootcomp_pipeline.workers", str(folder)], environment, folder, look
            )
        if status or not pipes.get_custom_messages():
            raise WorkerCrashed(
                f"The {task.job} worker stopped unexpectedly, with status {status}; its output is above.\n"
                "Its finished work is kept, so running again continues from there."
            )
        return pipes.get_custom_messages()[-1]
