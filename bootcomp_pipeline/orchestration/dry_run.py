"""`bootcomp run --dry-run`: what would be computed, why, and how long it would take."""

from collections.abc import Iterator, Mapping
from typing import Any

from bootcomp_pipeline.lineage import CURRENT, STALE, Asset, Forecast
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.orchestration.statuses import Statuses
from bootcomp_pipeline.project.project import Project


def forecast(project: Project, request: Request) -> dict[Asset, Forecast]:
    statuses, made = Statuses(project), dict[Asset, Forecast]()
    for asset in statuses.steps(request.assets, request.taus):
        status = statuses(type(asset), asset.tau)
        if request.spares(asset, status):
            each = Forecast(0, status.rows)
        else:
            each = asset.forecast(status, lambda kind, asset=asset: made[asset.of(kind)])  # type: ignore[misc]
            own = "" if status.state == CURRENT else status.why or status.state
            each.why = own if status.costly and status.state == STALE else each.why or own
        each.rejected, each.seconds = len(status.rejections), asset.seconds_for(each.computed)
        made[asset] = each
    return made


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
        }
    return summary


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def describe(forecasts: Mapping[Asset, Forecast]) -> Iterator[str]:
    yield f"{'asset':<44}{'compute':>9}{'reuse':>9}{'time':>9}  why"
    for asset, each in forecasts.items():
        time = "?" if each.seconds is None else _duration(each.seconds) if each.seconds else ""
        yield f"{asset.label:<44}{each.computed:>9}{each.reused:>9}{time:>9}  {each.why or CURRENT}"
    if not any(each.why for each in forecasts.values()):
        yield "\nNothing to compute."
        return
    seconds = [each.seconds for each in forecasts.values()]
    total = sum(filter(None, seconds))
    unknown = ", plus the steps marked ?, which have not been timed yet" * (None in seconds)
    yield f"\nAbout {_duration(total)}{unknown}." if total or not unknown else "\nNo step has been timed yet."
    yield "Counts after a step that has work to do are estimates. A model whose rows stay the same is not retrained."
