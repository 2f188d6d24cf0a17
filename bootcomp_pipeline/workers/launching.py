"""Starts workers under `accelerate launch`, joined to the Dagster run through Pipes."""

import os
import shutil
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dagster as dg
import psutil

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.cores import usable_cores
from bootcomp_pipeline.workers.task import Task, failure_file

_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "TRANSFORMERS_VERBOSITY": "error", "DIFFUSERS_VERBOSITY": "error"}
# glibc otherwise returns each large tensor to the system and faults it in again at the next step.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


# Dagster's own Pipes session calls this preview API, which is nothing that a user could act on.
warnings.filterwarnings("ignore", message=".*expected_writer_count.*", category=dg.PreviewWarning)


class WorkerCrashed(BootCompError):
    """A worker ended without saying why, so trying again may help."""


def visible_gpus() -> int:
    """Counted without importing torch."""
    if not (tool := shutil.which("nvidia-smi")):
        return 0
    listed = subprocess.run([tool, "-L"], capture_output=True, text=True, check=False).stdout.splitlines()
    installed = sum(line.startswith("GPU") for line in listed)
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return installed if chosen is None else min(installed, sum(each not in ("", "-1") for each in chosen.split(",")))


def launch_command(ranks: int, folder: Path) -> tuple[list[str], dict[str, str]]:
    """The command, up to what it should run, and the variables that it needs."""
    config = folder / "accelerate.json"  # so that a default config in the user's home does not apply
    config.write_text('{"compute_environment": "LOCAL_MACHINE", "distributed_type": "NO"}')
    command = [sys.executable, "-m", "accelerate.commands.launch", "--quiet", "--config_file", str(config)]
    command += [
        "--num_processes",
        str(ranks),
        "--num_machines",
        "1",
        "--mixed_precision",
        "no",
        "--dynamo_backend",
        "no",
    ]
    threads = os.environ.get("OMP_NUM_THREADS") or max(1, usable_cores() // ranks)
    command += ["--num_cpu_threads_per_process", str(threads)]  # accelerate's default is one
    if ranks == 1:
        return command, {}
    # torch's TCP rendezvous listens on every interface, so the launcher and the ranks meet through files instead.
    command += ["--multi_gpu", "--main_process_port", "0", "--rdzv_backend", "c10d", "--rdzv_conf", "store_type=file"]
    return command, {
        "PET_RDZV_ENDPOINT": str(folder / "launcher.rendezvous"),
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "BOOTCOMP_RENDEZVOUS": str(folder / "ranks.rendezvous"),
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }


def launch(context: dg.AssetExecutionContext, task: Task) -> dict[str, Any]:
    """Runs the task to its end, and returns what its first rank reported."""
    gpus, devices = visible_gpus(), task.project.settings.compute.devices
    if 0 < gpus < devices:
        raise BootCompError(
            f"compute.devices is {devices}, but only {gpus} GPUs are visible. Lower it, or set it to 0."
        )
    defaults = {**_QUIET, **_KEEP_MEMORY, "TQDM_MININTERVAL": "0.5" if os.isatty(2) else "5"}  # logs keep every redraw
    with TemporaryDirectory(prefix="bootcomp-") as name:
        task.save(folder := Path(name))
        command, variables = launch_command(devices or gpus or 1, folder)
        with dg.open_pipes_session(
            context, dg.PipesTempFileContextInjector(), dg.PipesTempFileMessageReader()
        ) as pipes:
            environment = {**defaults, **os.environ, **variables, **pipes.get_bootstrap_env_vars()}
            status = _run([*command, "-m", "bootcomp_pipeline.workers", name], environment)
        if failure_file(folder).exists():
            raise BootCompError(failure_file(folder).read_text(encoding="utf-8"))
        if status or not pipes.get_custom_messages():
            raise WorkerCrashed(
                f"The {task.job} worker stopped unexpectedly, with status {status}; its output is above.\n"
                "Its finished work is kept, so running again continues from there."
            )
        return pipes.get_custom_messages()[-1]


def _run(command: list[str], environment: dict[str, str]) -> int:
    """Workers exit when their standard input closes, which it does even if this process is killed."""
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as launcher:
        try:
            return launcher.wait()
        except BaseException:
            with suppress(psutil.Error):
                for process in (*psutil.Process(launcher.pid).children(recursive=True), psutil.Process(launcher.pid)):
                    process.kill()
            raise
