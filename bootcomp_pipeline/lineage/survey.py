"""How each asset stands against what it should hold. This downloads and computes nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of
from bootcomp_pipeline.assets import filtered_multi_garment_set as filtering
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.decomposed_garments import Scores
from bootcomp_pipeline.assets.eval_report import People, eval_outfits, report_key
from bootcomp_pipeline.assets.filtered_multi_garment_set import tau_scorer as ownership
from bootcomp_pipeline.assets.single_pair_corpus import Products
from bootcomp_pipeline.corpus.accounts import HEAD, rejected_files
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.lineage.sets import set_key, set_size
from bootcomp_pipeline.lineage.stage import Stage
from bootcomp_pipeline.lineage.training import (
    Plan,
    decomposer_examples,
    decomposer_plan,
    encoder_examples,
    encoder_plan,
)
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import HeldUp, NotMade

CURRENT, STALE, MISSING = "up to date", "stale", "not made"


@dataclass
class Standing:
    rows: int = 0
    state: str = MISSING
    why: str = ""  # it is not up to date
    left: int = 0  # inputs or rows to compute, or 1 for a model or a report
    wanted: str = ""  # changes whenever the outstanding work does
    costly: bool = False  # bringing it up to date trains a model, or replaces every row
    notes: list[str] = field(default_factory=list)
    rejections: list[tuple[str, str]] = field(default_factory=list)  # what, and why


def _reason(error: BootCompError) -> str:
    """That something upstream was never made shows on its own line."""
    line = str(error).partition("\n")[0].rstrip(".")
    return f"held up: {line}" if isinstance(error, HeldUp) else "" if isinstance(error, NotMade) else line


class Survey:
    """The sources are not listed again, so this is as of the last look at them."""

    def __init__(self, project: Project) -> None:
        self._project, self._store, self.weights = project, project.store, Weights(project, download=False)
        self._own_tau = project.tau
        self.scores = Scores(self.weights)
        self.encoder_plan = cache(lambda tau: encoder_plan(self.weights, encoder_examples(self.weights, tau), tau))
        self.of = cache(self._of)

    def _of(self, asset: str, tau: str | None = None) -> Standing:
        try:
            return getattr(self, f"_{asset}")(tau or self._own_tau)
        except BootCompError as error:
            return Standing(why=_reason(error), wanted=str(error))

    def _from_sources(self, asset: str, table: tables.Table) -> Standing:
        splits = self._store.read(table, ["split"])["split"].value_counts().sort("split")
        return Standing(
            rows=int(splits["count"].sum()),
            state=CURRENT if self._store.head(HEAD) else MISSING,
            notes=[f"{count} {split}" for split, count in splits.rows()],
            rejections=rejected_files(self._store, asset).select("path", "reason").rows(),
        )

    def _stage(self, stage: Stage) -> Standing:
        untried, outcomes = stage.untried(), stage.outcomes()
        empty = outcomes.filter(outcome=tables.NOTHING_FOUND)["reason"].value_counts()
        standing = Standing(
            rows=len(stage.rows()),
            state=CURRENT if len(stage.inputs) else MISSING,
            left=len(untried),
            notes=[f"{count}: {reason}" for reason, count in empty.rows()],
            rejections=outcomes.filter(outcome=tables.REJECTED).select("input", "reason").rows(),
        )
        if standing.left:
            stored = self._store.read(stage.table, ["recipe"])["recipe"]
            standing.state, standing.why = STALE if len(stored) else MISSING, f"it {stage.holdup()}"
            standing.wanted = key_of(sorted(stage.recipes), untried["input"].hash().sum())
            if len(stored) and not standing.rows:
                old, new = recipes.look_up(self._store, stored[-1]), stage.recipes.get(untried["recipe"][0], {})
                changes = ", ".join(recipes.differences(old, new)) if old else ""
                standing.costly, standing.why = True, changes or "all its inputs are new"
        return standing

    def _keyed(
        self, asset: str, tau: str | None, wanted: Callable[[], tuple[str, int]], table: tables.Table | None = None
    ) -> Standing:
        """`wanted` gives the key that the asset should have, and the work of making that."""
        made = self._store.head(asset, tau)
        standing = (
            Standing(0, MISSING)
            if made is None
            else Standing(set_size(self._store, table, made) if table else 1, STALE)
        )
        try:
            standing.wanted, left = wanted()
        except BootCompError as error:
            standing.why, standing.wanted = _reason(error), str(error)
        else:
            if standing.wanted == made:
                standing.state = CURRENT
            else:
                standing.left, standing.why = left, "its inputs changed" if made else ""
        return standing

    def _model(self, asset: str, tau: str | None, plan: Callable[[], Plan]) -> Standing:
        standing = self._keyed(asset, tau, lambda: (plan().key, int(not plan().folder(self._project).exists())))
        standing.costly = bool(standing.left)
        if standing.left and (made := self._store.head(asset, tau)):
            standing.why = ", ".join(recipes.differences(recipes.look_up(self._store, made), plan().recipe))
        return standing

    def _human_photos(self, _: str) -> Standing:
        return self._from_sources("human_photos", tables.PHOTOS)

    def _single_pair_corpus(self, _: str) -> Standing:
        standing, products = self._from_sources("single_pair_corpus", tables.PAIRS), Products(self.weights)
        stages = [self._stage(products.classifications), self._stage(products)]
        standing.notes += [note for stage in stages for note in stage.notes]
        pairs, listed = products.classifications.pairs(), self._store.read(tables.PAIRS)
        standing.left = len(pairs.join(listed, on="key", how="anti")) + stages[0].left
        if any(stage.left for stage in stages) or not listed.equals(pairs.select(listed.columns)):
            standing.state = STALE if standing.rows else MISSING
            standing.why = next((stage.why for stage in stages if stage.left), "the sources changed")
            standing.wanted = key_of(self._store.head(HEAD), [stage.wanted for stage in stages])
        return standing

    def _parsed_segments(self, _: str) -> Standing:
        return self._stage(self.scores.garments.segments)

    def _decomposition_model(self, _: str) -> Standing:
        if given := self.weights.named("models.decomposer"):
            standing = self._keyed("decomposition_model", None, lambda: (self.scores.garments.decomposer, 0))
            standing.notes.append(f"given: {given.name}")
            return standing
        plan = cache(lambda: decomposer_plan(self.weights, decomposer_examples(self.scores.garments.segments)[0]))
        return self._model("decomposition_model", None, plan)

    def _decomposed_garments(self, _: str) -> Standing:
        standing = self._stage(garments := self.scores.garments)
        standing.notes += [f"{count} {name} not asked for: no pairs" for name, count in garments.not_asked().items()]
        if standing.state == CURRENT and garments.has_other_embeddings():
            standing.state, standing.why, standing.wanted = (
                STALE,
                "embedder changed",
                self.weights.of("models.embedder"),
            )
        return standing

    def _dreamsim_scores(self, _: str) -> Standing:
        return self._stage(self.scores)

    def _filtered_multi_garment_set(self, tau: str) -> Standing:
        def wanted() -> tuple[str, int]:
            ownership.require_own(self.weights, tau)
            kept = filtering.kept_rows(self.weights, filtering.verdicts(self.scores, tau), tau)
            key = set_key(tables.TRAINING_SETS, kept)
            return key, len(kept) - set_size(self._store, tables.TRAINING_SETS, key)

        return self._keyed(filtering.ASSET, tau, wanted, tables.TRAINING_SETS)

    def _captions(self, tau: str) -> Standing:
        return self._stage(Captions(self.weights, tau))

    def _trained_encoder(self, tau: str) -> Standing:
        return self._model("trained_encoder", tau, lambda: self.encoder_plan(tau))

    def _composition_encoder(self, _: str) -> Standing:
        return self._model("composition_encoder", None, lambda: self.encoder_plan(self._own_tau))

    def _eval_set(self, _: str) -> Standing:
        def wanted() -> tuple[str, int]:
            key = set_key(tables.OUTFITS, outfits := eval_outfits(self.weights))
            return key, len(outfits) - set_size(self._store, tables.OUTFITS, key)

        return self._keyed("eval_set", None, wanted, tables.OUTFITS)

    def _eval_report(self, tau: str) -> Standing:
        def wanted() -> tuple[str, int]:
            people = People(self.weights, self.encoder_plan(tau).key, self._store.required_head("eval_set"))
            key = report_key(people, self.scores, tau)
            return key, int(not self._project.report_page(key).exists())

        standing = self._keyed("eval_report", tau, wanted)
        standing.costly = bool(standing.left)
        if key := self._store.head("eval_report", tau):
            standing.notes.append(str(self._project.report_page(key)))
        return standing
