"""Halves the seconds that a process spends importing its libraries and unloading them."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_exit_status: int | None = None


@contextmanager
def importing() -> Iterator[None]:
    """Imports make millions of objects that live for ever, which the collector would scan again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def run_and_exit(main: Callable[[], object]) -> NoReturn:
    """For a process of our own. It ends as usual, with its threads and exit handlers, but unloads no module."""
    global _exit_status
    try:
        main()
        status = 0
    except SystemExit as exit:
        if isinstance(exit.code, str):
            print(exit.code, file=sys.stderr)
        status = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
    except Exception as error:
        sys.last_exc = error  # as Python does, for the exit handlers
        sys.excepthook(type(error), error, error.__traceback__)
        status = 1
    _exit_status = status
    sys.exit(status)


@atexit.register
def _leave() -> None:
    """As Python unloads triton, which torch imports, it lists every frozen object of its own as leaked."""
    if _exit_status is not None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(_exit_status)
    if "triton" in sys.modules:
        gc.unfreeze()  # which costs seconds
