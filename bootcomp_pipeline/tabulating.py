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


def in_bytes(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e8 else f"{max(count / 1e6, count > 0):.0f} MB"
