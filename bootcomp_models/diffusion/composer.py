"""The composition module (BootComp, Section 3.2): garments and a prompt in, a dressed person out."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import groupby
from threading import Lock
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image

from bootcomp_models.diffusion.acceleration import Choice, Predict
from bootcomp_models.diffusion.attention import Extension
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.network import Network, References
from bootcomp_models.diffusion.extras import Extras
from bootcomp_models.diffusion.outfit import Outfit
from bootcomp_models.diffusion.rows import Rows
from bootcomp_models.diffusion.sampling import Branch, Inpainting, decode_images, guide, sample
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import ENCODER, composer_sampling, learnt_fit
from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.images import Fit, load_image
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
        encoder.check_compatible(generator.layer_widths, backbone.base.name)
        self.backbone, self.encoder, self.generator, self.sampling = backbone, encoder, generator, sampling
        self.extras = extras or Extras()
        find = partial(self.extras.model, base=backbone.base)
        self.adapters, self.person_finder = backbone.adapters(generator, find), PersonFinder(find, backbone.device)
        if self.extras.lora:
            self.adapters.load_lora(self.extras.lora_strength)
        self.fit, self._lock, self._shrinking = fit, Lock(), Shrinking()

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: ModelLike,
        base: ModelLike,
        vae: ModelLike | None = None,
        *,
        device: Device = None,
        dtype: Dtype = None,
        offload: Choice = "auto",
        **settings: Any,
    ) -> "Composer":
        """Load `checkpoint/comp` and the base's denoiser. `settings` are fields of `ComposerSampling` or `Extras`."""
        checkpoint = Model.of(checkpoint, "checkpoint")
        extras = Extras(**{each.name: settings.pop(each.name) for each in fields(Extras) if each.name in settings})
        sampling = replace(composer_sampling(checkpoint), **settings)
        backbone = Backbone.load(base, vae, device, dtype, offload)
        encoder = backbone.encoder(checkpoint, generator := backbone.network())
        return cls(backbone, encoder, generator, sampling, extras, learnt_fit(checkpoint, ENCODER))

    def expect(self, pictures: int, compile: Choice = "auto") -> None:
        """Say how many pictures are to come, so that a long job can be compiled."""
        branches = sum(weight != 0 for weight in guidance_weights(self.sampling))
        self.generator.expect(pictures * self.sampling.steps * branches, self.sampling, compile)

    @torch.no_grad()
    def __call__(self, outfits: Sequence[Outfit], fit: Fit | None = None, **sampling: Any) -> list[Image.Image]:
        """A person for each outfit, drawn together. `fit` and `sampling` override its own for this call."""
        draw = partial(self._draw, fit=fit or self.fit, sampling=replace(self.sampling, **sampling))
        people: dict[int, Image.Image] = {}
        order = sorted(range(len(outfits)), key=lambda index: (outfits[index].kind, len(outfits[index].garments)))
        for _, members in groupby(order, key=lambda index: outfits[index].kind):
            indices = [*members]
            people |= zip(indices, self._shrinking(draw, [outfits[n] for n in indices]), strict=True)
        return [people[index] for index in range(len(outfits))]

    def _draw(self, outfits: Sequence[Outfit], fit: Fit, sampling: ComposerSampling) -> list[Image.Image]:
        categories, size = [name for each in outfits for name in each.categories], (sampling.width, sampling.height)
        pictures = [picture for outfit in outfits for picture in outfit.pictures(sampling, fit)]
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
                self.features(self.backbone.encode_pictures(pictures), categories, sampling),
                [len(outfit.garments) for outfit in outfits],
                [outfit.worded(sampling.outfit_prompt) for outfit in outfits],
                [outfit.negative_prompt for outfit in outfits],
                sampling=sampling,
                pose_maps=maps,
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
                maps.append(self.adapters.draw_pose(self.person_finder.keypoints(outfit.pose, size), size))
            elif outfit.pose_map is not None:
                maps.append(fit_pose_map(outfit.pose_map, size, canvases[index] if canvases else None))
        return maps

    def _inpainting(self, canvases: Sequence[Canvas]) -> Inpainting | None:
        backbone, is_inpainter = self.backbone, self.generator.is_inpainter
        if not canvases:
            if is_inpainter:
                name = backbone.base.name
                raise BootCompError(f"The inpainting model '{name}' needs a person's photo. Give one, or change model.")
            return None
        pixels = to_tensor([each.frame.cut(each.photo) for each in canvases])
        stencils = [each.frame.cut(each.mask, "constant").convert("RGB") for each in canvases]
        masks = (to_tensor(stencils)[:, :1] > 0).float()
        repainted = F.max_pool2d(masks, backbone.pixels_per_latent).to(backbone.device)
        latents = backbone.encode(pixels * (1 - masks) if is_inpainter else pixels)
        return Inpainting(latents, repainted, torch.cat([repainted, latents], dim=1) if is_inpainter else None)

    def features(
        self, garment_latents: Rows, categories: Sequence[str], sampling: ComposerSampling | None = None
    ) -> Sequence[Rows]:
        prompts = [garment_prompt(category, (sampling or self.sampling).garment_prompt) for category in categories]
        return self.encoder.read(garment_latents, self.backbone.text.cached(prompts))

    def guided(
        self,
        features: Sequence[Rows],
        counts: Sequence[int],
        prompts: Sequence[str],
        negative_prompts: Sequence[str] = (),
        *,
        sampling: ComposerSampling | None = None,
        pose_maps: Sequence[Image.Image] = (),
        faces: Sequence[Image.Image] = (),
    ) -> Predict:
        """Outfit i owns the next `counts[i]` garments of `features`. A face is guided along with the text."""
        garments, text = self.generator.attend_to(features, counts), self.backbone.text
        negative = text.negatives(negative_prompts or [""] * len(prompts))
        pose = self.adapters.pose(pose_maps, self.extras.pose_strength)
        no_faces, with_faces = self.adapters.faces(faces, len(prompts), self.extras.face_strength)
        unconditional, garments_only, full = guidance_weights(sampling or self.sampling)
        branches = [
            Branch(unconditional, negative, _zeroed(garments), pose | no_faces),
            Branch(garments_only, negative, garments, pose | no_faces),
            Branch(full, text(prompts), garments, pose | with_faces),
        ]
        return guide(self.generator, branches)


def _zeroed(references: References) -> References:
    """All-zero features in place of the garments'. They still take their share of the softmax."""
    return [
        [Extension(run.rows, zero_keys=0 if run.keys is None else run.keys.shape[1]) for run in layer]
        for layer in references
    ]
