"""What `bootcomp run` is asked for, and its forecast under `--dry-run`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bootcomp_models.checkpoint import DECOMPOSER, ENCODER
from bootcomp_pipeline.corpus.fingerprints import PICTURE
from bootcomp_pipeline.corpus.scanning import scan
from bootcomp_pipeline.lineage import rates
from bootcomp_pipeline.lineage.graph import GRAPH, Step, assets_until, label_of, steps_of
from bootcomp_pipeline.lineage.survey import CURRENT, STALE, Standing, Survey
from bootcomp_pipeline.project import Project
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.taus import tau_key

_GARMENTS_PER_PHOTO = 3  # until some have been parsed


class Request:
    def __init__(self, project: Project, until: str | None = None, taus: Sequence[str] = ()) -> None:
        own_tau = tau_key(project.settings.tau)
        self.assets, self.only_taus = assets_until(until), bool(taus)
        own = [own_tau] if not taus or until == "composition_encoder" else []
        self.steps = steps_of(self.assets, list(dict.fromkeys([*map(tau_key, taus), *own])), own_tau)
        self._spare_decomposer = (
            self.only_taus and until != "decomposition_model" and not project.settings.automation.retrain
        )

    def spares(self, asset: str, standing: Standing) -> bool:
        """Trying a tau must not cost a new decomposer, and with it every garment, because a pair was added."""
        return (
            self._spare_decomposer and asset == "decomposition_model" and standing.state == STALE and standing.rows > 0
        )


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
    any: bool = False


def _source_changes(project: Project) -> _SourceChanges:
    """From names, sizes and times alone. Files that were rejected before are not counted again."""
    if (found := scan(project)).is_ingested(project):
        return _SourceChanges()
    store, entries = project.store, [entry for listing in found.listings for entry in listing.entries]
    read, files = (
        {*store.read(tables.FINGERPRINTS, ["key"])["key"]},
        dict(store.read(tables.FILES, ["path", "outcome"]).rows()),
    )

    def is_new(location: str) -> bool:
        return location not in files or (
            found.keys[location, PICTURE] not in read and files[location] != tables.REJECTED
        )

    listed = {location for location, _ in found.keys}
    gone = {key for key, path in store.read(tables.PHOTOS, ["key", "path"]).rows() if path not in listed}
    return _SourceChanges(
        photos=len({entry.photo for entry in entries if is_new(entry.photo)}),
        pairs=sum(is_new(entry.photo) or is_new(entry.product) for entry in entries if entry.product),
        removed=len(gone),
        removed_pairs=sum(
            photo in gone or path not in listed for photo, path in store.read(tables.PAIRS, ["photo", "path"]).rows()
        ),
        any=True,
    )


class _Forecaster:
    def __init__(self, project: Project, request: Request) -> None:
        self._project, self._request, self._survey = project, request, Survey(project)
        self._changes = _source_changes(project)
        self._made: dict[Step, Forecast] = {}
        photos, segments = (self._survey.of(name) for name in ("human_photos", "parsed_segments"))
        self._per_photo = segments.rows / max(1, photos.rows - segments.left) or _GARMENTS_PER_PHOTO

    def _upstream(self, name: str, tau: str | None = None) -> Forecast:
        return self._made[name, tau]

    def _work(self, name: str, tau: str | None, standing: Standing) -> tuple[int, str]:
        """How much there is to compute once the steps before have run, and why if not for the asset's own reason."""
        changes, settings = self._changes, self._project.settings
        moved = [dep for dep in GRAPH[name].deps if self._moves(dep, tau)]
        after = f"after {', '.join(moved)}" if moved else ""
        if name == "human_photos":
            return changes.photos, f"{changes.photos} new or changed, {changes.removed} removed" * changes.any
        if name == "single_pair_corpus":
            moves = bool(changes.pairs or changes.removed_pairs)
            return (
                standing.left + changes.pairs,
                f"{changes.pairs} new or changed, {changes.removed_pairs} removed" * moves,
            )
        if name == "parsed_segments":
            return round((standing.left + changes.photos) * self._per_photo), after
        if name == "decomposition_model":
            if settings.models.decomposer or self._request.spares(name, Standing(standing.rows, STALE)):
                return 0, ""
            retrains = "single_pair_corpus" in moved or self._survey.of("parsed_segments").costly or not standing.rows
            return int(retrains or bool(standing.left)), after * retrains
        if name in ("decomposed_garments", "dreamsim_scores"):
            source = self._upstream(GRAPH[name].deps[0])
            if name == "decomposed_garments" and self._upstream("decomposition_model").computed:
                return source.computed + source.reused, after
            return min(source.computed + standing.left, source.computed + source.reused), after * bool(source.why)
        if name == "composition_encoder":
            return 0, after
        if name in ("trained_encoder", "eval_report"):
            return int(bool(moved or standing.left)), after
        if name == "captions" and moved:
            captioned = self._survey.of("captions").rows
            return max(standing.left, self._upstream(moved[0], tau).computed - captioned, changes.photos), after
        if name == "eval_set":
            moves = "single_pair_corpus" in moved or (bool(moved) and not self._survey.of("single_pair_corpus").rows)
            return (
                (standing.rows or settings.evaluation.outfits, after)
                if moves or not standing.rows
                else (standing.left, "")
            )
        photos = self._upstream("human_photos")
        return (
            standing.rows + changes.photos if standing.rows else photos.computed + photos.reused
        ) if moved else standing.left, after

    def _moves(self, name: str, tau: str | None) -> bool:
        own_tau = tau_key(self._project.settings.tau)
        return bool(self._upstream(name, (tau or own_tau) if GRAPH[name].by == "tau" else None).why)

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
        computed, cause = self._work(name, tau, standing)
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
    yield f"{'asset':<34}{'compute':>9}{'reuse':>9}{'time':>9}  why"
    for each in forecasts:
        time = "?" if each.seconds is None else _duration(each.seconds) if each.seconds else ""
        yield f"{label_of(each.step):<34}{each.computed:>9}{each.reused:>9}{time:>9}  {each.why or CURRENT}"
    if not any(each.why for each in forecasts):
        yield "\nNothing to compute."
        return
    unknown = ", plus the steps marked ?, which have not been timed yet" * any(
        each.seconds is None for each in forecasts
    )
    total = sum(each.seconds or 0 for each in forecasts)
    yield f"\nAbout {_duration(total)}{unknown}." if total or not unknown else "\nNo step has been timed yet."
    yield "Counts after a step that has work to do are estimates. A model whose rows stay the same is not retrained."
