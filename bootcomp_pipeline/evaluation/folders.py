"""`bootcomp evaluate`: puts folders of generated pictures in one table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from bootcomp_models.errors import BootCompError, UnreadableImage
from bootcomp_models.images import load_image
from bootcomp_pipeline.assets.eval_report.benchmark import Benchmark, Case, own_people, project_benchmark, project_cases
from bootcomp_pipeline.inference.outfits_file import read_outfits
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.folders import Folder, stem_of
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.tabulating import aligned, with_interval


@dataclass
class Method:
    pictures: dict[str, str] = field(default_factory=dict)  # by case
    missing: dict[str, str] = field(default_factory=dict)  # why a case has none


def _problem(path: Path) -> str | None:
    try:
        load_image(path)
    except UnreadableImage as error:
        return str(error)
    return None


def _folder(path: Path) -> Folder:
    if not path.is_dir():
        raise BootCompError(f"{path} is not a folder.")
    return Folder(path.resolve())


def _method(path: Path, cases: Sequence[Case]) -> Method:
    folder, method, files = _folder(path), Method(), dict[str, list[str]]()
    for name in folder.pictures:
        files.setdefault(stem_of(name).casefold(), []).append(name)
    for case in tqdm(cases, f"checking {path}", delay=2):
        names = files.get(case.name.casefold(), [])
        if len(names := [name for name in names if stem_of(name) == case.name] or names) > 1:
            raise BootCompError(f"{path} has both {' and '.join(names)}. Keep one picture for each outfit.")
        if problem := _problem(folder.path / names[0]) if names else "there is no picture of that name":
            method.missing[case.name] = problem
        else:
            method.pictures[case.name] = str(folder.path / names[0])
    if not method.pictures:
        raise BootCompError(f"{path} has no usable picture named after an outfit. Use names like {cases[0].name}.png.")
    return method


def _benchmark(weights: Weights, outfits: Path | None, real: Path | None) -> tuple[Benchmark, list[str]]:
    """With the reasons for which real photos are left out."""
    if outfits:
        listed = read_outfits(outfits)
        cases = [Case(each.name, [(name, str(path)) for name, path in each.garments], each.prompt) for each in listed]
        for path in {path for each in listed for _, path in each.garments}:
            load_image(path)
    elif weights.project.exists:
        cases = project_cases(weights)
    else:
        raise BootCompError("There is no project here to take outfits from. Give them with --outfits FILE.")
    benchmark = project_benchmark(weights, cases) if weights.project.exists else Benchmark(cases, [], [], load_image)
    if not real:
        return benchmark, []
    paths = [folder.path / name for folder in _folder(real).walk() for name in folder.pictures]
    problems = {path: _problem(path) for path in tqdm(paths, f"checking {real}", delay=2)}
    if not (usable := [str(path) for path in paths if not problems[path]]):
        raise BootCompError(f"{real} has no usable photos. Give --real a folder of photos of people.")
    return replace(benchmark, real=usable, spare_real=[]), [*filter(None, problems.values())]


def evaluate(weights: Weights, folders: Sequence[Path], outfits: Path | None, real: Path | None) -> dict[str, Any]:
    """Each method's metrics. On the project's own eval set, its own encoder is one of them."""
    benchmark, unreadable = _benchmark(weights, outfits, real)
    methods = {str(folder): _method(folder, benchmark.cases) for folder in folders}
    if not outfits and (ours := own_people(weights, weights.project.tau)):
        methods[f"this project, tau {weights.project.tau}"] = Method(ours)
    if not methods:
        raise BootCompError("There is nothing to evaluate. Give one or more folders of generated pictures.")
    with importing():
        from bootcomp_models.runtime.loading import tune_process
        from bootcomp_pipeline.assets.eval_report.metrics import Judge

    tune_process()
    judge = Judge(weights, benchmark)
    return {
        name: {"metrics": judge(method.pictures), "missing": method.missing, "unreadable_real_photos": unreadable}
        for name, method in methods.items()
    }


def describe(results: dict[str, Any]) -> Iterator[str]:
    methods = [result["metrics"] for result in results.values()]
    rows = [["", *results]]
    for key, first in methods[0].items():
        rows.append([first["label"], *(with_interval(each[key]) for each in methods)])
        for name in first.get("by_category", ()):
            rows.append([f"  {name}", *(with_interval(each[key]["by_category"][name]) for each in methods)])
    floors = [each["fid"].get("floor") for each in methods]
    cells = ("{value:.3f} ({photos} against {real_photos})".format(**each) if each else "" for each in floors)
    rows.append(["FID between two sets of real photos", *cells])
    rows.append(["Generated / real pictures", *("{outfits} / {real_photos}".format(**each["fid"]) for each in methods)])
    rows.append(["Garments not found", *("{absent} of {garments}".format(**each["dino"]) for each in methods)])
    yield from aligned(rows)
    yield "\nBrackets show 95% bootstrap intervals. MP-LPIPS matches points by {matcher}.".format(
        **methods[0]["mp_lpips"]
    )
    if unparsed := methods[0]["mp_lpips"]["unparsed"]:
        yield f"The parser has no label for {', '.join(unparsed)}, so those are compared with the whole picture."
    for name, result in results.items():
        if missing := result["missing"]:
            outfit, why = next(iter(missing.items()))
            yield f"{name} lacks {len(missing)} pictures, so their garments count as not found. One is {outfit}: {why}."
    yield from (f"A real photo was skipped: {why}" for why in next(iter(results.values()))["unreadable_real_photos"])
