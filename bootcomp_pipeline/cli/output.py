"""What the commands print, and where."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print one JSON value on standard output, and nothing else there.")]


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
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
