"""The options that commands share, and what they print where."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print one JSON value on standard output, and nothing else there.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a setting.")]
PresetName = Annotated[str | None, Option(help="Use this preset's settings. Default: the project's, or else released.")]


def say(*lines: str) -> None:
    """A file's name or a caption must not reach the terminal as a control sequence."""
    for line in lines:
        print("".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in line), flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value), flush=True)


@contextmanager
def output_to_stderr(active: bool) -> Iterator[None]:
    """Moves the descriptor itself, so that workers and libraries cannot write into the JSON either."""
    sys.stdout.flush()
    saved = os.dup(1)
    if active:
        os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr if active else sys.stdout):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
