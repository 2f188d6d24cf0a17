"""One rank of a worker: `python -m bootcomp_pipeline.workers TASK_FOLDER`."""

import os
import signal
import sys
import time
from contextlib import nullcontext
from pathlib import Path

from dagster_pipes import open_dagster_pipes

from bootcomp_models.errors import BootCompError, Stopped
from bootcomp_pipeline.disk import explaining_full_disk
from bootcomp_pipeline.startup import importing, run_and_exit
from bootcomp_pipeline.workers.lifeline import follow_parent, tell_parent


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the last commit short
    raise Stopped


def main(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no traceback: committed work is safe
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    follow_parent(folder)
    with importing():
        from bootcomp_pipeline.lineage.task import Task
        from bootcomp_pipeline.workers.jobs import perform

    task, started, facts = Task.load(folder), time.monotonic(), {}
    with open_dagster_pipes() if os.environ.get("RANK", "0") == "0" else nullcontext() as pipes:
        try:
            signal.signal(signal.SIGTERM, _stop)
            with explaining_full_disk():
                facts = perform(task)
        except BootCompError as error:
            tell_parent(folder, error)
            if int(os.environ.get("WORLD_SIZE", "1")) > 1:
                os._exit(1)  # the other ranks may be waiting for this one; the launcher ends them
        if pipes:
            pipes.report_custom_message({**facts, "seconds": time.monotonic() - started})


if __name__ == "__main__":
    run_and_exit(lambda: main(Path(sys.argv[1])))
