"""One rank of a worker: `python -m bootcomp_pipeline.workers TASK_FOLDER`."""

import os
import signal
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path

from dagster_pipes import open_dagster_pipes

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.startup import importing


def _exit_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def main(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no traceback: committed work is safe
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with importing():
        from bootcomp_pipeline.workers.jobs import perform
        from bootcomp_pipeline.workers.task import Task, failure_file

    task, started = Task.load(folder), time.monotonic()
    with open_dagster_pipes() if os.environ.get("RANK", "0") == "0" else nullcontext() as pipes:
        try:
            perform(task)
        except BootCompError as error:
            failure_file(folder).write_text(str(error), encoding="utf-8", errors="replace")
            if int(os.environ.get("WORLD_SIZE", "1")) > 1:
                os._exit(1)  # the other ranks may be waiting for this one; the launcher ends them
        if pipes:
            pipes.report_custom_message({"seconds": time.monotonic() - started})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
