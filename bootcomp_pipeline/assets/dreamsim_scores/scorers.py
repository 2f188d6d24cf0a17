"""Loads the scorer that a project's settings name."""

from bootcomp_models.dreamsim_scorer import DreamSim
from bootcomp_models.embedding import VisionModel
from bootcomp_models.perception.lpips import Lpips, squared_distance
from bootcomp_models.perception.scorer import Scorer
from bootcomp_models.runtime.loading import Device
from bootcomp_pipeline.project.settings import DREAMSIM, LPIPS
from bootcomp_pipeline.project.weights import DREAMSIM_SETTING, Weights


def load_scorer(weights: Weights, device: Device = None) -> Scorer:
    scorer = weights.project.settings.scorer
    if scorer.model == DREAMSIM:
        return Scorer(DreamSim(scorer.dreamsim_variant, weights.dreamsim_folder, device, DREAMSIM_SETTING))
    if scorer.model == LPIPS:
        return Scorer(Lpips(weights.model("models.lpips"), device), squared_distance)
    return Scorer(VisionModel(weights.model("scorer.model"), device))
