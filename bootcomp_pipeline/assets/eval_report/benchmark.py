"""What methods are measured on: outfits and real photos, from a project or from files."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from bootcomp_models.images import load_image, png_bytes
from bootcomp_pipeline.assets.eval_report import People, real_photos
from bootcomp_pipeline.assets.eval_set import OUTFITS, EvalSet
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.assets.trained_encoder import TrainedEncoder
from bootcomp_pipeline.lineage.sets import load_set
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables


@dataclass(frozen=True)
class Case:
    name: str
    garments: Sequence[tuple[str, str]]  # category and picture
    prompt: str | None


@dataclass(frozen=True)
class Benchmark:
    """Pictures go by names that `load` knows."""

    cases: Sequence[Case]
    real: Sequence[str]  # the reference of FID and KID
    spare_real: Sequence[str]  # other real photos, for FID's floor
    load: Callable[[str], Image.Image]


def project_cases(weights: Weights, outfits: str | None = None) -> list[Case]:
    store = weights.project.store
    rows = load_set(store, OUTFITS, outfits or EvalSet(weights).required_head()).to_dicts()
    return [
        Case(row["outfit"], [*zip(row["categories"], row["references"], strict=True)], row["prompt"]) for row in rows
    ]


def project_benchmark(weights: Weights, cases: Sequence[Case]) -> Benchmark:
    """Its pictures are named by their keys, or by absolute paths."""
    pictures = Pictures(weights.project)
    return Benchmark(
        cases,
        real_photos(weights.project),
        real_photos(weights.project, tables.TRAIN)[: len(cases)],
        lambda name: load_image(name) if Path(name).is_absolute() else pictures.originals([name])[0],
    )


def own_people(weights: Weights, tau: str) -> dict[str, str]:
    """The person that a tau's encoder drew for each outfit of the eval set. Empty until it has drawn them all."""
    if not (people := People(weights, tau)).of(TrainedEncoder).head:
        return {}
    return {} if people.work_left() else dict(people.rows().select("input", "key").rows())


def export_benchmark(weights: Weights, tau: str, folder: Path) -> int:
    """Writes the eval set for other methods, losslessly. Returns the number of outfits."""
    benchmark = project_benchmark(weights, project_cases(weights))
    files = {f"real/{key}.png": key for key in benchmark.real}
    files |= {f"bootcomp/{name}.png": key for name, key in own_people(weights, tau).items()}
    outfits: dict[str, dict[str, object]] = {}
    for case in benchmark.cases:
        worn: dict[str, list[str]] = {}
        for category, key in case.garments:
            files[path := f"garments/{key}.png"] = key
            worn.setdefault(category, []).append(path)
        outfits[case.name] = {
            **{name: each[0] if len(each) == 1 else each for name, each in worn.items()},
            "text": case.prompt,
        }
    for name, key in tqdm(files.items(), "exporting", unit="picture", delay=1):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(png_bytes(benchmark.load(key)))
    (folder / "outfits.json").write_text(json.dumps(outfits, indent=2) + "\n", encoding="utf-8")
    return len(outfits)
