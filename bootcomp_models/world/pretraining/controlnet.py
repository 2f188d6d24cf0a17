"""The demo's pose ControlNet. Like a real one, it is trained beside the plain generator and knows no garments."""

from pathlib import Path
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import ControlNetModel
from torch import Tensor
from tqdm import tqdm

from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.text import Text
from bootcomp_models.diffusion.backbones.unet.backbone import add_noise
from bootcomp_models.files.hub import Model
from bootcomp_models.pixels import to_tensor
from bootcomp_models.world.cast import random_person
from bootcomp_models.world.drawing import draw_person
from bootcomp_models.world.joints import pose_map_of
from bootcomp_models.world.pretraining.fitting import fit

STEPS = 900
_BATCH = 12
_NOISE_SHIFT = 5.0  # the pose is settled while the noise is high


def pretrain(weights: Path, steps: int = STEPS) -> None:
    torch.manual_seed(0)
    backbone: Any = Backbone.load(Model(str(weights / "backbone"), "--out"), device="cpu")
    generator, ddpm = backbone.network(), backbone.scheduler(zero_snr=False)
    controlnet = ControlNetModel.from_unet(generator.unet, conditioning_embedding_out_channels=(8, 16, 32))
    generator.control = controlnet.forward
    people = [random_person(Random(f"controlnet/{index}")) for index in range(max(_BATCH, 2 * steps))]
    with torch.no_grad():
        latents = torch.cat([backbone.encode(to_tensor([draw_person(each).image])) for each in tqdm(people, "drawing")])
        captions = backbone.text([person.caption for person in people])

    def loss_at(step: int) -> Tensor:
        rows = Random(f"controlnet/step/{step}").sample(range(len(people)), _BATCH)
        with_text, text = torch.rand(_BATCH) >= 0.3, captions[rows]
        text = Text(text.context * with_text[:, None, None], text.pooled * with_text[:, None])
        clean = latents[rows]
        noisy, target, timesteps = add_noise(ddpm, torch.rand(_BATCH), _NOISE_SHIFT, clean, torch.randn_like(clean))
        maps = to_tensor([pose_map_of(people[row]) for row in rows]) / 2 + 0.5
        return F.mse_loss(generator(noisy, timesteps, text, pose_maps=maps).float(), target)

    fit("controlnet", controlnet.requires_grad_(True), loss_at, steps=steps, rate=2e-3)
    torch.nn.Module.to(controlnet, torch.float16).save_pretrained(weights / "controlnet")
