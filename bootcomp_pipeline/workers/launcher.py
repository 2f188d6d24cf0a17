"""`accelerate launch`, which starts sooner, outlasts SIGTERM, and leaves it to the ranks to say what went wrong."""

import logging
import os
import signal
import sys
from subprocess import CalledProcessError

from bootcomp_pipeline.startup import importing, run_and_exit


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # its ranks are told too, and need it for as long as they save
    os.environ.setdefault("PYTHONFAULTHANDLER", "1")  # a rank that crashes in native code then says where
    with importing():
        from accelerate.commands import launch
        from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    logging.getLogger("torch.distributed.elastic.multiprocessing.api").setLevel(logging.CRITICAL)
    try:
        launch.main()
    except (CalledProcessError, ChildFailedError) as error:
        status = error.returncode if isinstance(error, CalledProcessError) else error.get_first_failure()[1].exitcode
        sys.exit(f"A rank was ended by a signal: {signal.strsignal(-status)}." if status < 0 else status)


if __name__ == "__main__":
    run_and_exit(main)
