"""Loads the scorer that a project's settings name."""

from bootcomp_models.dreamsim_scorer import DreamSim
from bootcomp_models.embedding import VisionModel
from bootcomp_models.loading import Device
from bootcomp_models.perceptual import Lpips, squared_distance
from bootcomp_models.scorer import Scorer
from bootcomp_pipeline.settings import DREAMSIM, LPIPS
from bootcomp_pipeline.weights import DREAMSIM_SETTING, Weights


def load_scorer(weights: Weights, device: Device = None) -> Scorer:
    scorer = weights.project.settings.scorer
    if scorer.model == DREAMSIM:
        return Scorer(DreamSim(scorer.dreamsim_variant, weights.dreamsim_folder, device, DREAMSIM_SETTING))
    if scorer.model == LPIPS:
        return Scorer(Lpips(weights.model("models.lpips"), device), squared_distance)
    return Scorer(VisionModel(weights.model("scorer.model"), device))
