"""Catches SIGTERM, by which a scheduler asks a job to save and stop."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import current_thread, main_thread


@contextmanager
def on_sigterm(handler: Callable[[], object]) -> Iterator[None]:
    """Python lets only the main thread catch signals, so in any other this does nothing."""
    with ExitStack() as stack:
        if current_thread() is main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: handler())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield
