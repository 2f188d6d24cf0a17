"""Tells whether a process still lives, on any machine that shares the project, by a file lock that it holds."""

from pathlib import Path

from filelock import FileLock, Timeout


def is_held(path: Path) -> bool:
    """The system frees a lock however its holder ends, and a copy of a lock is held by nobody."""
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
