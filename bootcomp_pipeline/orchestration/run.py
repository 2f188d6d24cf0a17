"""`bootcomp run`: brings assets up to date, with no daemon. Each that has work to do is a recorded Dagster run."""

import gc
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from bootcomp_models.runtime.gpus import visible_gpus
from bootcomp_models.runtime.signals import sparing_children_ctrl_c
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet, tau_scorer
from bootcomp_pipeline.assets.human_photos import HumanPhotos
from bootcomp_pipeline.assets.report import Report
from bootcomp_pipeline.corpus.scanning import list_sources, scan
from bootcomp_pipeline.lineage import CURRENT, Asset, DiffusionAsset
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.orchestration.statuses import Statuses
from bootcomp_pipeline.orchestration.trial import try_models
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.startup import importing

COUNTS = ("computed", "reused", "rejected")


@dataclass
class Outcome:
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by asset, summed over taus
    reports: list[Path] = field(default_factory=list)

    def add(self, asset: Asset, numbers: Sequence[int], steps: int | None = None) -> str:
        totals, line = self.counts.setdefault(asset.name, dict.fromkeys(COUNTS, 0)), f"{asset.label:<44}"
        for name, number in zip(COUNTS, numbers, strict=True):
            totals[name] += number
            line += f"{number:>8} {name}"
        if steps is not None:
            totals["steps"] = totals.get("steps", 0) + steps
        self.reports += [asset.page] if isinstance(asset, Report) else []
        return line


def run(project: Project, request: Request, say: Callable[[str], None]) -> Outcome:
    listings, weights, outcome = list_sources(project), Weights(project), Outcome()
    for problem in request.preflight(weights, listings):
        raise problem
    for tau in request.taus if FilteredMultiGarmentSet in request.assets else ():
        confirm = tau_scorer.choose if tau in request.named_taus else tau_scorer.require_chosen
        confirm(FilteredMultiGarmentSet(weights, tau))

    @cache
    def dagster() -> Callable[[Asset], dict[str, Any]]:
        """Importing and opening Dagster takes longer than all the rest of a run with nothing to do."""
        with importing():
            from bootcomp_pipeline.orchestration.materialising import materialiser
        return stack.enter_context(materialiser(project, say))

    waiting = partial(say, "Waiting for another `bootcomp` command in this project.")
    with project.store.claimed(waiting), sparing_children_ctrl_c(), ExitStack() as stack:
        HumanPhotos(weights).observe(scan(project, listings))
        del listings
        statuses = Statuses(project)
        if visible_gpus():  # a training that cannot fit must not wait its turn for hours
            stale = (kind for kind in request.assets for tau in request.taus if statuses(kind, tau).state != CURRENT)
            if jobs := {
                kind.part for kind in stale if issubclass(kind, DiffusionAsset) and kind(weights).is_trained_here
            }:
                try_models(project, jobs, say)
        for kind, tau in [(type(each), each.tau) for each in statuses.steps(request.assets, request.taus)]:
            asset, status, started = kind(weights, tau), statuses(kind, tau), time.monotonic()
            if (status.state == CURRENT and not status.retry) or request.spares(asset, status):
                remark = "" if status.state == CURRENT else f"  stale ({status.why}); `bootcomp run` retrains it"
                say(outcome.add(asset, [0, status.rows, len(status.rejections)]) + remark)
            else:
                del statuses
                gc.collect()  # its views hold whole tables, and each other
                metadata = dagster()(asset)
                line = outcome.add(asset, [metadata[name] for name in COUNTS], metadata.get("steps"))
                say(f"{line}  {time.monotonic() - started:6.1f} s")
                statuses = Statuses(project)
                if said := asset.remark():
                    say(f"  {said}")
            for warning in filter(None, (getattr(statuses.of(kind, tau), each)() for each in kind.checks)):
                say(f"Warning: {warning}")
        if not statuses.are_shown:
            dagster()
    return outcome
