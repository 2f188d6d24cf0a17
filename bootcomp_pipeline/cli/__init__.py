"""The `bootcomp` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import io
import os
import sys

import typer

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.cli import deletion, evaluation, inference, library, operations, pipeline
from bootcomp_pipeline.disk import explaining_full_disk
from bootcomp_pipeline.startup import run_and_exit

app = typer.Typer(
    help="Train and use models that generate a person wearing several given garments. Commands act on the project "
    "that BOOTCOMP_PROJECT names, or else on the one in the current folder.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (pipeline, inference, evaluation, library, deletion, operations):
    app.add_typer(module.app)


_INTERRUPTED = 130  # the status that typer gives Ctrl-C


def _command() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may have letters that the terminal lacks
    try:
        with explaining_full_disk():
            app()
    except BootCompError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"Error: {error.filename}: {error.strerror}.")
    except (KeyboardInterrupt, SystemExit) as ending:
        if getattr(ending, "code", _INTERRUPTED) != _INTERRUPTED:
            raise
        print("\nInterrupted. Finished work is kept, so running again continues from there.", file=sys.stderr)
        sys.exit(_INTERRUPTED)


def main() -> None:
    run_and_exit(_command)
