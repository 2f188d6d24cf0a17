"""The machine's NVIDIA cards, as its driver reports them. Does not import torch."""

import os
import shutil
import subprocess


def _listing() -> str:
    if not (tool := shutil.which("nvidia-smi")) or _chosen() == 0:
        return ""
    return subprocess.run([tool, "-L"], capture_output=True, text=True, check=False).stdout


def _chosen() -> int | None:
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return None if chosen is None else sum(each not in ("", "-1") for each in chosen.split(","))


def visible_gpus() -> int:
    installed = sum(line.startswith("GPU") for line in _listing().splitlines())
    return min(installed, _chosen() or installed)


def needs_restart() -> bool:
    """After an update, the driver's libraries and its running kernel module differ, and no card is listed."""
    return "version mismatch" in _listing()
