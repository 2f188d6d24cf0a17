"""Starts workers under `accelerate launch`, joined to the Dagster run through Pipes."""

import os
import sys
import warnings
from pathlib import Path
from typing import Any

import dagster as dg

from bootcomp_models.training import RENDEZVOUS_VARIABLE
from bootcomp_pipeline.cores import usable_cores
from bootcomp_pipeline.lineage.task import Task, WorkerCrashed
from bootcomp_pipeline.orchestration.devices import QUIET, ranks_here, training_machines
from bootcomp_pipeline.workers.lifeline import Look, run_child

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


def launch(context: dg.AssetExecutionContext | dg.OpExecutionContext, task: Task, look: Look = None) -> dict[str, Any]:
    """Runs the task to its end, and returns what its first rank reported."""
    machines, launcher = training_machines() if task.job == "training" else (1, [])
    defaults = {**QUIET, "TQDM_MININTERVAL": "0.5" if os.isatty(2) else "5"}  # logs keep every redraw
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
