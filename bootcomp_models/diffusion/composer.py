"""The composition module (BootComp, Section 3.2): garments and a prompt in, a dressed person out."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from threading import Lock
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from bootcomp_models.diffusion.acceleration import Choice
from bootcomp_models.diffusion.attention import Extension
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.unet.adapters import Adapters
from bootcomp_models.diffusion.backbones.unet.network import Control, Network, References
from bootcomp_models.diffusion.backbones.unet.text import Text
from bootcomp_models.diffusion.extras import Extras
from bootcomp_models.diffusion.outfit import Garments, Outfit
from bootcomp_models.diffusion.sampling import Branch, Guided, Inpainting, decode_images, sample
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import ENCODER, composer_sampling, learnt_fit
from bootcomp_models.files.hub import Model
from bootcomp_models.images import Fit, fit_image, load_image
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.batching import Shrinking
from bootcomp_models.runtime.loading import Device, Dtype
from bootcomp_models.settings import ComposerSampling
from bootcomp_models.text.prompts import garment_prompt
from bootcomp_models.try_on.person import Canvas, PersonFinder, fit_pose_map


def guidance_weights(sampling: ComposerSampling) -> tuple[float, float, float]:
    """Dual classifier-free guidance (BootComp, Appendix A.3), as weights on three predictions:

    unconditional + garment_scale * (garments_only - unconditional) + text_scale * (full - garments_only)
    """
    return 1 - sampling.garment_scale, sampling.garment_scale - sampling.text_scale, sampling.text_scale


def garment_pixels(garments: Garments, sampling: ComposerSampling, fit: Fit) -> Tensor:
    return to_tensor([fit_image(load_image(each), sampling.height, sampling.width, fit) for _, each in garments])


def garment_text(backbone: Backbone, categories: Sequence[str], sampling: ComposerSampling) -> Text:
    return backbone.text.cached([garment_prompt(category, sampling.garment_prompt) for category in categories])


class Composer:
    """A trained encoder reads each garment once; a frozen generator attends to what it read.

    Threads may share one. They take turns with the models, and read their pictures meanwhile.
    """

    def __init__(
        self,
        backbone: Backbone,
        encoder: Network,
        generator: Network,
        sampling: ComposerSampling,
        extras: Extras | None = None,
        fit: Fit = "pad",
    ) -> None:
        encoder.check_compatible(generator.unet, backbone.base.name)
        self.backbone, self.encoder, self.generator, self.sampling = backbone, encoder, generator, sampling
        self.adapters, self.person_finder = (
            Adapters(backbone, generator, extras or Extras()),
            PersonFinder(backbone, extras or Extras()),
        )
        self.fit, self._lock, self._shrinking = fit, Lock(), Shrinking()

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: Model | str | Path,
        base: Model | str | Path,
        vae: Model | str | Path | None = None,
        *,
        device: Device = None,
        dtype: Dtype = None,
        offload: Choice = "auto",
        **settings: Any,
    ) -> "Composer":
        """Load `checkpoint/comp` beside the base's UNet. `settings` are fields of `ComposerSampling` or `Extras`."""
        checkpoint = Model.of(checkpoint, "checkpoint")
        extras = Extras(**{each.name: settings.pop(each.name) for each in fields(Extras) if each.name in settings})
        sampling = replace(composer_sampling(checkpoint), **settings)
        backbone = Backbone.load(base, vae, device, dtype, offload)
        encoder = backbone.network(checkpoint, ENCODER, may_offload=True)
        return cls(backbone, encoder, backbone.network(), sampling, extras, learnt_fit(checkpoint, ENCODER))

    def expect(self, pictures: int, compile: Choice = "auto") -> None:
        """Say how many pictures are to come, so that a long job can be compiled."""
        branches = sum(weight != 0 for weight in guidance_weights(self.sampling))
        self.generator.expect(pictures * self.sampling.steps * branches, self.sampling, compile)

    @torch.no_grad()
    def __call__(self, outfits: Sequence[Outfit], fit: Fit | None = None, **sampling: Any) -> list[Image.Image]:
        """A person for each outfit, drawn together. `fit` and `sampling` override its own for this call."""
        settings, people = replace(self.sampling, **sampling), dict[int, Image.Image]()
        order = sorted(range(len(outfits)), key=lambda index: (outfits[index].kind, len(outfits[index].garments)))
        for _, members in groupby(order, key=lambda index: outfits[index].kind):
            indices = [*members]
            drawn = self._shrinking(
                partial(self._draw, fit=fit or self.fit, sampling=settings), [outfits[n] for n in indices]
            )
            people |= zip(indices, drawn, strict=True)
        return [people[index] for index in range(len(outfits))]

    def _draw(self, outfits: Sequence[Outfit], fit: Fit, sampling: ComposerSampling) -> list[Image.Image]:
        garments, size = (
            [garment for outfit in outfits for garment in outfit.garments],
            (sampling.width, sampling.height),
        )
        pixels = garment_pixels(garments, sampling, fit)
        faces = [load_image(outfit.face) for outfit in outfits if outfit.face is not None]
        with self._lock:
            canvases = [
                self.person_finder.canvas(each.person, each.categories, each.mask, size)
                for each in outfits
                if each.person is not None
            ]
            maps = self._pose_maps(outfits, canvases, size)
            inpainting = self._inpainting(canvases)
            guided = self.guided(
                self.features(self.backbone.encode(pixels), [category for category, _ in garments], sampling),
                [len(outfit.garments) for outfit in outfits],
                [outfit.worded(sampling.outfit_prompt) for outfit in outfits],
                [outfit.negative_prompt for outfit in outfits],
                sampling=sampling,
                control=self.adapters.control(maps),
                faces=faces,
            )
            latents = sample(self.backbone, guided, sampling, [outfit.seed for outfit in outfits], inpainting)
            del guided  # the decoder needs the memory of its keys and values
            people = decode_images(self.backbone, latents)
        return [*map(Canvas.finish, canvases, people)] if canvases else people

    def _pose_maps(
        self, outfits: Sequence[Outfit], canvases: Sequence[Canvas], size: tuple[int, int]
    ) -> list[Image.Image]:
        maps = []
        for index, outfit in enumerate(outfits):
            if outfit.pose is not None:
                maps.append(self.person_finder.pose_map(outfit.pose, size))
            elif outfit.pose_map is not None:
                maps.append(fit_pose_map(outfit.pose_map, size, canvases[index] if canvases else None))
        return maps

    def _inpainting(self, canvases: Sequence[Canvas]) -> Inpainting | None:
        backbone, config = self.backbone, self.generator.unet.config
        is_inpainter = config.in_channels > config.out_channels
        if not canvases:
            if is_inpainter:
                raise BootCompError(f"'{backbone.base.name}' is an inpainting model, so it needs a person to dress.")
            return None
        pixels = to_tensor([each.frame.cut(each.photo) for each in canvases])
        masks = (
            to_tensor([each.frame.cut(each.mask, "constant").convert("RGB") for each in canvases])[:, :1] > 0
        ).float()
        repainted = F.max_pool2d(masks, backbone.pixels_per_latent).to(backbone.device)
        latents = backbone.encode(pixels * (1 - masks) if is_inpainter else pixels)
        return Inpainting(latents, repainted, torch.cat([repainted, latents], dim=1) if is_inpainter else None)

    def features(
        self, garment_latents: Tensor, categories: Sequence[str], sampling: ComposerSampling | None = None
    ) -> list[Tensor]:
        return self.encoder.features(
            garment_latents, garment_text(self.backbone, categories, sampling or self.sampling)
        )

    def guided(
        self,
        features: Sequence[Tensor],
        counts: Sequence[int],
        prompts: Sequence[str],
        negative_prompts: Sequence[str] = (),
        *,
        sampling: ComposerSampling | None = None,
        control: Control | None = None,
        faces: Sequence[Image.Image] = (),
    ) -> Guided:
        """Outfit i owns the next `counts[i]` garments of `features`. A face is guided along with the text."""
        garments, text = self.generator.attend_to(features, counts), self.backbone.text
        negative = text.negatives(negative_prompts or [""] * len(prompts))
        no_faces, with_faces = self.adapters.faces(faces, len(prompts))
        unconditional, garments_only, full = guidance_weights(sampling or self.sampling)
        branches = [
            Branch(unconditional, negative, _zeroed(garments), no_faces),
            Branch(garments_only, negative, garments, no_faces),
            Branch(full, text(prompts), garments, with_faces),
        ]
        return Guided(self.generator, branches, control)


def _zeroed(references: References) -> References:
    """All-zero features in place of the garments'. They still take their share of the softmax."""
    return [
        [Extension(run.rows, zero_keys=0 if run.keys is None else run.keys.shape[1]) for run in layer]
        for layer in references
    ]
