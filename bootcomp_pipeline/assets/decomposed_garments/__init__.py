"""From a worn garment to its product view."""

from functools import cached_property
from typing import Any

import polars as pl

from bootcomp_models.files import checkpoint
from bootcomp_models.settings import DecomposerSampling
from bootcomp_models.text.categories import OUTERWEAR, stand_in
from bootcomp_pipeline.assets.decomposition_model import DecompositionModel
from bootcomp_pipeline.assets.parsed_segments import ParsedSegments
from bootcomp_pipeline.lineage import CURRENT, STALE, Before, Forecast, RowAsset, Run, Status
from bootcomp_pipeline.store.schema import CATEGORY, EMBEDDING, PHOTO, PNG, Column, stage_table

GARMENTS = stage_table(
    "garments",
    "The segment's key",
    photo=PHOTO,
    category=CATEGORY,
    decomposer=Column("The decomposer's key"),
    seed=Column("Of its noise", pl.Int64),
    image=PNG,
    **EMBEDDING,
)


class DecomposedGarments(RowAsset):
    """The product view generated for a segment. If the decomposer had no pairs of a category, it is skipped."""

    group, by, upstream = "decomposition", "shard", (ParsedSegments, DecompositionModel)
    table, worker, models = GARMENTS, f"{__name__}.worker:GarmentWorker", ("models.embedder",)

    def ingredients(self, sampling: DecomposerSampling | None = None) -> dict[str, Any]:
        sampling, backbone = sampling or self.settings.decomposition.sampling, self.weights.backbone(self.weights.base)
        return {"backbone": backbone, **sampling.outcome(), "seed": self.settings.seed}

    @cached_property
    def _asked_as(self) -> pl.Expr:
        """The category that the decomposer is told. Null, if it has not learnt it."""
        learnt = checkpoint.learnt_categories(self.of(DecompositionModel).model(), checkpoint.DECOMPOSER)
        names = {name: name for name in learnt}
        if self.settings.categories.has_layers and stand_in(OUTERWEAR, learnt) in learnt:
            names[OUTERWEAR] = stand_in(OUTERWEAR, learnt)
        return pl.col("category").replace_strict(names, default=None, return_dtype=pl.String)

    @property
    def _is_learnt(self) -> pl.Expr:
        return self._asked_as.is_not_null()

    def list_inputs(self) -> pl.DataFrame:
        key, sampling = (decomposer := self.of(DecompositionModel)).key_in_use, decomposer.sampling()
        recipe = self.recipe(decomposer=key, **self.ingredients(sampling))
        segments = self.of(ParsedSegments).rows().filter(self._is_learnt).select("photo", "category", input="key")
        return segments.with_columns(recipe=pl.lit(recipe), decomposer=pl.lit(key), asked_as=self._asked_as)

    def attempt(self, number: int, segments: pl.Series | None = None) -> DecomposedGarments:
        """The stage that draws these segments, or all, again with another seed. Every tau reuses its rows."""
        inputs = self.inputs if segments is None else self.inputs.filter(pl.col("input").is_in(segments.implode()))
        again, (ingredients,) = DecomposedGarments(self.weights), self.recipes.values()
        again.inputs = inputs.with_columns(recipe=pl.lit(again.recipe(**ingredients, attempt=number)))
        return again

    @cached_property
    def attempts(self) -> list[DecomposedGarments]:
        return [self, *map(self.attempt, range(1, self.settings.decomposition.second_chances + 1))]

    def skipped(self) -> dict[str, int]:
        """The number of segments in each category that the decomposer had no pairs of."""
        return dict(
            self.of(ParsedSegments).rows().filter(~self._is_learnt)["category"].value_counts().sort("category").rows()
        )

    def has_other_embeddings(self) -> bool:
        """Whether stored garments, current or not, were embedded by another model. The table has room for one."""
        stored = self.store.read(GARMENTS, ["embedder"])["embedder"].unique()
        return bool({*stored} - {self.weights.of("models.embedder")})

    def compare(self) -> Status:
        status = super().compare()
        status.notes += [
            f"skipped {count} {name}, which had no training pairs" for name, count in self.skipped().items()
        ]
        status.retry |= self.store.lacks_vector_index(GARMENTS)
        if status.state == CURRENT and self.has_other_embeddings():
            status.state, status.why, status.wanted = STALE, "embedder changed", self.weights.of("models.embedder")
        return status

    def fill(self, run: Run) -> dict[str, Any]:
        self.of(DecompositionModel).require_fitting()
        if self.has_other_embeddings():
            run.launch("embedding", f"{__name__}.worker:embed_again")
        metadata = {**run.fill(self), "skipped segments": self.skipped()}
        self.store.index_embeddings(GARMENTS)
        return metadata

    def forecast(self, status: Status, before: Before) -> Forecast:
        forecast, segments = super().forecast(status, before), before(ParsedSegments)
        if before(DecompositionModel).computed:
            forecast.computed, forecast.reused = segments.computed + segments.reused, 0
        return forecast

    def bytes_for(self, computed: int) -> float:
        return self.of(ParsedSegments).bytes_for(computed)

    def kept_by_prune(self, needed: pl.Series, column: str = "key") -> pl.Expr:
        return pl.col(column).is_in(pl.concat([needed, *(each.rows()["key"] for each in self.attempts)]).implode())
