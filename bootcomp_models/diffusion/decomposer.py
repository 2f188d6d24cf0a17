"""The decomposition module (BootComp, Section 3.1): a worn garment in, its product view out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from threading import Lock
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from bootcomp_models.diffusion.acceleration import Choice, Predict
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.network import Network, References
from bootcomp_models.diffusion.sampling import Branch, decode_images, guide, sample
from bootcomp_models.files.checkpoint import DECOMPOSER, decomposer_sampling
from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.perception.segments import Segment
from bootcomp_models.runtime.batching import Shrinking
from bootcomp_models.runtime.loading import Device, Dtype
from bootcomp_models.settings import DecomposerSampling
from bootcomp_models.text.prompts import product_prompt


class Decomposer:
    """One network plays two streams: it reads the segment once, then denoises while attending to what it read."""

    def __init__(self, backbone: Backbone, network: Network, sampling: DecomposerSampling) -> None:
        self.backbone, self.network, self.sampling = backbone, network, sampling
        self._lock, self._shrinking = Lock(), Shrinking()  # threads may share one, and take turns

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: ModelLike,
        base: ModelLike,
        vae: ModelLike | None = None,
        *,
        device: Device = None,
        dtype: Dtype = None,
        **sampling: Any,
    ) -> "Decomposer":
        """Load `checkpoint/decomp`. `sampling` overrides fields of the checkpoint's `DecomposerSampling`."""
        checkpoint = Model.of(checkpoint, "checkpoint")
        settings = replace(decomposer_sampling(checkpoint), **sampling)
        backbone = Backbone.load(base, vae, device, dtype)
        return cls(backbone, backbone.network(checkpoint, DECOMPOSER), settings)

    def __call__(self, segments: Sequence[Segment], seeds: Sequence[int] | None = None) -> list[Image.Image]:
        """The product view of each segment, drawn as one batch. Seeds default to 0."""
        if not segments:
            return []
        pixels = torch.stack([segment.pixels for segment in segments])
        return self.draw(pixels, [segment.category for segment in segments], seeds or [0] * len(segments))

    @torch.no_grad()
    def draw(self, segments: Tensor, categories: Sequence[str], seeds: Sequence[int]) -> list[Image.Image]:
        """The same, from segments as [batch, 3, height, width] in [-1, 1]."""
        size = (self.sampling.height, self.sampling.width)
        if segments.shape[-2:] != size:
            raise ValueError(f"The segments are {tuple(segments.shape[-2:])}. Fit the photo to {size} before cutting.")

        def batch(rows: Sequence[int]) -> list[Image.Image]:
            guided = self.guided(self.backbone.encode(segments[[*rows]]), [categories[row] for row in rows])
            latents = sample(self.backbone, guided, self.sampling, [seeds[row] for row in rows])
            del guided  # the decoder needs the memory of its keys and values
            return decode_images(self.backbone, latents)

        with self._lock:
            return self._shrinking(batch, range(len(segments)))

    def expect(self, garments: int, compile: Choice = "auto") -> None:
        """Say how many garments are to come, so that a long job can be compiled."""
        self.network.expect(garments * self.sampling.steps * (1 + (self.sampling.scale != 1)), self.sampling, compile)

    def guided(self, segment_latents: Tensor, categories: Sequence[str]) -> Predict:
        """unconditional + scale * (conditional - unconditional)"""
        text = self.backbone.text.cached([product_prompt(each, self.sampling.product_prompt) for each in categories])
        rows, scale = len(categories), self.sampling.scale
        blank = [[replace(extension, rows=rows) for extension in layer] for layer in self._blank_references]
        unconditional = Branch(1 - scale, self.backbone.text.negative(rows), blank)
        conditional = Branch(scale, text, self.network.reference_stream(segment_latents, text))
        return guide(self.network, [unconditional, conditional])

    @cached_property
    def _blank_references(self) -> References:
        """The reference stream of an all-zero latent. It depends only on the size, so one serves every garment."""
        shape = self.backbone.latent_shape(self.sampling.height, self.sampling.width)
        zeros = torch.zeros(1, *shape, device=self.backbone.device)
        return self.network.reference_stream(zeros, self.backbone.text.negative())
