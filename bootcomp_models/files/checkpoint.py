"""The authors' checkpoint layout, and the card in which our checkpoints carry their settings.

    decomp/   the decomposer, a diffusers UNet     comp/   the garment encoder, likewise

Does not import torch.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bootcomp_models.files.hub import Model
from bootcomp_models.images import Fit
from bootcomp_models.settings import (
    RELEASED_COMPOSER,
    RELEASED_DECOMPOSER,
    ComposerSampling,
    DecomposerSampling,
    Sampling,
)
from bootcomp_models.text.categories import SPELLINGS, SUNGLASSES

DECOMPOSER, ENCODER = "decomp", "comp"
PART_NAMES = {DECOMPOSER: "decomposer", ENCODER: "encoder"}

_CARD = "bootcomp.json"
_FORMAT = 1
_RELEASED_CATEGORIES = [category for category in SPELLINGS if category != SUNGLASSES]  # BootComp, Section 4.1


@dataclass(frozen=True)
class Card:
    sampling: Sampling
    categories: Sequence[str]  # that the network has learnt
    fit: Fit  # of the pictures that it learnt from


def write_card(folder: Path, card: Card) -> None:
    (folder / _CARD).write_text(json.dumps({"format": _FORMAT, **asdict(card)}, indent=2) + "\n", encoding="utf-8")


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


def has_card(checkpoint: Model, part: str) -> bool:
    with checkpoint.loading():
        return bool(_card(checkpoint, part))


def learnt_categories(checkpoint: Model, part: str) -> list[str]:
    with checkpoint.loading():
        return _card(checkpoint, part).get("categories", _RELEASED_CATEGORIES)


def learnt_fit(checkpoint: Model, part: str) -> Fit:
    """The authors stretched their pictures."""
    with checkpoint.loading():
        return card.get("fit", "pad") if (card := _card(checkpoint, part)) else "auto"
