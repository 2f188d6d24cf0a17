"""The authors' checkpoint layout, and the card in which our checkpoints carry their settings.

    decomp/   the decomposer, a diffusers UNet     comp/   the garment encoder, likewise

Does not import torch.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bootcomp_models.categories import SPELLINGS, SUNGLASSES
from bootcomp_models.hub import Model
from bootcomp_models.settings import (
    RELEASED_COMPOSER,
    RELEASED_DECOMPOSER,
    ComposerSampling,
    DecomposerSampling,
    Sampling,
)

DECOMPOSER, ENCODER = "decomp", "comp"
PART_NAMES = {DECOMPOSER: "decomposer", ENCODER: "encoder"}

_CARD = "bootcomp.json"
_FORMAT = 1
_RELEASED_CATEGORIES = [category for category in SPELLINGS if category != SUNGLASSES]  # BootComp, Section 4.1


def write_card(folder: Path, sampling: Sampling, categories: Sequence[str]) -> None:
    card = {"format": _FORMAT, "sampling": asdict(sampling), "categories": sorted(categories)}
    (folder / _CARD).write_text(json.dumps(card, indent=2) + "\n", encoding="utf-8")


def _card(checkpoint: Model, part: str) -> dict[str, Any]:
    path = checkpoint.locate([part]) / part / _CARD
    card = json.loads(path.read_bytes()) if path.exists() else {}
    if card.get("format", _FORMAT) > _FORMAT:
        raise checkpoint.error("it was written by a newer BootComp")
    return card


def decomposer_sampling(checkpoint: Model) -> DecomposerSampling:
    with checkpoint.loading():
        return DecomposerSampling(**_card(checkpoint, DECOMPOSER).get("sampling", asdict(RELEASED_DECOMPOSER)))


def composer_sampling(checkpoint: Model) -> ComposerSampling:
    with checkpoint.loading():
        return ComposerSampling(**_card(checkpoint, ENCODER).get("sampling", asdict(RELEASED_COMPOSER)))


def decomposer_categories(checkpoint: Model) -> list[str]:
    """The categories that the decomposer had pairs of."""
    with checkpoint.loading():
        return _card(checkpoint, DECOMPOSER).get("categories", _RELEASED_CATEGORIES)
