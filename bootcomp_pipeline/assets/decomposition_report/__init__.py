"""How near the decomposer comes to real product photos that it never saw: the field's "try-off" task."""

from functools import cached_property
from typing import Any

import polars as pl

from bootcomp_models.keys import key_of
from bootcomp_pipeline.assets.decomposed_garments import DecomposedGarments
from bootcomp_pipeline.assets.decomposition_model import DecompositionModel
from bootcomp_pipeline.assets.report import Report
from bootcomp_pipeline.assets.single_pair_corpus import SinglePairCorpus
from bootcomp_pipeline.lineage import Before, Forecast, Result, Run, Status, rates
from bootcomp_pipeline.lineage.sets import column_key
from bootcomp_pipeline.store.tables import TEST

_VERSION = 1


class DecompositionReport(Report):
    """Compares the test photos' product views with their real product photos, with the cut-outs as a baseline."""

    group, upstream, page_name = (
        "evaluation",
        (DecomposedGarments, SinglePairCorpus, DecompositionModel),
        "decomposition",
    )
    models = ("models.lpips", "evaluation.dino_model", "evaluation.fid_model")

    def ingredients(self) -> dict[str, Any]:
        judges = [self.weights.of(model) for model in self.models if self.needs(model, ())]
        return {"judges": judges, **self.settings.evaluation.model_dump(include={"feature_size", "outfits"})}

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """Keys are hashes, so the first are a fair sample."""
        corpus, garments = self.of(SinglePairCorpus), self.of(DecomposedGarments).complete_rows()
        worn = corpus.as_worn(corpus.complete_pairs().filter(split=TEST))
        pairs = worn.join(garments.select(segment="input", garment="key"), on="segment").sort("key")
        return pairs.select("photo", "category", "segment", "garment", "product").head(self.settings.evaluation.outfits)

    @property
    def key(self) -> str:
        made = self.of(DecompositionModel).key_in_use, [*map(column_key, self.pairs)]
        return key_of(self.name, _VERSION, self.ingredients(), self.settings.corpus.fit, made)

    def compare(self) -> Status:
        return self.compare_page(lambda: self.key)

    def make(self, run: Run) -> Result:
        with self.store.lock(f"report-{(key := self.key)}"):
            if is_new := not self.page_of(key).exists():
                decomposer = self.of(DecompositionModel).key_in_use
                done = run.launch(self.job, f"{__name__}.worker:run", self.pairs, key=key, decomposer=decomposer)
                rates.record(self.store, self.job, max(1, len(self.pairs)), done["seconds"])
        return self.finish(key, is_new)

    def forecast(self, status: Status, before: Before) -> Forecast:
        redraws = (
            garments := before(DecomposedGarments)
        ).computed and not garments.reused  # new photos alone do not count
        return self.remade(status, self.after(before) if redraws else self.after(before, SinglePairCorpus))

    def units(self, computed: int) -> int:
        return computed * self.settings.evaluation.outfits
