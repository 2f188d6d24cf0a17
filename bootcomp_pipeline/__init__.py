"""BootComp as a Dagster pipeline: sources, store, assets, workers, reports and the command line."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bootcomp_pipeline.inspecting.library import Library

__all__ = ["Library"]


def __getattr__(name: str) -> object:
    """`Library` loads on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from bootcomp_pipeline.inspecting.library import Library

    return Library
