"""The demo's stand-in for DreamSim: a small ResNet that puts two cut-outs of one worn garment close together.

It sees no product view at all. Cut-outs are laid on backdrops from grey to white, so that the backdrop does not count.
"""

from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from transformers import ConvNextImageProcessor, ResNetConfig, ResNetModel

from bootcomp_models.perception.segments import framing_box
from bootcomp_models.pixels import to_tensor
from bootcomp_models.text.categories import ATR
from bootcomp_models.world.cast import PATTERNS, Garment, random_garment, random_outfit, random_person
from bootcomp_models.world.drawing import draw_person
from bootcomp_models.world.pretraining.fitting import fit

STEPS = 1200
_SIDE = 64
_OUTFITS = 4  # in a batch, each with two look-alikes
_TEMPERATURE = 0.1


def _look_alikes(rng: Random, garment: Garment) -> tuple[Garment, ...]:
    """The garment, its colours in another pattern, and its pattern with another first colour."""
    pattern = rng.choice([pattern for pattern in PATTERNS if pattern != garment.pattern])
    colour = random_garment(rng, garment.category).colours[0]
    return garment, replace(garment, pattern=pattern), replace(garment, colours=(colour, garment.colours[1]))


def _cut_outs(rng: Random, outfit: tuple[Garment, ...]) -> list[Image.Image]:
    drawing = draw_person(random_person(rng, outfit))
    cut_outs = []
    for garment in outfit:
        mask = np.isin(drawing.labels, ATR[garment.category])
        left, top, right, bottom = framing_box(mask)
        margin = rng.uniform(0, 0.5)
        across, down = round(margin * (right - left)), round(margin * (bottom - top))
        box = (left - across, top - down, right + 1 + across, bottom + 1 + down)
        picture = Image.new(
            "RGB", (box[2] - box[0], box[3] - box[1]), (rng.choice((128, 255, rng.randint(128, 255))),) * 3
        )
        picture.paste(drawing.image, (-box[0], -box[1]), Image.fromarray(mask))
        cut_outs.append(picture.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))
    return cut_outs


def pretrain(weights: Path, steps: int = STEPS) -> None:
    torch.manual_seed(0)
    model = ResNetModel(ResNetConfig(embedding_size=32, hidden_sizes=[32, 96], depths=[1, 1], layer_type="basic"))

    def loss_at(step: int) -> Tensor:
        rng = Random(f"scorer/{step}")
        outfits = [
            outfit
            for _ in range(_OUTFITS)
            for outfit in zip(*(_look_alikes(rng, garment) for garment in random_outfit(rng)), strict=True)
        ]
        pixels = to_tensor([picture for _ in range(2) for outfit in outfits for picture in _cut_outs(rng, outfit)])
        first, second = F.normalize(model(pixels).pooler_output.flatten(1).float()).chunk(2)
        with torch.autocast("cpu", enabled=False):
            logits, truth = first @ second.T / _TEMPERATURE, torch.arange(len(first))
        return F.cross_entropy(logits, truth) + F.cross_entropy(logits.T, truth)

    fit("scorer", model, loss_at, steps=steps, rate=6e-3)
    model.save_pretrained(weights / "scorer")
    ConvNextImageProcessor(
        size={"shortest_edge": _SIDE}, crop_pct=1.0, image_mean=[0.5] * 3, image_std=[0.5] * 3
    ).save_pretrained(weights / "scorer")
