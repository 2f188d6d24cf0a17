"""The signals that stop a job: SIGTERM, by which a scheduler asks it to save first, and Ctrl-C."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Event, Thread, current_thread, main_thread


@contextmanager
def on_sigterm(handler: Callable[[], object]) -> Iterator[None]:
    """Python lets only the main thread catch signals, so in any other this does nothing."""
    with ExitStack() as stack:
        if current_thread() is main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: handler())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


@contextmanager
def sparing_children_ctrl_c() -> Iterator[None]:
    """A terminal sends Ctrl-C to every process, and each would print a traceback. The caller must end them itself.

    Children inherit the signals that their parent's thread blocks, so another thread receives this one.
    """
    ended = Event()
    (receiver := Thread(target=ended.wait, daemon=True)).start()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        ended.set()
        receiver.join()
