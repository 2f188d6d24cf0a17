import numpy as np
import pytest
import torch
from PIL import Image

from bootcomp_models import metrics


def test_dino_averages_and_m_dino_multiplies_within_each_outfit():
    outfits = [[0.5, 0.7], [0.9], [-0.2, -0.4]]
    assert metrics.dino(outfits) == pytest.approx((0.6 + 0.9 - 0.3) / 3)
    assert metrics.m_dino(outfits) == pytest.approx((0.35 + 0.9 + 0) / 3)


def test_each_garment_is_compared_with_its_own_region_and_an_absent_one_scores_nothing():
    red, blue = (Image.new("RGB", (6, 8), colour) for colour in ("red", "blue"))
    mask = np.zeros((8, 6), bool)
    assert metrics.garment_region(red, mask) is None
    mask[2:6, 1:4] = True

    def mean_colour(images):
        return torch.tensor(np.array([np.mean(image, axis=(0, 1)) for image in images]))

    seen = [metrics.garment_region(red, mask), metrics.garment_region(red, mask), None]
    assert metrics.similarities(mean_colour, [red, blue, red], seen) == pytest.approx([1, 0, 0])


def test_fid_and_kid_measure_a_known_shift():
    torch.manual_seed(0)
    first, second = torch.randn(2, 4000, 4, dtype=torch.float64)
    assert metrics.fid(first, first * 2 + 1) == pytest.approx(4 * (1 + 1), rel=0.05)  # |mean|^2 + (2 - 1)^2 a channel
    assert abs(metrics.kid(first[:200], second[:200])) < 0.1 < metrics.kid(first[:200], second[:200] + 1)
