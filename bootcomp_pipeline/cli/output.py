"""The options that commands share, and what they print where."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON. All other output goes to stderr.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be computed, why, and how long it would take.")]
Port = Annotated[int, Option(min=1, max=65535)]
Assignments = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Override a setting.")]


def say(*lines: str) -> None:
    """A file's name or a caption must not reach the terminal as a control sequence."""
    for line in lines:
        print("".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in line), flush=True)


@contextmanager
def json_output(active: bool) -> Iterator[Callable[[object], None]]:
    """Yields a function that takes the command's result. With --json, that result is all of standard output.

    The descriptor itself is moved to stderr, so that workers and libraries cannot write into the JSON either.
    """
    results: list[object] = []
    sys.stdout.flush()
    saved = os.dup(1)
    if active:
        os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr if active else sys.stdout):
            yield results.append
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
    if active:
        print(json.dumps(results[0]), flush=True)
