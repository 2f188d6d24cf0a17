"""Human parsing: which pixels of a photo belong to which garment. Importing this does not import torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.perception.parser.segformer import Segformer
from bootcomp_models.perception.parser.trained import Trained
from bootcomp_models.text.categories import SPELLINGS, Spellings, body_part, label_ids

KINDS = (Trained, Segformer)
"""The first whose static `label_names(model, download)` finds any is used. That must work without torch.
A kind is built from `(model, device)`, and called as `Parser` is."""


def _kind_and_names(model: Model, download: bool) -> tuple[Any, dict[int, str]]:
    with model.loading():
        for kind in KINDS:
            if names := kind.label_names(model, download):
                return kind, names
    raise model.error("it is not a human parser, since its config has no label names")


def label_names(model: Model, *, download: bool = True) -> dict[int, str]:
    """What each value in this parser's label maps means, without loading it."""
    return _kind_and_names(model, download)[1]


class Parser:
    def __init__(self, model: ModelLike, device: Any = None, spellings: Spellings | None = None) -> None:
        """By default, a trained parser has its own categories, and any other has the built-in ones."""
        kind, self.names = _kind_and_names(model := Model.of(model, "parser"), download=True)
        self.is_trained = kind is Trained
        own = {name: () for label, name in self.names.items() if label and not body_part(name)}
        self.ids = label_ids(self.names, spellings or (own if self.is_trained else SPELLINGS))
        if not self.ids:
            raise model.error(f"none of its labels is a garment category: {', '.join(self.names.values())}")
        self._parse = kind(model, device)

    def __call__(self, photos: Sequence[Image.Image]) -> list[NDArray[np.uint8]]:
        """A label map for each photo, at the photo's size. `self.ids` says what the labels mean."""
        return self._parse(photos) if photos else []
