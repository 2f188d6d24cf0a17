"""Measures the generated people against their garments and against real photos."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from bootcomp_models import metrics
from bootcomp_models.embedding import Embedder, VisionModel
from bootcomp_models.errors import BootCompError
from bootcomp_models.parser import Parser
from bootcomp_pipeline.lineage.evaluation import People, real_photos
from bootcomp_pipeline.pictures import Pictures
from bootcomp_pipeline.settings import INCEPTION
from bootcomp_pipeline.weights import Weights

_SHORT_NAMES = {
    "facebook/dinov2-small": "DINOv2-small",
    "facebook/dinov2-base": "DINOv2-base",
    INCEPTION: "Inception-v3",
}


def _vision_model(weights: Weights, setting: str, device: torch.device) -> VisionModel:
    return VisionModel(weights.model(setting), device, weights.project.settings.evaluation.feature_size or None)


def _metric(name: str, value: float | None, model: str, **facts: object) -> dict[str, Any]:
    return {"label": f"{name} ({_SHORT_NAMES.get(model, model)})", "value": value, "model": model, **facts}


class _Measurer:
    def __init__(self, people: People, device: torch.device) -> None:
        self._weights, self._settings, self._device = people.weights, people.settings, device
        self._pictures = Pictures(people.project)
        drawn = people.complete_rows().select("input", person="key")
        self._outfits = people.inputs.join(drawn, on="input").sort("input")

    def _load(self, keys: Sequence[str]) -> list[Image.Image]:
        sampling = self._settings.composition.sampling
        return self._pictures.load(keys, sampling.height, sampling.width)

    def likeness(self) -> dict[str, Any]:
        """DINO and M-DINO, against each garment's own region and against the whole picture."""
        embed = _vision_model(self._weights, "evaluation.dino_model", self._device)
        parser = Parser(self._weights.model("models.parser"), self._device, self._settings.categories.spellings)
        by_region: list[list[float]] = []
        by_image: list[list[float]] = []
        for batch in tqdm([*self._outfits.iter_slices(self._settings.compute.batch_size)], "DINO", unit="batch"):
            people, categories = self._load(batch["person"].to_list()), batch["categories"].to_list()
            garments = self._load([key for keys in batch["references"] for key in keys])
            regions = [
                metrics.garment_region(person, np.isin(labels, parser.ids.get(category, ())))
                for person, labels, worn in zip(people, parser(people), categories, strict=True)
                for category in worn
            ]
            wholes = [person for person, worn in zip(people, categories, strict=True) for _ in worn]
            values = iter(metrics.similarities(embed, garments * 2, [*regions, *wholes]))
            for outfits in (by_region, by_image):
                outfits += [list(islice(values, len(worn))) for worn in categories]
        model, counts = self._settings.evaluation.dino_model, {"outfits": len(by_region)}
        return {
            "dino": _metric("DINO, garment region", metrics.dino(by_region), model, **counts),
            "m_dino": _metric("M-DINO, garment region", metrics.m_dino(by_region), model, **counts),
            "dino_whole_image": _metric("DINO, whole image", metrics.dino(by_image), model, **counts),
            "m_dino_whole_image": _metric("M-DINO, whole image", metrics.m_dino(by_image), model, **counts),
        }

    def _features(self, embed: Embedder, keys: Sequence[str]) -> Tensor:
        size = self._settings.compute.batch_size
        starts = tqdm(range(0, len(keys), size), "FID", unit="batch", delay=5)
        return torch.cat([embed(self._load(keys[start : start + size])) for start in starts])

    def realism(self) -> dict[str, Any]:
        """FID and KID, which need two pictures on each side."""
        model, real = self._settings.evaluation.fid_model, real_photos(self._weights)
        fid = kid = None
        if min(len(real), len(self._outfits)) >= 2:
            embed: Embedder = (
                metrics.Inception(self._device)
                if model == INCEPTION
                else _vision_model(self._weights, "evaluation.fid_model", self._device)
            )
            features = self._features(embed, self._outfits["person"].to_list()), self._features(embed, real)
            fid, kid = metrics.fid(*features), metrics.kid(*features)
        counts = {"outfits": len(self._outfits), "real_photos": len(real)}
        return {"fid": _metric("FID", fid, model, **counts), "kid": _metric("KID", kid, model, **counts)}


def measure(people: People, device: torch.device) -> dict[str, Any]:
    if not len(people.complete_rows()):
        raise BootCompError(f"No outfit could be generated: {people.outcomes()['reason'][0]}")
    measurer = _Measurer(people, device)
    return measurer.likeness() | measurer.realism()
