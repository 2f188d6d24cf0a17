"""`bootcomp run`: brings assets up to date, as recorded Dagster runs, with no daemon."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import dagster as dg

from bootcomp_models.errors import BootCompError
from bootcomp_models.runtime.signals import sparing_children_ctrl_c
from bootcomp_pipeline.assets import filtered_multi_garment_set as filtering
from bootcomp_pipeline.assets.all import definitions_for
from bootcomp_pipeline.assets.corpus import JUST_INGESTED
from bootcomp_pipeline.assets.filtered_multi_garment_set import tau_scorer as ownership
from bootcomp_pipeline.assets.graph import GRAPH, Step, label_of
from bootcomp_pipeline.corpus.scanning import list_sources, scan
from bootcomp_pipeline.lineage.survey import CURRENT, Survey
from bootcomp_pipeline.orchestration import preflight
from bootcomp_pipeline.orchestration.instance import (
    QUIET,
    open_instance,
    owner_tags,
    shard_range_tags,
    wait_for_devices,
)
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.taus import PARTITIONS
from bootcomp_pipeline.project.weights import Weights

_COUNTS = ("computed", "reused", "rejected")


@dataclass
class Outcome:
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by asset, summed over taus
    reports: list[Path] = field(default_factory=list)


class _Runner:
    def __init__(self, project: Project, instance: dg.DagsterInstance, say: Callable[[str], None]) -> None:
        self._project, self._instance, self._say = project, instance, say
        self._job = definitions_for(project).resolve_implicit_global_asset_job_def()
        self.outcome = Outcome()

    def count(self, step: Step, numbers: Sequence[int], remark: str) -> None:
        totals = self.outcome.counts.setdefault(step[0], dict.fromkeys(_COUNTS, 0))
        for name, number in zip(_COUNTS, numbers, strict=True):
            totals[name] += number
        figures = "".join(f"{number:>8} {name}" for name, number in zip(_COUNTS, numbers, strict=True))
        self._say(f"{label_of(step):<44}{figures}  {remark}")

    def materialise(self, step: Step) -> None:
        (name, tau), started, instance = step, time.monotonic(), self._instance
        if is_new_tau := tau is not None and not instance.has_dynamic_partition(PARTITIONS, tau):
            instance.add_dynamic_partitions(PARTITIONS, [str(tau)])
        if self._job.asset_layer.get(dg.AssetKey(name)).pools:
            wait_for_devices(instance, self._say)
        tags = owner_tags(instance) | shard_range_tags(self._project, name)
        if name == "single_pair_corpus" and "human_photos" in self.outcome.counts:
            tags[JUST_INGESTED] = "true"
        result = self._job.execute_in_process(
            run_config=QUIET,
            instance=instance,
            partition_key=tau,
            asset_selection=[dg.AssetKey(name)],
            tags=tags,
            raise_on_error=False,
        )
        if is_new_tau and self._project.store.head(filtering.ASSET, tau) is None:
            instance.delete_dynamic_partition(PARTITIONS, str(tau))  # or the daemon would take it up some day
        _raise_failure(result)
        metadata = result.asset_materializations_for_node(name)[0].metadata
        self.count(step, [int(str(metadata[each].value)) for each in _COUNTS], f"{time.monotonic() - started:6.1f} s")
        for check in result.get_asset_check_evaluations():
            if not check.passed:
                self._say(f"Warning: {check.description}")
        if "warning" in metadata:
            self._say(f"Warning: {metadata['warning'].value}")
        if "page" in metadata:
            self.outcome.reports.append(Path(str(metadata["page"].value)))


def run(project: Project, request: Request, say: Callable[[str], None]) -> Outcome:
    listings, weights = list_sources(project), Weights(project)
    for problem in preflight.problems(weights, request.assets, listings):
        raise problem
    for key in (tau for name, tau in request.steps if name == filtering.ASSET and tau):
        if key in request.named_taus:
            ownership.choose(weights, key)
        else:
            ownership.require_own(weights, key)
    waiting = partial(say, "Waiting for another `bootcomp` command in this project.")
    with project.store.claimed(waiting), open_instance(project) as instance, sparing_children_ctrl_c():
        runner, survey = _Runner(project, instance, say), Survey(project)
        unchanged = request.only_taus and scan(project, listings).is_ingested(project)
        del listings
        for name, tau in request.steps:
            if request.only_taus and GRAPH[name].by != "tau" and name != "composition_encoder":
                standing = survey.of(name)
                is_current = standing.state == CURRENT and (unchanged or bool(GRAPH[name].deps))
                if is_current or request.spares(name, standing):
                    remark = "" if is_current else f"stale ({standing.why}); `bootcomp run` retrains it"
                    runner.count((name, tau), [0, standing.rows, len(standing.rejections)], remark)
                    continue
                survey = Survey(project)
            runner.materialise((name, tau))
    return runner.outcome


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
