"""Measures the product views and the cut-outs against the real product photos, and writes the page."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
import torch
from PIL import Image
from tqdm import tqdm

from bootcomp_models.embedding import VisionModel, cosine_distance
from bootcomp_models.files.atomic import written_aside
from bootcomp_models.metrics import realism
from bootcomp_models.metrics.dists import Dists
from bootcomp_models.metrics.intervals import mean_of
from bootcomp_models.perception.lpips import Lpips, squared_distance
from bootcomp_models.pixels import to_tensor
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.assets.eval_report.metrics import labelled
from bootcomp_pipeline.assets.eval_report.rendering import Page, training_summary
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.project.settings import INCEPTION
from bootcomp_pipeline.project.weights import Weights

_SIDES = ("garment", "segment")  # what is measured, and the baseline
_SHORTER_SIDE = 256  # at which published DISTS figures are computed
_WORST_SHOWN = 12


class Comparer:
    """Gives a pair's figures, for each of `_SIDES`, and the FID features of the product and of those."""

    def __init__(self, weights: Weights, device: torch.device) -> None:
        evaluation, backbone = weights.project.settings.evaluation, weights.model("models.lpips")
        self._lpips, size = Lpips(backbone, device), evaluation.feature_size or None
        self._dists = None if self._lpips.is_alexnet else Dists(backbone, device)
        self._dino = VisionModel(weights.model("evaluation.dino_model"), device, size)
        self._fid: Callable[[Sequence[Image.Image]], torch.Tensor] | None = None  # None: DINO's features serve
        if evaluation.fid_model == INCEPTION:
            self._fid = realism.Inception(device)
        elif evaluation.fid_model != evaluation.dino_model:
            self._fid = VisionModel(weights.model("evaluation.fid_model"), device, size)

    def __call__(self, pictures: Sequence[Image.Image]) -> tuple[dict[str, list[float]], torch.Tensor]:
        scale = min(1, _SHORTER_SIDE / min(size := pictures[0].size))
        small = [each.resize([round(side * scale) for side in size], Image.Resampling.BILINEAR) for each in pictures]
        layers, dino = self._lpips.embed(to_tensor(small)), self._dino(pictures)
        figures = {"dists": [100 * each for each in self._dists(small[0], small[1:])]} if self._dists else {}
        figures["lpips"] = squared_distance(layers[:1], layers[1:]).tolist()
        figures["dino"] = (1 - cosine_distance(dino[:1], dino[1:])).tolist()
        return figures, self._fid(pictures) if self._fid else dino


def _figures(name: str, rows: pl.DataFrame, features: torch.Tensor) -> dict[str, Any]:
    if name != "fid":
        own, baseline = (mean_of(rows[name].list.get(side).to_list()) for side in range(len(_SIDES)))
    elif len(rows) < 2:
        own = baseline = {"value": None, "interval": None}
    else:
        real, *sides = features[rows["place"].to_list()].unbind(dim=1)
        own, baseline = (realism.fid(side, real) for side in sides)
    return {**own, "cut_out": baseline, "pairs": len(rows)}


def _measure(weights: Weights, pairs: pl.DataFrame, device: torch.device) -> tuple[dict[str, Any], pl.DataFrame]:
    """The metrics, and the pairs from the worst to the best."""
    settings, compare, pictures = weights.project.settings, Comparer(weights, device), Pictures(weights.project)
    size, keys = settings.decomposition.sampling, pairs.select("product", *_SIDES).rows()
    measured = [
        compare(pictures.load(each, size.height, size.width)) for each in tqdm(keys, "product views", unit="pair")
    ]
    rows = pairs.hstack(pl.DataFrame([figures for figures, _ in measured])).with_row_index("place")
    features, categories = torch.stack([each for _, each in measured]), rows.sort("category").partition_by("category")
    titles = {
        "dists": ("DISTS x 100", settings.models.lpips),
        "lpips": ("LPIPS", settings.models.lpips),
        "dino": ("DINO", settings.evaluation.dino_model),
        "fid": ("FID", settings.evaluation.fid_model),
    }
    metrics = {}
    for name in (*measured[0][0], "fid"):
        by_category = {each["category"][0]: _figures(name, each, features) for each in categories}
        metrics[name] = labelled(*titles[name], {**_figures(name, rows, features), "by_category": by_category})
    return metrics, rows.with_columns(headline=pl.col(next(iter(metrics))).list.first()).sort(
        "headline", "place", descending=True
    )


def run(task: Task) -> None:
    if not (accelerator := start_accelerator()).is_main_process:
        return
    project, decomposer, pairs = task.project, task.arguments["decomposer"], task.inputs
    metrics, rows = _measure(Weights(project), pairs, accelerator.device) if len(pairs) else ({}, pairs)
    report = {
        "decomposer": decomposer,
        "pairs": len(pairs),
        "metrics": metrics,
        "training": training_summary(project, decomposer, "decomp"),
    }
    page = Page(project, "decomposition", size=project.settings.decomposition.sampling)
    with written_aside(project.report_page(task.arguments["key"]).parent) as folder:
        folder.mkdir()
        page.save(folder, report, worst=rows.head(_WORST_SHOWN).to_dicts(), paths=Pictures(project).locations)
