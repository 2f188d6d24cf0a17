"""`bootcomp run --dry-run`: what would be computed, why, and how long it would take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import polars.selectors as cs

from bootcomp_models.files.checkpoint import DECOMPOSER, ENCODER
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS_PER_PHOTO
from bootcomp_pipeline.assets.graph import GRAPH, Step, label_of
from bootcomp_pipeline.corpus.ingest import preview
from bootcomp_pipeline.corpus.scanning import scan
from bootcomp_pipeline.lineage import rates
from bootcomp_pipeline.lineage.survey import CURRENT, STALE, Standing, Survey
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store import tables


@dataclass(frozen=True)
class Forecast:
    step: Step
    computed: int  # an estimate, where it depends on work upstream
    reused: int
    rejected: int
    why: str
    seconds: float | None


@dataclass(frozen=True)
class _SourceChanges:
    photos: int = 0  # new or changed
    pairs: int = 0
    removed: int = 0
    removed_pairs: int = 0


def _differing(first: pl.DataFrame, second: pl.DataFrame) -> int:
    """The rows of the first that the second lacks. Where a file lies plays no part."""

    def facts(rows: pl.DataFrame) -> pl.DataFrame:
        if "labels" in rows.columns:
            file = pl.element().struct
            rows = rows.with_columns(pl.col("labels").list.eval(file["key"] + file["category"].fill_null("")))
        return rows.drop("path", "source", strict=False).with_columns(cs.list().list.join("/"))

    own = facts(first)
    return len(own.join(facts(second), on=own.columns, how="anti", nulls_equal=True))


def _source_changes(project: Project) -> _SourceChanges:
    """New, changed and moved files are read, as a run would read them. Before the first run they are only counted."""
    if (found := scan(project)).is_ingested(project):
        return _SourceChanges()
    old_photos, old_pairs = (project.store.read(table) for table in (tables.PHOTOS, tables.LISTED_PAIRS))
    if old_photos.is_empty():
        entries = [entry for listing in found.listings for entry in listing.entries]
        return _SourceChanges(len({entry.photo for entry in entries}), sum(bool(entry.product) for entry in entries))
    photos, pairs = preview(project, found)
    return _SourceChanges(
        photos=_differing(photos, old_photos),
        pairs=_differing(pairs, old_pairs),
        removed=len(old_photos.join(photos, on="key", how="anti")),
        removed_pairs=len(old_pairs.join(pairs, on="key", how="anti")),
    )


class _Forecaster:
    def __init__(self, project: Project, request: Request) -> None:
        self._project, self._request, self._survey = project, request, Survey(project)
        self._changes = _source_changes(project)
        self._made: dict[Step, Forecast] = {}
        photos, segments = (self._survey.of(name) for name in ("human_photos", "parsed_segments"))
        self._per_photo = segments.rows / max(1, photos.rows - segments.left) or GARMENTS_PER_PHOTO

    def _before(self, name: str, tau: str | None = None) -> Forecast:
        own_tau = self._project.tau
        return self._made[name, (tau or own_tau) if GRAPH[name].by == "tau" else None]

    def _source_work(self, name: str, standing: Standing) -> tuple[int, str]:
        changes = self._changes
        if name == "human_photos":
            new, removed = changes.photos, changes.removed
        else:
            new, removed = changes.pairs, changes.removed_pairs
        return standing.left + new, f"{new} new or changed, {removed} removed" if new or removed else ""

    def _movers(self, name: str, tau: str | None, standing: Standing) -> list[str]:
        """The dependencies that have work to do which reaches this asset."""
        moved = [dep for dep in GRAPH[name].deps if self._before(dep, tau).why]
        if name == "decomposition_model":
            if self._project.settings.models.decomposer or self._request.spares(name, Standing(standing.rows, STALE)):
                return []
            if standing.rows and not self._survey.of("parsed_segments").costly:  # other photos' segments play no part
                return [dep for dep in moved if dep == "single_pair_corpus"]
        if name == "eval_set" and standing.rows and self._survey.of("single_pair_corpus").rows:
            return [dep for dep in moved if dep == "single_pair_corpus"]
        return moved

    def _work(self, name: str, tau: str | None, standing: Standing, moved: list[str]) -> int:
        """How much there is to compute, once the steps before have run."""
        new_photos = self._changes.photos
        match name:
            case "parsed_segments":
                return round((standing.left + new_photos) * self._per_photo)
            case "decomposed_garments" | "dreamsim_scores":
                source = self._before(GRAPH[name].deps[0])
                whole = source.computed + source.reused
                is_redrawn = name == "decomposed_garments" and self._before("decomposition_model").computed
                return whole if is_redrawn else min(whole, source.computed + standing.left)
            case "filtered_multi_garment_set" if moved:
                photos = self._before("human_photos")
                return standing.rows + new_photos if standing.rows else photos.computed + photos.reused
            case "captions" if moved:
                uncaptioned = self._before(moved[0], tau).computed - self._survey.of("captions").rows
                return max(standing.left, uncaptioned, new_photos)
            case "eval_set" if moved:
                return standing.rows or self._project.settings.evaluation.outfits
            case "decomposition_model" | "trained_encoder" | "eval_report":
                return int(bool(moved or standing.left) and not self._request.spares(name, standing))
            case "composition_encoder":
                return 0  # by then it is trained
        return standing.left

    def _seconds(self, name: str, computed: int) -> float | None:
        settings = self._project.settings
        decomposer, encoder = (
            each.training.steps * each.training.batch_size for each in (settings.decomposition, settings.composition)
        )
        jobs = {
            "parsed_segments": ("segments", 1 / self._per_photo),
            "decomposition_model": (DECOMPOSER, decomposer),
            "decomposed_garments": ("garments", 1),
            "dreamsim_scores": ("scores", 1),
            "trained_encoder": (ENCODER, encoder),
            "eval_report": ("evaluation", self._survey.of("eval_set").rows or settings.evaluation.outfits),
        }
        if name == "captions":  # a source's own take no time, and then no rate is ever known
            return rates.seconds_for(self._project.store, "captions", computed) or 0.0
        job, units = jobs.get(name, ("", 0))
        return rates.seconds_for(self._project.store, job, round(computed * units))

    def forecast(self, step: Step) -> Forecast:
        name, tau = step
        standing = self._survey.of(name, tau)
        if GRAPH[name].deps:
            moved = self._movers(name, tau, standing)
            computed, cause = self._work(name, tau, standing, moved), f"after {', '.join(moved)}" if moved else ""
        else:
            computed, cause = self._source_work(name, standing)
        own = (
            "" if standing.state == CURRENT or self._request.spares(name, standing) else standing.why or standing.state
        )
        why = own if standing.costly and standing.state == STALE and own else cause or own
        is_replaced = (
            name not in ("human_photos", "single_pair_corpus", "parsed_segments", "captions")
            and computed >= standing.rows
        )
        reused = 0 if is_replaced and computed else standing.rows
        self._made[step] = Forecast(
            step, computed, reused, len(standing.rejections), why, self._seconds(name, computed)
        )
        return self._made[step]


def forecast(project: Project, request: Request) -> list[Forecast]:
    forecaster = _Forecaster(project, request)
    return [forecaster.forecast(step) for step in request.steps]


def by_asset(forecasts: Sequence[Forecast]) -> dict[str, dict[str, Any]]:
    """In the shape of a real run's counts, summed over taus, with the reason and the estimate."""
    summary = {}
    for name in dict.fromkeys(each.step[0] for each in forecasts):
        steps = [each for each in forecasts if each.step[0] == name]
        seconds = [each.seconds for each in steps]
        summary[name] = {
            **{count: sum(getattr(each, count) for each in steps) for count in ("computed", "reused", "rejected")},
            "why": "; ".join(dict.fromkeys(each.why for each in steps if each.why)),
            "seconds": None if None in seconds else sum(filter(None, seconds)),
        }
    return summary


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.1f} h"
    )


def describe(forecasts: Sequence[Forecast]) -> Iterator[str]:
    yield f"{'asset':<44}{'compute':>9}{'reuse':>9}{'time':>9}  why"
    for each in forecasts:
        time = "?" if each.seconds is None else _duration(each.seconds) if each.seconds else ""
        yield f"{label_of(each.step):<44}{each.computed:>9}{each.reused:>9}{time:>9}  {each.why or CURRENT}"
    if not any(each.why for each in forecasts):
        yield "\nNothing to compute."
        return
    unknown = ", plus the steps marked ?, which have not been timed yet" * any(
        each.seconds is None for each in forecasts
    )
    total = sum(each.seconds or 0 for each in forecasts)
    yield f"\nAbout {_duration(total)}{unknown}." if total or not unknown else "\nNo step has been timed yet."
    yield "Counts after a step that has work to do are estimates. A model whose rows stay the same is not retrained."
