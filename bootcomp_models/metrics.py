"""The paper's metrics (Section 4.1), from embeddings. docs/evaluation.md gives each definition."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from bootcomp_models.embedding import Embedder, cosine_distance
from bootcomp_models.images import WHITE, fit_image
from bootcomp_models.loading import Device, pick_device


def garment_region(person: Image.Image, mask: NDArray[np.bool_]) -> Image.Image | None:
    """The worn garment alone on white, as a product photo would have it, or None if it is absent."""
    stencil = Image.fromarray(mask)
    if (box := stencil.getbbox()) is None:
        return None
    alone = Image.composite(person, Image.new("RGB", person.size, WHITE), stencil)
    return fit_image(alone.crop(box), person.height, person.width)


def similarities(embed: Embedder, garments: Sequence[Image.Image], seen: Sequence[Image.Image | None]) -> list[float]:
    """The cosine between each reference garment and what was generated for it. An absent garment scores 0."""
    distinct = {id(image): image for image in (*garments, *seen) if image is not None}
    embeddings = dict(zip(distinct, embed(list(distinct.values())), strict=True))
    return [
        0.0 if image is None else 1 - float(cosine_distance(embeddings[id(garment)], embeddings[id(image)]))
        for garment, image in zip(garments, seen, strict=True)
    ]


def dino(outfits: Sequence[Sequence[float]]) -> float:
    """The similarities' mean over an outfit's garments, averaged over outfits."""
    return fmean(map(fmean, outfits))


def m_dino(outfits: Sequence[Sequence[float]]) -> float:
    """Their product, averaged over outfits, so one lost garment sinks its outfit. Two negatives make no positive."""
    return fmean(math.prod(max(0.0, value) for value in outfit) for outfit in outfits)


def fid(generated: Tensor, real: Tensor) -> float:
    from torch_fidelity.metric_fid import KEY_METRIC_FID, fid_features_to_statistics, fid_statistics_to_metric

    statistics = (fid_features_to_statistics(features) for features in (generated, real))
    return fid_statistics_to_metric(*statistics, verbose=False)[KEY_METRIC_FID]


def kid(generated: Tensor, real: Tensor) -> float:
    from torch_fidelity.metric_kid import KEY_METRIC_KID_MEAN, kid_features_to_metric

    subset = min(1000, len(generated), len(real))
    return kid_features_to_metric(generated, real, kid_subset_size=subset, verbose=False)[KEY_METRIC_KID_MEAN]


class Inception:
    """An `Embedder` with the features of the standard FID. torch-fidelity downloads its weights."""

    def __init__(self, device: Device = None) -> None:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        self._device = pick_device(device)
        self._network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"]).to(self._device)

    @torch.no_grad()
    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        pixels = torch.from_numpy(np.stack([np.asarray(image) for image in images])).permute(0, 3, 1, 2)
        return self._network(pixels.to(self._device))[0].cpu()
