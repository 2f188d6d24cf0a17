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
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from bootcomp_models.errors import BootCompError, Stopped

Look = Callable[[], None] | None
"""Called every second while a child runs. It may raise, to end the child."""


def failure_file(folder: Path) -> Path:
    return folder / "failure.txt"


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
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(
                signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: _stop_file(folder).touch())
            )
        # A scheduler signals every process at once, and a launcher that died would take its ranks along unsaved.
        shielded = ["sh", "-c", 'trap "" TERM; exec "$@"', "sh", *command]
        child = stack.enter_context(subprocess.Popen(shielded, env=environment, stdin=subprocess.PIPE))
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
    message = failure_file(folder).read_text(encoding="utf-8") if failure_file(folder).exists() else None
    if _stop_file(folder).exists():
        raise BootCompError(message) if message else Stopped()
    if message and "SIGTERM" not in message:  # unasked for, that is a crash: the launcher's answer to a rank that died
        raise BootCompError(message)
    return child.returncode or int(bool(message))
