"""What ties a worker to the process that started it, on this machine or another.

It exits when its standard input closes, as it does even if its parent is killed. Requests and failures pass as files.
"""

import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from bootcomp_models.errors import BootCompError, Stopped
from bootcomp_models.runtime.signals import on_sigterm

Look = Callable[[], None] | None
"""Called every second while a child runs. It may raise, to end the child."""


def _last_words(folder: Path, *, stopped: bool) -> Path:
    return folder / ("stopped.txt" if stopped else "failure.txt")


def tell_parent(folder: Path, error: BootCompError) -> None:
    """The first rank's words stand, since they say why the launcher then ended the others."""
    path = _last_words(folder, stopped=isinstance(error, Stopped))
    with suppress(FileExistsError), path.open("x", encoding="utf-8", errors="replace") as file:
        file.write(error.kept if isinstance(error, Stopped) else str(error))


def _stop_file(folder: Path) -> Path:
    return folder / "stop"


def follow_parent(folder: Path) -> None:
    def watch() -> None:
        is_told = False
        while not select.select([sys.stdin], [], [], 0.2)[0] or os.read(sys.stdin.fileno(), 1):
            if not is_told and (is_told := _stop_file(folder).exists()):
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_child(command: Sequence[str], environment: Mapping[str, str], folder: Path, look: Look = None) -> int:
    """Returns its status, or raises its message.

    SIGTERM is passed on as a request to stop, and the child is given all the time that it needs to save.
    """
    # A scheduler signals every process at once, and a go-between that died would take the ranks along unsaved.
    shielded = ["sh", "-c", 'trap "" TERM; exec "$@"', "sh", *command]
    with (
        on_sigterm(_stop_file(folder).touch),
        subprocess.Popen(shielded, env=environment, stdin=subprocess.PIPE) as child,
    ):
        try:
            while child.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(1)
                if look:
                    look()
        except BaseException:
            with suppress(psutil.Error):
                for process in (*psutil.Process(child.pid).children(recursive=True), psutil.Process(child.pid)):
                    process.kill()
            raise
    failure, kept = (
        path.read_text(encoding="utf-8") if (path := _last_words(folder, stopped=stopped)).exists() else ""
        for stopped in (False, True)
    )
    if failure:
        raise BootCompError(failure)
    if _stop_file(folder).exists():
        raise Stopped(kept) if kept else Stopped()
    return child.returncode or int(bool(kept))  # a stop that nobody asked for is the launcher's answer to a dead rank
