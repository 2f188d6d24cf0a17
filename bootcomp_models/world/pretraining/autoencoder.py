"""The demo's VAE: four latent channels at a quarter of the picture's size."""

from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL
from PIL import Image
from torch import Tensor

from bootcomp_models.perception.segments import cut_segments
from bootcomp_models.pixels import to_tensor
from bootcomp_models.world.cast import random_person
from bootcomp_models.world.drawing import HEIGHT, draw_person, draw_product
from bootcomp_models.world.pretraining.fitting import fit

STEPS = 3000
_BATCH = 6
_LATENT_NOISE = 0.04  # the decoder must forgive a generator's small errors


def _picture(rng: Random) -> Image.Image:
    person, kind = random_person(rng), rng.random()
    if kind < 0.25:
        return draw_product(rng.choice(person.outfit)).image
    drawing = draw_person(person)
    return rng.choice(cut_segments(drawing.image, drawing.labels)).image if kind < 0.35 else drawing.image


def pretrain(weights: Path, steps: int = STEPS) -> None:
    torch.manual_seed(0)
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(16, 32, 32),
        norm_num_groups=1,
        mid_block_add_attention=False,
        sample_size=HEIGHT,
        scaling_factor=1.0,
        force_upcast=False,
    ).to(memory_format=torch.channels_last)

    @torch.compile
    def reconstruction(pixels: Tensor) -> Tensor:
        latents = vae.quant_conv(vae.encoder(pixels))[:, :4].float()
        decoded = vae.decoder(vae.post_quant_conv(latents + _LATENT_NOISE * torch.randn_like(latents))).float()
        # Three channels are held near a thumbnail: a tiny UNet learns such plain latents far sooner.
        plainness = F.mse_loss(latents[:, :3], F.avg_pool2d(pixels, 4)) + 0.02 * latents[:, 3].square().mean()
        return F.smooth_l1_loss(decoded, pixels, beta=0.1) + plainness

    def loss_at(step: int) -> Tensor:
        rng = Random(f"autoencoder/{step}")
        pixels = to_tensor([_picture(rng) for _ in range(_BATCH)])
        return reconstruction(pixels.contiguous(memory_format=torch.channels_last))

    fit("autoencoder", vae, loss_at, steps=steps, rate=6e-3)
    with torch.no_grad():  # the variance was never trained: make it nil
        vae.quant_conv.weight[4:], vae.quant_conv.bias[4:] = 0, -30
    vae.to(memory_format=torch.contiguous_format).save_pretrained(weights / "backbone" / "vae")
