"""Second chances: a garment that fails a tau is drawn again with another seed, up to a limit.

An attempt's rows do not depend on the tau that asked for them, so every tau reuses them. A tau takes the first attempt
that passes it, so its set does not depend on which other taus have run.
"""

from collections.abc import Iterator

import polars as pl

from bootcomp_pipeline.lineage.garments import Garments, Scores
from bootcomp_pipeline.taus import NO_FILTERING, Arm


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


class Chances:
    def __init__(self, first: Scores, tau: str) -> None:
        self._first, self._tau = first, tau
        first.garments.segments.complete_rows()
        self._best = first.by_segment()

    def rounds(self) -> Iterator[Scores]:
        """The stages of each round, which must be filled before the next is asked for."""
        limit, tau = self._first.settings.decomposition.second_chances, Arm.of(self._tau).tau
        for attempt in range(1, limit + 1) if tau != NO_FILTERING else ():
            self._best = self._best.join(self._first.training_photos(), on="photo", how="semi")
            failed = self._best.filter((pl.col("distance") >= tau).fill_null(True))["segment"]
            if failed.is_empty():
                return
            yield (again := _attempt(self._first, attempt, failed, self._tau))
            tried = pl.concat([self._best, again.by_segment()])
            self._best = tried.sort("distance", nulls_last=True, maintain_order=True).unique("segment", keep="first")

    def best(self) -> pl.DataFrame:
        """`Scores.by_segment`, with each segment's nearest attempt. It raises if a round is unfinished."""
        for _ in self.rounds():
            pass
        return self._best


def every_attempt(first: Scores) -> pl.DataFrame:
    """`Scores.scored_garments` with all that have been drawn within the limit, and the `attempt` of each."""
    segments, limit = first.garments.inputs["input"], first.settings.decomposition.second_chances
    stages = [first, *(_attempt(first, attempt, segments) for attempt in range(1, limit + 1))]
    return pl.concat(stage.scored_garments().with_columns(attempt=n) for n, stage in enumerate(stages))
