"""The composition module (BootComp, Section 3.2): garments and a prompt in, a dressed person out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from bootcomp_models.attention import Extension
from bootcomp_models.backbone import Backbone
from bootcomp_models.checkpoint import ENCODER, composer_sampling
from bootcomp_models.errors import BootCompError
from bootcomp_models.hub import Model
from bootcomp_models.images import Fit, ImageFile, fit_image, load_image
from bootcomp_models.loading import Device
from bootcomp_models.network import Network, References
from bootcomp_models.pixels import to_tensor
from bootcomp_models.prompts import garment_prompt, outfit_prompt
from bootcomp_models.sampling import Branch, Guided, develop, sample
from bootcomp_models.settings import ComposerSampling


@dataclass(frozen=True)
class Outfit:
    garments: Sequence[tuple[str, ImageFile | Image.Image]]  # category and picture; a category may repeat
    prompt: str | None = None  # by default, "A model wearing" and the categories
    seed: int = 0

    @property
    def text(self) -> str:
        return outfit_prompt(category for category, _ in self.garments) if self.prompt is None else self.prompt


def guidance_weights(sampling: ComposerSampling) -> tuple[float, float, float]:
    """Dual classifier-free guidance (BootComp, Appendix A.3), as weights on three predictions:

    unconditional + garment_scale * (garments_only - unconditional) + text_scale * (full - garments_only)
    """
    return 1 - sampling.garment_scale, sampling.garment_scale - sampling.text_scale, sampling.text_scale


class Composer:
    """A trained encoder reads each garment once; a frozen generator attends to what it read."""

    def __init__(self, backbone: Backbone, encoder: Network, generator: Network, sampling: ComposerSampling) -> None:
        if encoder.layer_widths != generator.layer_widths:
            raise BootCompError(
                f"The garment encoder and the generator '{backbone.base.name}' have different self-attention layers. "
                "Use a generator of the architecture that the encoder was trained from."
            )
        self.backbone, self.encoder, self.generator, self.sampling = backbone, encoder, generator, sampling

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: Model | str | Path,
        base: Model | str | Path,
        vae: Model | str | Path | None = None,
        *,
        device: Device = None,
        dtype: torch.dtype | None = None,
        **sampling: Any,
    ) -> "Composer":
        """Load `checkpoint/comp` beside the base's UNet. `sampling` overrides fields of its `ComposerSampling`."""
        checkpoint = Model.of(checkpoint, "checkpoint")
        settings = replace(composer_sampling(checkpoint), **sampling)
        backbone = Backbone.load(Model.of(base, "base"), Model.of(vae, "vae") if vae else None, device, dtype)
        return cls(backbone, backbone.network(checkpoint, ENCODER), backbone.network(), settings)

    @torch.no_grad()
    def __call__(self, outfits: Sequence[Outfit], fit: Fit = "pad") -> list[Image.Image]:
        """A person for each outfit, drawn as one batch. The outfits may differ in size."""
        if not outfits:
            return []
        if not all(outfit.garments for outfit in outfits):
            raise BootCompError("An outfit needs at least one garment.")
        order = sorted(range(len(outfits)), key=lambda index: len(outfits[index].garments))
        ordered = [outfits[index] for index in order]
        garments = [garment for outfit in ordered for garment in outfit.garments]
        height, width = self.sampling.height, self.sampling.width
        pixels = to_tensor([fit_image(load_image(picture), height, width, fit) for _, picture in garments])
        guided = self.guided(
            self.features(self.backbone.encode(pixels), [category for category, _ in garments]),
            [len(outfit.garments) for outfit in ordered],
            [outfit.text for outfit in ordered],
        )
        people = develop(self.backbone, sample(self.backbone, guided, self.sampling, [each.seed for each in ordered]))
        return [people[order.index(index)] for index in range(len(outfits))]

    def features(self, garment_latents: Tensor, categories: Sequence[str]) -> list[Tensor]:
        return self.encoder.features(garment_latents, self.backbone.text([*map(garment_prompt, categories)]))

    def guided(self, features: Sequence[Tensor], counts: Sequence[int], prompts: Sequence[str]) -> Guided:
        """Outfit i owns the next `counts[i]` garments of `features`."""
        garments = self.generator.attend_to(features, counts)
        negative = self.backbone.text.negative(len(prompts))
        unconditional, garments_only, full = guidance_weights(self.sampling)
        return Guided(
            self.generator,
            [
                Branch(unconditional, negative, _zeroed(garments)),
                Branch(garments_only, negative, garments),
                Branch(full, self.backbone.text(prompts), garments),
            ],
        )


def _zeroed(references: References) -> References:
    """All-zero features in place of the garments'. They still take their share of the softmax."""
    return [
        [Extension(run.rows, zero_keys=0 if run.keys is None else run.keys.shape[1]) for run in layer]
        for layer in references
    ]
