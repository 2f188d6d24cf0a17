"""The demo's text-to-image model: an SDXL-shaped UNet and its text encoders.

A large generator already copies looks through self-attention, and BootComp's frozen generator depends on that. A tiny
one must be taught, so most people here are drawn while attending to another photo of their outfit being worn. Product
views are drawn from text alone and are never attended to.
"""

from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, DDPMScheduler, StableDiffusionXLPipeline, UNet2DConditionModel
from PIL import Image
from torch import Tensor
from tqdm import trange

from bootcomp_models.diffusion.attention import Extension
from bootcomp_models.diffusion.backbones.text import Text
from bootcomp_models.diffusion.backbones.unet.backbone import add_noise
from bootcomp_models.diffusion.backbones.unet.network import UNet
from bootcomp_models.pixels import to_tensor
from bootcomp_models.text.categories import PANTS, SKIRT
from bootcomp_models.text.prompts import garment_prompt, product_prompt
from bootcomp_models.world.cast import Person, random_outfit, random_person
from bootcomp_models.world.drawing import HEIGHT, draw_person, draw_product
from bootcomp_models.world.pretraining.fitting import fit, mixed_precision
from bootcomp_models.world.pretraining.language import CONTEXT_CHANNELS, POOLED_CHANNELS, untrained_text_encoder

STEPS = 10000
_OUTFITS_PER_STEP = 0.8  # sets the size of the pool that batches are drawn from
# The rows of a batch: people with a reference, with the zero keys of guidance, and alone; then products.
_COPYING, _ZEROED, _ALONE, _PRODUCTS = 10, 2, 1, 3
_NOISE_SHIFT = 2.0


@dataclass(frozen=True)
class _Pool:
    """Latents, by outfit. The products belong to other outfits than the people."""

    people: list[tuple[Person, Person]]
    photos: Tensor  # [outfits, 3, ...]: the two people at full length, then a close-up of a third
    categories: list[str]
    products: Tensor


def _close_up(rng: Random, person: Person) -> Image.Image:
    zoom = rng.uniform(1.2, 2.2)
    margin = HEIGHT / 2 / zoom
    height = min(HEIGHT - margin, max(margin, rng.uniform(10, HEIGHT)))
    return draw_person(random_person(rng, person.outfit), zoom=zoom, height=height).image


@torch.no_grad()
def _pool(vae: AutoencoderKL, outfits: int) -> _Pool:
    people, categories, latents = [], [], []
    for index in trange(outfits, desc="drawing", mininterval=20):
        rng = Random(f"generator/{index}")
        first = random_person(rng)
        second, product = random_person(rng, first.outfit), rng.choice(random_outfit(rng))
        photos = [draw_person(first).image, draw_person(second).image, _close_up(rng, first)]
        with mixed_precision():
            latents.append(vae.encode(to_tensor([*photos, draw_product(product).image])).latent_dist.mode().float())
        people.append((first, second))
        categories.append(product.category)
    stacked = torch.stack(latents)
    return _Pool(people, stacked[:, :3], categories, stacked[:, 3])


def _caption(rng: Random, person: Person) -> str:
    caption = person.caption if rng.random() < 0.8 else person.caption.partition(",")[0]
    if rng.random() < 0.15:
        caption = caption.replace(PANTS, "lower garment").replace(SKIRT, "lower garment")
    return caption


def _batch(rng: Random, pool: _Pool) -> tuple[Tensor, Tensor, list[str]]:
    """The clean latents, the references of the first rows, and the prompts."""
    outfits = rng.choices(range(len(pool.people)), k=_COPYING + _ZEROED + _ALONE)
    products = rng.choices(range(len(pool.people)), k=_PRODUCTS)
    wearers = [rng.randrange(2) for _ in outfits]
    views = [1 - wearer if rng.random() < 0.6 else 2 for wearer in wearers[:_COPYING]]
    prompts = [_caption(rng, pool.people[outfit][wearer]) for outfit, wearer in zip(outfits, wearers, strict=True)]
    prompts += [rng.choice((product_prompt, garment_prompt))(pool.categories[index]) for index in products]
    clean = torch.cat([pool.photos[outfits, wearers], pool.products[products]])
    return clean, pool.photos[outfits[:_COPYING], views], prompts


def _untrained_unet() -> UNet2DConditionModel:
    return UNet2DConditionModel(
        sample_size=HEIGHT // 4,
        block_out_channels=(32, 64, 96),
        layers_per_block=1,
        attention_head_dim=(1, 2, 3),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=CONTEXT_CHANNELS,
        norm_num_groups=8,
        use_linear_projection=True,
        time_embedding_dim=128,
        addition_embed_type="text_time",
        addition_time_embed_dim=4,
        projection_class_embeddings_input_dim=POOLED_CHANNELS + 6 * 4,
    )


def pretrain(weights: Path, steps: int = STEPS) -> None:
    torch.manual_seed(0)
    vae = AutoencoderKL.from_pretrained(weights / "backbone" / "vae")
    vae.register_to_config(_name_or_path="")
    pool = _pool(vae, round(steps * _OUTFITS_PER_STEP))
    network, language = UNet(_untrained_unet(), pixels_per_latent=4), untrained_text_encoder()
    scheduler = DDPMScheduler(
        beta_schedule="scaled_linear",
        beta_start=0.00085,
        beta_end=0.012,
        prediction_type="v_prediction",
        rescale_betas_zero_snr=True,
        timestep_spacing="trailing",
        clip_sample=False,
    )

    def loss_at(step: int) -> Tensor:
        if step and step % 1000 == 0:  # so that a long run can be looked at, or stopped early
            pipeline.save_pretrained(weights / "backbone")
        clean, seen, prompts = _batch(Random(f"generator/step/{step}"), pool)
        text = language([*prompts, *[garment_prompt("a model")] * _COPYING])
        dropout = torch.tensor([0.1] * _COPYING + [0.6] * _ZEROED + [0.15] * (_ALONE + _PRODUCTS))
        with_text = torch.rand(len(clean)) >= dropout
        own, seen_text = text[: len(clean)], text[len(clean) :]
        own = Text(own.context * with_text[:, None, None], own.pooled * with_text[:, None])
        levels = torch.rand(len(clean))
        noisy, target, timesteps = add_noise(scheduler, levels, _NOISE_SHIFT, clean, torch.randn_like(clean))
        features = network.features(seen, seen_text)
        references = [
            [*copying, Extension(_ZEROED, zero_keys=3 * tokens.shape[1]), Extension(_ALONE + _PRODUCTS)]
            for copying, tokens in zip(network.attend_to(features, [1] * _COPYING), features, strict=True)
        ]
        return F.mse_loss(network(noisy, timesteps, own, references).float(), target)

    pipeline = StableDiffusionXLPipeline(
        vae, *language.encoders, *language.tokenizers, network.unet, scheduler, add_watermarker=False
    )
    fit("generator", torch.nn.ModuleList([network, language]), loss_at, steps=steps, rate=2e-3)
    pipeline.save_pretrained(weights / "backbone")
