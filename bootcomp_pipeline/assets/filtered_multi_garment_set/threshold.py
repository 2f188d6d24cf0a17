"""The filter's test of one distance (BootComp, Eq. 2 and Appendix B)."""

import polars as pl

from bootcomp_pipeline.project.taus import NO_FILTERING


def passes(column: str, tau: float) -> pl.Expr:
    """A garment that could not be drawn or scored has no distance, and passes no tau."""
    return pl.col(column).is_not_null() if tau == NO_FILTERING else (pl.col(column) < tau).fill_null(False)
