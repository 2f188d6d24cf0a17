"""How far each product view is from the garment that was worn."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from bootcomp_models.files.dreamsim_weights import is_complete
from bootcomp_pipeline.assets.decomposed_garments import DecomposedGarments
from bootcomp_pipeline.assets.parsed_segments import ParsedSegments
from bootcomp_pipeline.lineage import RowAsset, Run
from bootcomp_pipeline.project.settings import DREAMSIM
from bootcomp_pipeline.sources.listing import Entry
from bootcomp_pipeline.store.schema import PHOTO, Column, stage_table

SCORES = stage_table(
    "scores",
    "The garment's key",
    photo=PHOTO,
    scorer=Column("The scorer's name"),
    distance=Column("Between the segment and the product view", pl.Float64, check=lambda check: check.in_range(0, 2)),
)


class DreamsimScores(RowAsset):
    """The distance between a segment and its product view, with the scorer that measured it."""

    group, by, upstream = "decomposition", "shard", (DecomposedGarments, ParsedSegments)
    table, worker = SCORES, f"{__name__}.worker:ScoreWorker"

    def ingredients(self) -> dict[str, Any]:
        return {"scorer": self.weights.scorer()}

    def preflight(self, entries: Sequence[Entry]) -> Iterator[Callable[[], object]]:
        def fetch() -> None:
            scorer, _ = self.settings.scorer, self.ingredients()
            if scorer.model == DREAMSIM and not is_complete(scorer.dreamsim_variant, self.weights.dreamsim_folder):
                from bootcomp_pipeline.assets.dreamsim_scores.worker import load_scorer  # which imports torch

                load_scorer(self.weights, "cpu")  # or the ranks would race to download the rest, hours from now

        yield fetch

    @cached_property
    def garments(self) -> DecomposedGarments:
        return self.of(DecomposedGarments)

    def scoring(self, garments: DecomposedGarments) -> DreamsimScores:
        """The stage that scores another attempt's garments."""
        (scores := DreamsimScores(self.weights)).garments = garments
        return scores

    def list_inputs(self) -> pl.DataFrame:
        return self.with_recipe(self.garments.rows().select("photo", segment="input", input="key"))

    def fill(self, run: Run) -> dict[str, Any]:
        return {**run.fill(self), "scorer": self.weights.scorer_name, "distances": self.rows()["distance"]}

    def every_attempt(self) -> pl.DataFrame:
        """The current garments, with the `attempt` of each, and its distance if it has one yet."""
        frames = []
        for attempt, garments in enumerate(self.garments.attempts):
            scores = (self.scoring(garments) if attempt else self).rows().select("scorer", "distance", key="input")
            rows = garments.rows().select("key", "photo", "category", "decomposer", "seed", segment="input")
            frames.append(rows.join(scores, on="key", how="left").with_columns(attempt=attempt))
        return pl.concat(frames)

    def by_segment(self) -> pl.DataFrame:
        """Each segment that is to be drawn, with its garment and distance; both are null if either was rejected."""
        garments = self.garments.complete_rows().select(segment="input", garment="key")
        scores = self.complete_rows().select("distance", garment="input")
        segments = self.garments.inputs.select("photo", "category", segment="input")
        return segments.join(garments, on="segment", how="left").join(scores, on="garment", how="left")

    def kept_by_prune(self, needed: pl.Series) -> pl.Expr:
        """Every scorer's, for as long as the garment is kept."""
        return self.garments.kept_by_prune(needed, "input")
