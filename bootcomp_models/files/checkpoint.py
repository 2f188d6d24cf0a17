"""The authors' checkpoint layout, and the card in which our checkpoints carry their settings.

    decomp/   the decomposer, a diffusers model    comp/   the garment encoder, likewise

Does not import torch.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bootcomp_models import settings
from bootcomp_models.files.hub import Model
from bootcomp_models.images import Fit
from bootcomp_models.text.categories import SPELLINGS, SUNGLASSES

DECOMPOSER, ENCODER, PARSER = "decomp", "comp", "parser"
PART_NAMES = {DECOMPOSER: "decomposer", ENCODER: "encoder", PARSER: "parser"}

_CARD = "bootcomp.json"
_FORMAT = 1
_RELEASED_CATEGORIES = [category for category in SPELLINGS if category != SUNGLASSES]  # BootComp, Section 4.1


@dataclass(frozen=True)
class Card:
    sampling: settings.Sampling
    categories: Sequence[str]  # that the network has learnt
    fit: Fit  # of the pictures that it learnt from


def write_card(folder: Path, card: Card) -> None:
    (folder / _CARD).write_text(json.dumps({"format": _FORMAT, **asdict(card)}, indent=2) + "\n", encoding="utf-8")


def _card(checkpoint: Model, part: str) -> dict[str, Any]:
    with checkpoint.loading():
        path = checkpoint.locate([part]) / part / _CARD
        card = json.loads(path.read_bytes()) if path.exists() else {}
        if card.get("format", _FORMAT) > _FORMAT:
            raise checkpoint.error("it was written by a newer BootComp, so upgrade to read it")
    return card


def decomposer_sampling(checkpoint: Model) -> settings.DecomposerSampling:
    with checkpoint.loading():
        stored = _card(checkpoint, DECOMPOSER).get("sampling")
        return settings.DecomposerSampling(**stored) if stored else settings.RELEASED_DECOMPOSER


def composer_sampling(checkpoint: Model) -> settings.ComposerSampling:
    with checkpoint.loading():
        stored = _card(checkpoint, ENCODER).get("sampling")
        return settings.ComposerSampling(**stored) if stored else settings.RELEASED_COMPOSER


def has_card(checkpoint: Model, part: str) -> bool:
    return bool(_card(checkpoint, part))


def learnt_categories(checkpoint: Model, part: str) -> list[str]:
    return _card(checkpoint, part).get("categories", _RELEASED_CATEGORIES)


def learnt_fit(checkpoint: Model, part: str) -> Fit:
    """The authors stretched their pictures."""
    return card.get("fit", "pad") if (card := _card(checkpoint, part)) else "auto"
