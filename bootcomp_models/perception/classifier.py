"""Zero-shot classification of product photos (BootComp, Appendix A.2)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from transformers import AutoTokenizer

from bootcomp_models.embedding import VisionModel
from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.runtime.loading import Device
from bootcomp_models.text.prompts import PRODUCT, SHOTS, product_prompt


class Classifier:
    """Any transformers model that embeds pictures and text in one space, such as CLIP or SigLIP."""

    def __init__(self, model: ModelLike, device: Device = None) -> None:
        model = Model.of(model, "classifier")
        self._vision = VisionModel(model, device)
        if not hasattr(self._vision.network, "get_text_features"):
            raise model.error("it has no text encoder; the classifier must be a model such as CLIP or SigLIP")
        with model.loading():
            self._tokenizer = AutoTokenizer.from_pretrained(model.locate())
        self._known: dict[str, Tensor] = {}

    def __call__(
        self, products: Sequence[Image.Image], choices: Sequence[Sequence[str]], template: str = PRODUCT
    ) -> list[str]:
        """For each product, the one of its own choices that describes it best."""
        return [
            words[
                int((torch.stack([self._embed(product_prompt(word, template)) for word in words]) @ picture).argmax())
            ]
            for picture, words in zip(self._vision(products), choices, strict=True)
        ]

    def shots(self, pictures: Sequence[Image.Image]) -> list[str]:
        """Whether each shows clothes being worn, a product alone, or neither."""
        return [SHOTS[text] for text in self(pictures, [[*SHOTS]] * len(pictures), "{category}")]

    @torch.no_grad()
    def _embed(self, word: str) -> Tensor:
        if word not in self._known:
            network = self._vision.network
            length = network.config.text_config.max_position_embeddings  # SigLIP reads its last position, padded or not
            tokens = self._tokenizer(
                word.lower(),
                padding="max_length",
                max_length=length,
                truncation=True,
                return_tensors="pt",
            )
            features = network.get_text_features(input_ids=tokens.input_ids.to(network.device)).pooler_output
            self._known[word] = F.normalize(features[0], dim=0).cpu()
        return self._known[word]
