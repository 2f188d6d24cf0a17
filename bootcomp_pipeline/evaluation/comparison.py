"""Writes the ablations' one page: tables, plots and the same outfits side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bootcomp_models.files.atomic import written_aside
from bootcomp_models.keys import key_of
from bootcomp_pipeline.assets.eval_report import EvalReport
from bootcomp_pipeline.assets.eval_report.benchmark import own_people, project_cases
from bootcomp_pipeline.assets.eval_report.rendering import Page
from bootcomp_pipeline.evaluation.ablation import report_at, spread
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.weights import Weights

_SHOWN = 6


def write_comparison(project: Project, studies: Sequence[dict[str, Any]]) -> Path:
    weights, arms = Weights(project), [arm for study in studies for arm in study["arms"]]
    reports = [EvalReport(weights, key).head for arm in arms for key in arm["partitions"]]
    if not (folder := project.data / "reports" / key_of("comparison", reports)).exists():
        people = {key: own_people(weights, key) for key in {arm["partitions"][0] for arm in arms}}
        cases = [case for case in project_cases(weights) if all(case.name in each for each in people.values())]
        metrics = report_at(project, project.tau)["metrics"]
        with written_aside(folder) as aside:
            aside.mkdir()
            Page(project, "comparison").save(
                aside, {"studies": studies}, people=people, cases=cases[:_SHOWN], metrics=metrics, spread=spread
            )
    return folder / "comparison.html"
