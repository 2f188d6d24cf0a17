"""FID and KID. Both resample the generated pictures for their intervals, and hold the real ones fixed."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bootcomp_models.files.hub import Model
from bootcomp_models.files.pickles import load_pickle
from bootcomp_models.metrics.inception_weights import inception_file
from bootcomp_models.metrics.intervals import Counts, estimate
from bootcomp_models.runtime.loading import Device, pick_device

_KERNEL_ROWS = 2048


def _in_order(features: Tensor) -> Tensor:
    return features.double()[features.double().sum(dim=1).argsort()]


def fid(generated: Tensor, real: Tensor, resamples: int = 100) -> dict[str, Any]:
    """|mean - mean'|^2 + tr(C) + tr(C') - 2 tr sqrt(C C'), for features as [pictures, channels]."""
    generated, real = _in_order(generated), real.double()
    real_mean = real.mean(dim=0)
    root = torch.linalg.qr((real - real_mean) / (len(real) - 1) ** 0.5, mode="r").R  # C' = root.T @ root
    projected = generated @ root.T

    def distance(counts: Counts) -> float:
        weights = generated.new_tensor(counts)[:, None]
        mean, scale = (weights * generated).mean(dim=0), (weights / (len(generated) - 1)).sqrt()
        # C C' has the eigenvalues of this symmetric product, whichever way round is smaller.
        cross = scale * (projected - mean @ root.T)
        eigenvalues = torch.linalg.eigvalsh(cross @ cross.T if len(cross) < len(root) else cross.T @ cross)
        traces = (scale * (generated - mean)).square().sum() + root.square().sum()
        return float((mean - real_mean).square().sum() + traces - 2 * eigenvalues.clamp_min(0).sqrt().sum())

    return estimate(distance, len(generated), resamples) if resamples else {"value": distance(np.ones(len(generated)))}


def _kernel(first: Tensor, second: Tensor) -> Tensor:
    return (first @ second.T / first.shape[1] + 1) ** 3


def kid(generated: Tensor, real: Tensor) -> dict[str, Any]:
    """The unbiased squared MMD over all the pictures, which torch-fidelity estimates from random subsets."""
    generated, real = _in_order(generated), real.double()
    real_sum = sum(_kernel(rows, real).sum() - _kernel(rows, rows).trace() for rows in real.split(_KERNEL_ROWS))
    among_real = real_sum / (len(real) * (len(real) - 1))
    to_real = torch.cat([_kernel(rows, real).mean(dim=1) for rows in generated.split(_KERNEL_ROWS)])
    to_others = _kernel(generated, generated).fill_diagonal_(0)

    def discrepancy(counts: Counts) -> float:
        weights = generated.new_tensor(counts)
        pairs = weights.sum() ** 2 - weights.square().sum()  # a picture is never paired with a copy of itself
        return float(weights @ to_others @ weights / pairs + among_real - 2 * (weights * to_real).mean())

    return estimate(discrepancy, len(generated))


class Inception:
    """An `Embedder` with the features of the standard FID."""

    def __init__(self, device: Device = None) -> None:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        self._device = pick_device(device)
        with Model("inception", "evaluation.fid_model").loading():
            # torch-fidelity would run any code in the file, so it is given a copy that holds only the tensors.
            torch.save(load_pickle(inception_file()), tensors := io.BytesIO())
            tensors.seek(0)
            self._network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], tensors).to(self._device)

    @torch.no_grad()
    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        pixels = torch.from_numpy(np.stack([np.asarray(image) for image in images])).permute(0, 3, 1, 2)
        return self._network(pixels.to(self._device))[0].cpu()
