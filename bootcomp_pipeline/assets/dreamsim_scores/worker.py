"""Scores product views, with the scorer that the settings name."""

from collections.abc import Sequence
from functools import cached_property

from bootcomp_models.dreamsim_scorer import DreamSim
from bootcomp_models.embedding import VisionModel
from bootcomp_models.perception.lpips import Lpips, squared_distance
from bootcomp_models.perception.scorer import Scorer
from bootcomp_models.runtime.loading import Device
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS
from bootcomp_pipeline.assets.dreamsim_scores import SCORES
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS
from bootcomp_pipeline.project.settings import DREAMSIM, LPIPS
from bootcomp_pipeline.project.weights import DREAMSIM_SETTING, Weights
from bootcomp_pipeline.workers.worker import Row, Worker


def load_scorer(weights: Weights, device: Device = None) -> Scorer:
    scorer = weights.project.settings.scorer
    if scorer.model == DREAMSIM:
        return Scorer(DreamSim(scorer.dreamsim_variant, weights.dreamsim_folder, device, DREAMSIM_SETTING))
    if scorer.model == LPIPS:
        return Scorer(Lpips(weights.model("models.lpips"), device), squared_distance)
    return Scorer(VisionModel(weights.model("scorer.model"), device))


class ScoreWorker(Worker):
    table = SCORES

    @cached_property
    def _scorer(self) -> Scorer:
        return load_scorer(self.weights, self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        distances = self._scorer(self.stored(SEGMENTS, jobs, "segment"), self.stored(GARMENTS, jobs))
        return [
            [{"photo": job["photo"], "scorer": self.weights.scorer_name, "distance": distance}]
            for job, distance in zip(jobs, distances, strict=True)
        ]
