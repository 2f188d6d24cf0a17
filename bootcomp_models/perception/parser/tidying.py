"""Applies to a trained parser's answer what holds for clothes, but what a few noisy labels do not teach."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from bootcomp_models.text.categories import DRESS, OUTERWEAR, PANTS, SCARF, SHOES, SKIRT, UPPER, body_part

_LARGE = (UPPER, OUTERWEAR, DRESS, SKIRT, PANTS)
_TEMPERATURE, _SHARED = 0.2, 0.7  # of the likeness between patches, and how much their common answer counts
_LEAST_CONFIDENCE = 0.6


def _share_among_like_fabric(chances: Tensor, places: list[int], patches: Tensor) -> None:
    """Patches of one fabric are one garment. This moves no edge between the clothes and anything else."""
    own, scale = chances[places], round((chances[0].numel() / len(patches)) ** 0.5)
    votes = (coarse := F.avg_pool2d(own, scale)).flatten(1).T.clone()
    if (worn := votes.sum(dim=1) > 0.1).any():
        looks = F.normalize(patches[worn] - patches[worn].mean(dim=0), dim=1)
        pooled = (looks @ looks.T / _TEMPERATURE).softmax(dim=1) @ votes[worn]
        votes[worn] = F.normalize(pooled, p=1, dim=1) * votes[worn].sum(dim=1, keepdim=True)
        common = F.interpolate(votes.T.reshape(1, *coarse.shape), scale_factor=scale, mode="bilinear")[0]
        blend = (own + 1e-9) ** (1 - _SHARED) * (common + 1e-6) ** _SHARED
        chances[places] = F.normalize(blend, p=1, dim=0) * own.sum(dim=0)


def _call_a_chestless_dress_a_skirt(chances: dict[str, Tensor]) -> None:
    clothes = torch.stack([chances[name] for name in (*_LARGE, SHOES) if name in chances]).sum(dim=0)
    if rows := ((clothes > 0.5).sum(dim=1) > 2).nonzero()[:, 0].tolist():
        chest = slice(rows[0], rows[0] + (rows[-1] - rows[0]) // 4 + 1)
        if chances[DRESS][chest].sum() < 0.05 * chances[UPPER][chest].sum():
            chances[SKIRT] += chances[DRESS]
            chances[DRESS].zero_()


def _drop_doubtful_garments(chances: Tensor, places: list[int]) -> None:
    """They are mostly scraps of another garment, which then gets their pixels."""
    for _ in places:
        best, winners = chances.max(dim=0)
        means = [(float(best[winners == place].mean()), place) for place in places if (winners == place).any()]
        if not means or min(means)[0] >= _LEAST_CONFIDENCE:
            return
        chances[min(means)[1]] = 0
        chances /= chances.sum(dim=0).clamp(min=1e-9)


def tidy(chances: Tensor, labels: Sequence[str], patches: Tensor) -> None:
    """Changes `chances`, which is [labels, rows, columns]. `patches` has the backbone's features, row by row."""
    named = dict(zip(labels, chances, strict=True))
    if fabrics := [place for place, name in enumerate(labels) if name in (*_LARGE, SCARF)]:
        _share_among_like_fabric(chances, fabrics, patches)
    if {UPPER, DRESS, SKIRT} <= named.keys():
        _call_a_chestless_dress_a_skirt(named)
    _drop_doubtful_garments(chances, [place for place, name in enumerate(labels) if place and not body_part(name)])
    if {UPPER, OUTERWEAR} <= named.keys():  # doubt between these two must not hand a pixel to a third label
        gain = (named[UPPER] + named[OUTERWEAR]) / named[UPPER].maximum(named[OUTERWEAR]).clamp(min=1e-9)
        named[UPPER] *= gain
        named[OUTERWEAR] *= gain
