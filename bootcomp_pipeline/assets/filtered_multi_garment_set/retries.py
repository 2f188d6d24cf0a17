"""Second chances: a garment that fails a tau is drawn again with another seed, up to a limit.

An attempt's rows do not depend on the tau that asked for them, so every tau reuses them. A tau takes the first attempt
that passes it, so its set does not depend on which other taus have run.
"""

from collections.abc import Callable

import polars as pl

from bootcomp_pipeline.assets.decomposed_garments import Garments, Scores
from bootcomp_pipeline.assets.filtered_multi_garment_set.threshold import passes
from bootcomp_pipeline.project.taus import NO_FILTERING, Arm


class _Redrawn(Garments):
    def __init__(self, first: Garments, attempt: int, segments: pl.Series) -> None:
        super().__init__(first.weights)
        self._first, self._attempt, self._segments = first, attempt, segments

    def list_inputs(self) -> pl.DataFrame:
        failed = self._first.inputs.filter(pl.col("input").is_in(self._segments.implode()))
        (ingredients,) = self._first.recipes.values()
        return failed.with_columns(recipe=pl.lit(self.recipe(**ingredients, attempt=self._attempt)))


def _attempt(first: Scores, attempt: int, segments: pl.Series, tau: str | None = None) -> Scores:
    scores = Scores(first.weights)
    scores.garments = _Redrawn(first.garments, attempt, segments)
    for stage in (scores, scores.garments):
        stage.asset, stage.tau = "filtered_multi_garment_set", tau
    return scores


def best_attempts(first: Scores, tau: str, fill: Callable[[Scores], None] | None = None) -> pl.DataFrame:
    """`Scores.by_segment` for the training photos, with each segment's nearest attempt.

    `fill` is given each round's scores to compute, with their garments. Without it, an unfinished round raises.
    """
    first.garments.segments.complete_rows()
    best = first.by_segment().join(first.training_photos(), on="photo", how="semi")
    limit, threshold = first.settings.decomposition.second_chances, Arm.of(tau).tau
    for attempt in range(1, limit + 1) if threshold != NO_FILTERING else ():
        if (failed := best.filter(~passes("distance", threshold))["segment"]).is_empty():
            break
        again = _attempt(first, attempt, failed, tau)
        if fill:
            fill(again)
        tried = pl.concat([best, again.by_segment()])
        best = tried.sort("distance", nulls_last=True, maintain_order=True).unique("segment", keep="first")
    return best


def every_attempt(first: Scores) -> pl.DataFrame:
    """`Scores.scored_garments` with all that have been drawn within the limit, and the `attempt` of each."""
    segments, limit = first.garments.inputs["input"], first.settings.decomposition.second_chances
    stages = [first, *(_attempt(first, attempt, segments) for attempt in range(1, limit + 1))]
    return pl.concat(stage.scored_garments().with_columns(attempt=n) for n, stage in enumerate(stages))
