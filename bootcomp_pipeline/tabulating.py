"""Tables and figures as text."""

from collections.abc import Sequence
from typing import Any


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def with_interval(figure: dict[str, Any]) -> str:
    if figure["value"] is None:
        return "too few pictures"
    return f"{figure['value']:.3f}" + (" [{:.3f}, {:.3f}]".format(*figure["interval"]) if figure["interval"] else "")
