"""BootComp as a Dagster pipeline: sources, store, assets, workers, reports and the command line."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bootcomp_pipeline.library.library import Library

__all__ = ["Library"]

# Tables of pictures have small fragments on purpose, which LanceDB's tips advise against. It reads this on import.
os.environ.setdefault("LANCEDB_LOG", "warn,lancedb::docs=off")


def __getattr__(name: str) -> object:
    """`Library` loads on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from bootcomp_pipeline.library.library import Library

    return Library
