"""Every metric, for any generated pictures. The report and `bootcomp evaluate` both come here."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from bootcomp_models.embedding import Embedder, VisionModel
from bootcomp_models.images import fit_image
from bootcomp_models.metrics import realism
from bootcomp_models.metrics.fidelity import Fidelity, Match, averaged, multiplied
from bootcomp_models.metrics.mp_lpips import Matcher, MpLpips
from bootcomp_models.perception.lpips import Lpips
from bootcomp_models.perception.parser import Parser
from bootcomp_models.runtime.loading import Device, pick_device
from bootcomp_pipeline.assets.eval_report.benchmark import Benchmark, Case
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.project.settings import INCEPTION
from bootcomp_pipeline.project.weights import Weights

_SHORT_NAMES = {
    "facebook/dinov2-small": "DINOv2-small",
    "facebook/dinov2-base": "DINOv2-base",
    "timm/vgg16.tv_in1k": "VGG-16",
    INCEPTION: "Inception-v3",
}


def labelled(name: str, model: str, figures: Mapping[str, Any]) -> dict[str, Any]:
    return {"label": f"{name} ({_SHORT_NAMES.get(model, model)})", "model": model, **figures}


class Judge:
    """Loads its models, and reads the real photos, once for any number of methods."""

    def __init__(self, weights: Weights, benchmark: Benchmark, device: Device = None) -> None:
        self._weights, self._benchmark, self._device = weights, benchmark, pick_device(device)
        self._settings = settings = weights.project.settings
        self._size = settings.composition.sampling.height, settings.composition.sampling.width
        parser = weights.named("models.parser")
        self._parser = Parser(parser, self._device, settings.categories.spellings) if parser else None
        self._vocabulary, dino = Vocabulary(settings.categories), self._vision_model("evaluation.dino_model")
        matcher: Matcher = dino.patches
        if dift := weights.named("evaluation.dift_model"):
            from bootcomp_models.metrics.dift import Dift  # nothing else here needs diffusers

            matcher = Dift(dift, self._device)
        mp_lpips = MpLpips(Lpips(weights.model("models.lpips"), self._device), matcher, max(self._size))
        self._fidelity = Fidelity(dino, mp_lpips, benchmark.load, self._size)

    def _vision_model(self, setting: str) -> VisionModel:
        return VisionModel(self._weights.model(setting), self._device, self._settings.evaluation.feature_size or None)

    def _picture(self, name: str) -> Image.Image:
        return fit_image(self._benchmark.load(name), *self._size)

    def _labels_of(self, category: str) -> list[int]:
        ids = self._parser.ids if self._parser else {}
        return [label for name in self._vocabulary.choices(category) for label in ids.get(name, ())]

    def _matches(self, case: Case, picture: str | None) -> list[Match]:
        if picture is None:
            return self._fidelity.missing([category for category, _ in case.garments])
        person = self._picture(picture)
        labels = self._parser([person])[0] if self._parser else np.zeros(self._size, np.uint8)
        garments = [
            (category, name, np.isin(labels, ids) if (ids := self._labels_of(category)) else np.ones_like(labels, bool))
            for category, name in case.garments
        ]
        return self._fidelity(person, garments)

    def _faithfulness(self, pictures: Mapping[str, str]) -> dict[str, Any]:
        evaluation, cases = self._settings.evaluation, self._benchmark.cases
        outfits = [self._matches(case, pictures.get(case.name)) for case in tqdm(cases, "garments", unit="outfit")]
        categories = {category for case in cases for category, _ in case.garments}
        regions = {
            "parser": self._settings.models.parser,
            "unparsed": sorted(categories - {*filter(self._labels_of, categories)}),
        }
        matcher = f"DIFT on {evaluation.dift_model}" if evaluation.dift_model else f"patches of {evaluation.dino_model}"
        figures = {**averaged(outfits, "mp_lpips"), "matcher": matcher, **regions}
        metrics = {"mp_lpips": labelled("MP-LPIPS", self._settings.models.lpips, figures)}
        for field, where in ("dino", "garment region"), ("dino_whole_image", "whole image"):
            metrics[field] = labelled(f"DINO, {where}", evaluation.dino_model, averaged(outfits, field))
            metrics[f"m_{field}"] = labelled(f"M-DINO, {where}", evaluation.dino_model, multiplied(outfits, field))
        return metrics

    @cached_property
    def _embed(self) -> Embedder:
        is_standard = self._settings.evaluation.fid_model == INCEPTION
        return realism.Inception(self._device) if is_standard else self._vision_model("evaluation.fid_model")

    def _features(self, names: Sequence[str]) -> Tensor:
        size = self._settings.compute.batch_size or 32
        batches = tqdm([*batched(names, size)], "FID", unit="batch", delay=5)
        return torch.cat([self._embed([*map(self._picture, batch)]) for batch in batches]).to(self._device)

    @cached_property
    def _real(self) -> Tensor:
        return self._features(self._benchmark.real)

    @cached_property
    def _spare(self) -> Tensor:
        return self._features(self._benchmark.spare_real)

    def _floor(self, count: int) -> dict[str, Any] | None:
        """The FID of real photos in the generated ones' place. With none to spare, the reference is split."""
        if len(self._benchmark.spare_real) >= count:
            first, second = self._spare[:count], self._real
        elif (count := min(count, len(self._real) // 2)) >= 2:
            shuffled = self._real[torch.randperm(len(self._real), generator=torch.Generator().manual_seed(0))]
            first, second = shuffled[:count], shuffled[count:]
        else:
            return None
        return {**realism.fid(first, second, resamples=0), "photos": len(first), "real_photos": len(second)}

    def _realism(self, pictures: Sequence[str]) -> dict[str, Any]:
        """FID and KID need two pictures on each side."""
        model = self._settings.evaluation.fid_model
        counts = {"outfits": len(pictures), "real_photos": len(self._benchmark.real)}
        fid = kid = dict[str, Any](value=None, interval=None)
        if min(counts.values()) >= 2:
            generated = self._features(pictures)
            fid = {**realism.fid(generated, self._real), "floor": self._floor(len(pictures))}
            kid = realism.kid(generated, self._real)
        return {"fid": labelled("FID", model, fid | counts), "kid": labelled("KID", model, kid | counts)}

    def __call__(self, pictures: Mapping[str, str]) -> dict[str, Any]:
        """`pictures` names the picture of each case. A case with none has all its garments absent."""
        return self._faithfulness(pictures) | self._realism([*pictures.values()])
