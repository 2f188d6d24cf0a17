"""The demo's human parser: a small SegFormer with the ATR labels."""

from pathlib import Path
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import SegformerConfig, SegformerForSemanticSegmentation, SegformerImageProcessor

from bootcomp_models.pixels import to_tensor
from bootcomp_models.text.categories import ATR_NAMES
from bootcomp_models.world.cast import random_person
from bootcomp_models.world.drawing import HEIGHT, WIDTH, draw_person
from bootcomp_models.world.pretraining.fitting import fit

STEPS = 2500
_BATCH = 8


def pretrain(weights: Path, steps: int = STEPS) -> None:
    torch.manual_seed(0)
    config = SegformerConfig(
        hidden_sizes=[16, 32, 48, 64],
        depths=[1, 1, 1, 1],
        patch_sizes=[5, 3, 3, 3],
        strides=[2, 2, 2, 2],
        sr_ratios=[8, 4, 2, 1],
        num_attention_heads=[1, 1, 2, 2],
        mlp_ratios=[2, 2, 2, 2],
        decoder_hidden_size=32,
        drop_path_rate=0.0,
        classifier_dropout_prob=0.0,
        id2label=dict(enumerate(ATR_NAMES)),
        label2id={name: label for label, name in enumerate(ATR_NAMES)},
    )
    model = SegformerForSemanticSegmentation(config)

    def loss_at(step: int) -> Tensor:
        rng = Random(f"parser/{step}")
        drawings = [draw_person(random_person(rng)) for _ in range(_BATCH)]
        pixels = to_tensor([drawing.image for drawing in drawings])
        # Generated people are parsed too, and they are less clean than drawn ones.
        blotches = F.interpolate(torch.randn(_BATCH, 3, HEIGHT // 4, WIDTH // 4), (HEIGHT, WIDTH), mode="bilinear")
        pixels = pixels.lerp(F.avg_pool2d(pixels, 3, 1, 1, count_include_pad=False), rng.random())
        logits = model(pixels + 0.12 * rng.random() * blotches).logits.float()
        labels = torch.from_numpy(np.stack([drawing.labels for drawing in drawings])).long()
        return F.cross_entropy(F.interpolate(logits, (HEIGHT, WIDTH), mode="bilinear"), labels)

    fit("parser", model, loss_at, steps=steps, rate=6e-3)
    model.save_pretrained(weights / "parser")
    SegformerImageProcessor(
        size={"height": HEIGHT, "width": WIDTH}, image_mean=[0.5] * 3, image_std=[0.5] * 3
    ).save_pretrained(weights / "parser")
