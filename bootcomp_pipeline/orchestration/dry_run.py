"""`bootcomp run --dry-run`: what would be computed, why, and how long it would take."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from bootcomp_models.errors import BootCompError
from bootcomp_models.runtime.gpus import visible_gpus
from bootcomp_pipeline.lineage import CURRENT, STALE, Asset, Forecast, rates
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.orchestration.statuses import Statuses
from bootcomp_pipeline.orchestration.trial import try_models
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.weights import LARGE_MODEL_BYTES, Weights
from bootcomp_pipeline.tabulating import in_bytes


def forecast(project: Project, request: Request) -> dict[Asset, Forecast]:
    statuses, made, trials = Statuses(project), dict[Asset, Forecast](), rates.trials(project)
    for asset in statuses.steps(request.assets, request.taus):
        status = statuses(type(asset), asset.tau)
        if request.spares(asset, status):
            each = Forecast(0, status.rows)
        else:
            each = asset.forecast(status, lambda kind, asset=asset: made[asset.of(kind)])  # type: ignore[misc]
            own = "" if status.state == CURRENT else status.why or status.state
            each.why = own if status.costly and status.state == STALE else each.why or own
        each.rejected, each.seconds = len(status.rejections), asset.seconds_for(each.computed)
        if each.computed:
            each.memory = trial.memory if (trial := trials.get(asset.job or "")) else None
            with suppress(BootCompError):  # a model has not been downloaded
                each.disk = asset.bytes_for(each.computed)
        made[asset] = each
    return made


def forecast_with_trial(project: Project, request: Request, say: Callable[[str], None]) -> dict[Asset, Forecast]:
    """First tries the models whose time or memory is not known. Raises if one cannot fit."""
    forecasts, has_gpu = forecast(project, request), bool(visible_gpus())
    unknown = {
        asset.job
        for asset, each in forecasts.items()
        if asset.job and each.computed and (each.seconds is None or (has_gpu and each.memory is None))
    }
    try:
        is_small = Weights(project, download=False).denoiser_bytes() <= LARGE_MODEL_BYTES
    except BootCompError:
        say("For the time that a first run will take, download the models with `bootcomp check`.")
        return forecasts
    if not (unknown and (has_gpu or is_small)):
        return forecasts
    try_models(project, unknown, say)
    return forecast(project, request)


def by_asset(forecasts: Mapping[Asset, Forecast]) -> dict[str, dict[str, Any]]:
    """In the shape of a real run's counts, summed over taus, with the reason and the estimate."""
    summary = {}
    for name in dict.fromkeys(asset.name for asset in forecasts):
        steps = [each for asset, each in forecasts.items() if asset.name == name]
        seconds = [each.seconds for each in steps]
        summary[name] = {
            **{count: sum(getattr(each, count) for each in steps) for count in ("computed", "reused", "rejected")},
            "why": "; ".join(dict.fromkeys(each.why for each in steps if each.why)),
            "seconds": None if None in seconds else sum(filter(None, seconds)),
            "gpu_bytes": max(filter(None, (each.memory for each in steps)), default=None),
            "disk_bytes": round(sum(each.disk or 0 for each in steps)),
        }
    return summary


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def describe(forecasts: Mapping[Asset, Forecast]) -> Iterator[str]:
    yield f"{'asset':<44}{'compute':>9}{'reuse':>9}{'time':>9}{'GPU':>9}{'disk':>10}  why"
    for asset, each in forecasts.items():
        time = "?" if each.seconds is None else _duration(each.seconds) if each.seconds else ""
        memory, disk = (in_bytes(count) if count else "" for count in (each.memory, each.disk))
        cost = f"{time:>9}{memory:>9}{disk:>10}"
        yield f"{asset.label:<44}{each.computed:>9}{each.reused:>9}{cost}  {each.why or CURRENT}"
    if not any(each.why for each in forecasts.values()):
        yield "\nNothing to compute."
        return
    seconds = [each.seconds for each in forecasts.values()]
    total = sum(filter(None, seconds))
    unknown = ", plus the steps marked ?, which have not been timed yet" * (None in seconds)
    yield f"\nAbout {_duration(total)}{unknown}." if total or not unknown else "\nNo step has been timed yet."
    yield "Counts after a step that has work to do are estimates. A model whose rows stay the same is not retrained."
