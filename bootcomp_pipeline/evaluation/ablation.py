"""`bootcomp ablate`: the arms of the paper's Tables 2, 3 and 4, and their figures over seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.eval_report import EvalReport
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
from bootcomp_pipeline.lineage.sets import set_size
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.taus import NO_FILTERING, Arm
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.tabulating import aligned

# At tau 0.4 and 50K photos, these give the paper's own grids.
_TAU_FACTORS = (1.25, 1.5, 1.75)
_SIZE_SHARES = (0.1, 0.3, 0.6)
_METRICS = {"mp_lpips": "MP-LPIPS", "dino": "DINO", "m_dino": "M-DINO", "fid": "FID", "kid": "KID"}


@dataclass(frozen=True)
class Ablation:
    studies: dict[str, dict[str, Arm]]  # by title, each study's arms by label
    seeds: Sequence[int | None]  # None is the project's own

    def repeats(self, arm: Arm) -> list[str]:
        return [replace(arm, seed=seed).key for seed in self.seeds]

    @property
    def partitions(self) -> list[str]:
        return [*{key: None for arms in self.studies.values() for arm in arms.values() for key in self.repeats(arm)}]


def _set_size(project: Project, key: str) -> int:
    return set_size(project.store, tables.TRAINING_SETS, FilteredMultiGarmentSet(Weights(project), key).required_head())


def plan_ablation(project: Project, taus: Sequence[float], sizes: Sequence[int], seeds: int) -> Ablation:
    """The sizes are of the set at the project's tau, which must have been filtered."""
    own, kept = project.settings.tau, _set_size(project, project.tau)
    if too_many := [size for size in sizes if size > kept]:
        raise BootCompError(f"--size {too_many[0]} is too large, as tau {project.tau} keeps only {kept} photos.")
    taus = taus or [min(NO_FILTERING, round(own * factor, 4)) for factor in _TAU_FACTORS]
    sizes = sorted({*(sizes or (round(kept * share) for share in _SIZE_SHARES))} - {0, kept})
    references = {"segmented": Arm(NO_FILTERING, segmented=True), "synthetic": Arm(NO_FILTERING)}
    if own != NO_FILTERING:
        references["synthetic, filtered"] = Arm(own)
    studies = {
        "References (Table 2)": references,
        "Training-set size (Table 3)": {**{str(n): Arm(own, photos=n) for n in sizes}, str(kept): Arm(own)},
        "Tau (Table 4)": {arm.key: arm for arm in map(Arm.of, sorted({*taus, own, NO_FILTERING}))},
    }
    first = project.settings.composition.training.seed
    return Ablation(studies, [None, *range(abs(first) + 1, abs(first) + seeds)])


def report_at(project: Project, key: str) -> dict[str, Any]:
    return project.report_figures(EvalReport(Weights(project), key).required_head())


def _figures(report: dict[str, Any]) -> dict[str, float | None]:
    figures = {label: report["metrics"][name]["value"] for name, label in _METRICS.items()}
    return figures | ({"True garment": report["truth"]["people"]["trained"]["share"]} if "truth" in report else {})


def compare(project: Project, ablation: Ablation) -> list[dict[str, Any]]:
    """For each study and arm, each figure's mean and standard deviation over the seeds."""

    def row(label: str, arm: Arm) -> dict[str, Any]:
        keys = ablation.repeats(arm)
        runs = [_figures(report_at(project, key)) for key in keys]
        values = {name: [value for run in runs if (value := run[name]) is not None] for name in runs[0]}
        figures = {
            name: {"mean": fmean(each), "sd": stdev(each) if len(each) > 1 else None, "values": each}
            for name, each in values.items()
            if each
        }
        return {"arm": label, "partitions": keys, "photos": _set_size(project, arm.key), "figures": figures}

    return [{"title": title, "arms": [row(*arm) for arm in arms.items()]} for title, arms in ablation.studies.items()]


def spread(figure: dict[str, Any]) -> str:
    return f"{figure['mean']:.3f}" + ("" if figure["sd"] is None else f" ± {figure['sd']:.3f}")


def describe(studies: Sequence[dict[str, Any]]) -> Iterator[str]:
    for study in studies:
        rows = [[each["arm"], str(each["photos"]), *map(spread, each["figures"].values())] for each in study["arms"]]
        yield from ("", *aligned([[study["title"], "Photos", *study["arms"][0]["figures"]], *rows]))
