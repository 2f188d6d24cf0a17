"""`bootcomp run`: brings assets up to date, as recorded Dagster runs, with no daemon."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import dagster as dg

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline import preflight
from bootcomp_pipeline.assets.all import ASSETS, definitions_for
from bootcomp_pipeline.instance import open_instance, owner_tags
from bootcomp_pipeline.lineage.stage import shard_keys
from bootcomp_pipeline.project import Project
from bootcomp_pipeline.taus import tau_key

_COUNTS = ("computed", "reused", "rejected")
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # the events are in the UI all the same


@dataclass
class Outcome:
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by asset, summed over taus
    reports: list[Path] = field(default_factory=list)


def assets_until(last: str | None) -> list[str]:
    """That asset and what it needs, in running order."""
    if last is None:
        return list(ASSETS)
    if last not in ASSETS:
        raise BootCompError(f"There is no asset '{last}'. The assets are: {', '.join(ASSETS)}.")
    needed = {last}
    for name in reversed(ASSETS):
        if name in needed:
            needed |= {dep.name for dep in ASSETS[name].deps}
    return [name for name in ASSETS if name in needed]


def _steps(names: Sequence[str], taus: Sequence[str], own_tau: str) -> list[tuple[str, str | None]]:
    """Every tau is filtered before any is trained, so that one which keeps nothing stops the run early."""
    return [
        (name, tau)
        for name in names
        if name != "composition_encoder" or own_tau in taus
        for tau in (taus if ASSETS[name].by == "tau" else [None])
    ]


def run(project: Project, until: str | None, taus: Sequence[str], say: Callable[[str], None]) -> Outcome:
    own_tau, names = tau_key(project.settings.tau), assets_until(until)
    taus = list(
        dict.fromkeys([*map(tau_key, taus), *([own_tau] if not taus or until == "composition_encoder" else [])])
    )
    preflight.check(project, names)
    job, outcome = definitions_for(project).resolve_implicit_global_asset_job_def(), Outcome()
    shards = shard_keys(project.settings.corpus.shards)
    every_shard = {"dagster/asset_partition_range_start": shards[0], "dagster/asset_partition_range_end": shards[-1]}
    with open_instance(project, taus) as instance:
        for name, tau in _steps(names, taus, own_tau):
            started = time.monotonic()
            result = job.execute_in_process(
                run_config=_QUIET,
                instance=instance,
                partition_key=tau,
                asset_selection=[dg.AssetKey(name)],
                tags=owner_tags() | (every_shard if ASSETS[name].by == "shard" else {}),
                raise_on_error=False,
            )
            _raise_failure(result)
            metadata = result.asset_materializations_for_node(name)[0].metadata
            counts = {count: int(str(metadata[count].value)) for count in _COUNTS}
            totals = outcome.counts.setdefault(name, dict.fromkeys(_COUNTS, 0))
            totals |= {count: totals[count] + counts[count] for count in _COUNTS}
            label = name if tau is None else f"{name} [{tau}]"
            figures = "".join(f"{number:>8} {count}" for count, number in counts.items())
            say(f"{label:<34}{figures}{time.monotonic() - started:8.1f} s")
            for check in result.get_asset_check_evaluations():
                if not check.passed:
                    say(f"Warning: {check.description} `bootcomp status` gives the reasons.")
            if "report" in metadata:
                outcome.reports.append(Path(str(metadata["report"].value)))
    return outcome


def _raise_failure(result: dg.ExecuteInProcessResult) -> None:
    if result.success:
        return
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            raise BootCompError(failure.user_failure_data.description)
        if failure.error and "Interrupt" not in (failure.error.cls_name or ""):
            raise RuntimeError(f"{event.step_key} failed:\n{failure.error.to_string()}")
    raise KeyboardInterrupt
