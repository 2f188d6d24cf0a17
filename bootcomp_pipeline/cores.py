"""How many cores this process may use."""

import os

import psutil


def usable_cores() -> int:
    """Physical cores, or fewer if a scheduler or a container has granted only some."""
    granted = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(granted or 1, max(2, psutil.cpu_count(logical=False) or 1))
