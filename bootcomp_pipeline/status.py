"""`bootcomp status`: each asset's rows, rejections and staleness, at the project's tau. It computes nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.corpus.accounts import HEAD, rejected_files
from bootcomp_pipeline.lineage import filtering
from bootcomp_pipeline.lineage.captions import Captions
from bootcomp_pipeline.lineage.evaluation import People, eval_outfits, report_key
from bootcomp_pipeline.lineage.garments import Scores
from bootcomp_pipeline.lineage.pairs import Classifications
from bootcomp_pipeline.lineage.sets import load_set, set_key
from bootcomp_pipeline.lineage.stage import JOB, Stage
from bootcomp_pipeline.lineage.training import decomposer_examples, decomposer_plan, encoder_examples, encoder_plan
from bootcomp_pipeline.project import Project
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import NotMade
from bootcomp_pipeline.taus import tau_key
from bootcomp_pipeline.weights import Weights

CURRENT, STALE, MISSING = "up to date", "stale", "not made"


@dataclass
class AssetStatus:
    rows: int = 0
    state: str = MISSING
    notes: list[str] = field(default_factory=list)
    rejections: list[tuple[str, str]] = field(default_factory=list)  # what, and why


class _Survey:
    def __init__(self, project: Project) -> None:
        self._project, self._store, self._weights = project, project.store, Weights(project, download=False)
        self._tau = tau_key(project.settings.tau)
        self._scores = Scores(self._weights)

    def _from_sources(self, asset: str, table: tables.Table) -> AssetStatus:
        rejections = rejected_files(self._store, asset).select("path", "reason").rows()
        splits = self._store.read(table, ["split"])["split"].value_counts().sort("split")
        state = CURRENT if self._store.head(HEAD) else MISSING
        return AssetStatus(
            int(splits["count"].sum()), state, [f"{count} {split}" for split, count in splits.rows()], rejections
        )

    def _stage(self, stage: Stage) -> AssetStatus:
        rows, outcomes = len(stage.rows()), stage.outcomes()
        rejected = outcomes.filter(outcome=tables.REJECTED)
        left = len(stage.pending().join(rejected, on=JOB, how="anti").unique(JOB))
        notes = [
            f"{count}: {reason}"
            for reason, count in outcomes.filter(outcome=tables.NOTHING_FOUND)["reason"].value_counts().rows()
        ]
        state = MISSING if not rows and (left or stage.inputs.is_empty()) else STALE if left else CURRENT
        notes += [f"{left} inputs to compute"] if left else []
        return AssetStatus(rows, state, notes, rejected.select("input", "reason").rows())

    def _keyed(
        self, asset: str, tau: str | None, wanted: Callable[[], str], table: tables.Table | None = None
    ) -> AssetStatus:
        if (made := self._store.head(asset, tau)) is None:
            return AssetStatus()
        try:
            state = CURRENT if wanted() == made else STALE
        except BootCompError:
            state = STALE
        return AssetStatus(len(load_set(self._store, table, made)) if table else 1, state)

    def human_photos(self) -> AssetStatus:
        return self._from_sources("human_photos", tables.PHOTOS)

    def single_pair_corpus(self) -> AssetStatus:
        status, classifications = self._from_sources("single_pair_corpus", tables.PAIRS), Classifications(self._weights)
        status.notes += self._stage(classifications).notes
        if len(classifications.pending()) or len(classifications.pairs()) != status.rows:
            status.state = STALE if status.rows else MISSING
        return status

    def parsed_segments(self) -> AssetStatus:
        return self._stage(self._scores.garments.segments)

    def decomposition_model(self) -> AssetStatus:
        weights = self._weights
        if given := weights.named("models.decomposer"):
            return AssetStatus(1, CURRENT, [f"given: {given.name}, {self._scores.garments.decomposer[:12]}"])
        return self._keyed(
            "decomposition_model", None, lambda: decomposer_plan(weights, decomposer_examples(weights)[0]).key
        )

    def decomposed_garments(self) -> AssetStatus:
        status = self._stage(garments := self._scores.garments)
        status.notes += [f"{count} {name} not asked for: no pairs" for name, count in garments.not_asked().items()]
        return status

    def dreamsim_scores(self) -> AssetStatus:
        return self._stage(self._scores)

    def filtered_multi_garment_set(self) -> AssetStatus:
        def wanted() -> str:
            judged = filtering.verdicts(self._weights, self._tau)
            return set_key(tables.TRAINING_SETS, filtering.kept_rows(self._weights, judged, self._tau))

        return self._keyed(filtering.ASSET, self._tau, wanted, tables.TRAINING_SETS)

    def captions(self) -> AssetStatus:
        return self._stage(Captions(self._weights, self._tau))

    def _encoder_key(self) -> str:
        return encoder_plan(self._weights, encoder_examples(self._weights, self._tau)).key

    def trained_encoder(self) -> AssetStatus:
        return self._keyed("trained_encoder", self._tau, self._encoder_key)

    def composition_encoder(self) -> AssetStatus:
        return self._keyed("composition_encoder", None, self._encoder_key)

    def eval_set(self) -> AssetStatus:
        return self._keyed(
            "eval_set", None, lambda: set_key(tables.OUTFITS, eval_outfits(self._weights)), tables.OUTFITS
        )

    def eval_report(self) -> AssetStatus:
        def wanted() -> str:
            return report_key(
                People(self._weights, self._encoder_key(), self._store.required_head("eval_set")), self._tau
            )

        status = self._keyed("eval_report", self._tau, wanted)
        if key := self._store.head("eval_report", self._tau):
            status.notes.append(str(self._project.report_page(key)))
        return status


def survey(project: Project) -> dict[str, AssetStatus]:
    """The sources themselves are not listed again, so this is as of the last run's look at them."""
    surveyor, statuses = _Survey(project), {}
    for name in (name for name in vars(_Survey) if not name.startswith("_")):
        try:
            statuses[name] = getattr(surveyor, name)()
        except NotMade:
            statuses[name] = AssetStatus()
        except BootCompError as error:
            statuses[name] = AssetStatus(notes=[str(error).partition("\n")[0]])
    return statuses
