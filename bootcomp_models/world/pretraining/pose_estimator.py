"""The demo's pose estimator: a small ViTPose."""

from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import VitPoseBackboneConfig, VitPoseConfig, VitPoseForPoseEstimation, VitPoseImageProcessor

from bootcomp_models.world.cast import random_person
from bootcomp_models.world.drawing import HEIGHT, WIDTH, draw_person
from bootcomp_models.world.joints import keypoints_of
from bootcomp_models.world.pretraining.fitting import fit

STEPS = 1200
_BATCH = 12
_MARGIN = 1.25  # the processor shows this much more than the person's box
_CELLS = (WIDTH // 4, HEIGHT // 4)  # of a heat map


def pretrain(weights: Path, steps: int = STEPS) -> None:
    torch.manual_seed(0)
    backbone = VitPoseBackboneConfig(
        image_size=[HEIGHT, WIDTH],
        patch_size=[8, 8],
        hidden_size=48,
        num_hidden_layers=3,
        num_attention_heads=2,
        mlp_ratio=2,
        out_indices=[3],
    )
    model = VitPoseForPoseEstimation(VitPoseConfig(backbone_config=backbone, num_labels=17, scale_factor=2))
    torch.nn.init.normal_(model.backbone.embeddings.position_embeddings, std=0.5)
    processor = VitPoseImageProcessor(size={"height": HEIGHT, "width": WIDTH})
    people = [random_person(Random(f"pose/{index}")) for index in range(max(_BATCH, 2 * steps))]
    photos, boxes = [draw_person(person).image for person in people], [[[0, 0, WIDTH, HEIGHT]]] * len(people)
    pixels = processor(photos, boxes=boxes, return_tensors="pt").pixel_values
    shares = torch.tensor([*map(keypoints_of, people)]) / torch.tensor([WIDTH, HEIGHT])
    cells = ((shares - 0.5) / _MARGIN + 0.5) * (torch.tensor(_CELLS) - 1)
    grid = torch.stack(torch.meshgrid(*map(torch.arange, _CELLS), indexing="xy"), dim=-1)

    def loss_at(step: int) -> Tensor:
        rows = Random(f"pose/step/{step}").sample(range(len(people)), _BATCH)
        heat = (-(grid - cells[rows, :, None, None]).square().sum(dim=-1) / 4).exp()
        return 100 * F.mse_loss(model(pixels[rows]).heatmaps.float(), heat)

    fit("pose estimator", model, loss_at, steps=steps, rate=3e-3)
    model.save_pretrained(weights / "pose_estimator")
    processor.save_pretrained(weights / "pose_estimator")
