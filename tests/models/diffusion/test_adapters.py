"""ControlNet, IP-Adapter and LoRA, with our own loop and with stock pipelines, on tiny SDXL and SD 1.5."""

from dataclasses import replace

import diffusers
import numpy as np
import pytest
import torch
from transformers import CLIPVisionModelWithProjection

from bootcomp_models import BootCompError, Composer, Outfit, attach
from bootcomp_models.files.hub import BUILT_IN_FOLDER
from bootcomp_models.settings import SAMPLERS
from bootcomp_models.world.cast import resident
from bootcomp_models.world.joints import pose_map_of
from tests.pictures import person, product, put

SIZE = {"height": 64, "width": 48}
GARMENTS, OTHERS = ([("top", product(n)), ("shoes", product(n + 1))] for n in (0, 2))
CONDITIONS = {"pose": {"pose_map": pose_map_of(resident("a"))}, "face": {"face": person("a")}, "lora": {}}


def apart(first, second):
    return np.abs(np.asarray(first, dtype=int) - np.asarray(second, dtype=int)).max()


@pytest.fixture(params=["sdxl", "sd15"])
def family(request):
    return request.param


@pytest.fixture
def load(tiny, family):
    add_ons = tiny(f"{family}-add-ons")
    models = {"controlnet": add_ons / "controlnet", "image_encoder": add_ons / "image_encoder", "ip_adapter": add_ons}

    def composer(with_lora=False, **settings):
        settings = {**SIZE, "steps": 3, "zero_snr": False, **models, "lora": add_ons if with_lora else "", **settings}
        return Composer.from_pretrained(tiny(f"{family}-checkpoint"), tiny(family), device="cpu", **settings)

    return composer


@pytest.fixture
def pipeline(tiny, family):
    parts = Composer.from_pretrained(tiny(f"{family}-checkpoint"), tiny(family), device="cpu").backbone
    modules = (parts.vae, *parts.text.encoders, *parts.text.tokenizers)
    modules += (diffusers.UNet2DConditionModel.from_pretrained(tiny(family) / "unet"), parts.scheduler(zero_snr=False))
    if family == "sdxl":
        return diffusers.StableDiffusionXLPipeline(*modules, add_watermarker=False)
    return diffusers.StableDiffusionPipeline(*modules, None, None, requires_safety_checker=False)


def draw(pipeline, **more):
    settings = {
        **SIZE,
        "num_inference_steps": 3,
        "guidance_scale": 3,
        "generator": torch.Generator().manual_seed(0),
        **more,
    }
    return pipeline("A model", **settings).images[0]


@pytest.mark.parametrize("name", CONDITIONS)
def test_strength_zero_is_the_plain_image_and_the_garments_still_matter(load, name):
    (plain,) = load()([Outfit(GARMENTS)])
    outfits = [Outfit(garments, **CONDITIONS[name]) for garments in (GARMENTS, OTHERS)]
    off, weak, strong = (load(name == "lora", **{f"{name}_strength": each})(outfits) for each in (0, 0.5, 1))
    assert apart(off[0], plain) <= 1
    assert min(apart(weak[0], plain), apart(strong[0], weak[0]), apart(*strong)) > 3


def test_everything_combines_and_an_outfit_is_the_same_alone_or_in_a_mixed_batch(load):
    composer, both = load(with_lora=True, sampler="EulerAncestral"), CONDITIONS["pose"] | CONDITIONS["face"]
    worn = {
        "person": person("b").resize((70, 50)),
        "mask": product("b").resize((70, 50)).convert("L").point(lambda v: 255 * (v < 250)),
    }
    outfits = [
        Outfit(GARMENTS, "A model", 1),
        Outfit(GARMENTS + OTHERS, seed=2, negative_prompt="hat", **both, **worn),
        Outfit(OTHERS[:1], seed=3, **both, **worn),
        Outfit(OTHERS[:1], seed=4, negative_prompt="scarf"),
        Outfit(GARMENTS, seed=5, face=person("c")),
    ]
    alone = [composer([outfit])[0] for outfit in outfits]  # the first, before any IP-Adapter is loaded
    assert max(map(apart, alone, composer(outfits))) <= 1
    assert [each.size for each in alone[:2]] == [(48, 64), (70, 50)]


def test_each_scale_and_the_negative_prompt_have_an_effect(load):
    composer, outfit = load(text_scale=3, garment_scale=2), Outfit(GARMENTS)
    (plain,) = composer([outfit])
    changed = [
        composer([outfit], text_scale=6),
        composer([outfit], garment_scale=6),
        composer([replace(outfit, negative_prompt="hat")]),
    ]
    assert min(apart(plain, each) for (each,) in changed) > 3


def test_a_stock_pipeline_draws_what_the_composer_does_and_detaching_restores_it(load, pipeline, tiny, family):
    before, processors = draw(pipeline), pipeline.unet.attn_processors
    with attach(pipeline, OTHERS, tiny(f"{family}-checkpoint"), **SIZE) as attachment:
        others = draw(pipeline)
        attachment.wear(GARMENTS)
        dressed = draw(pipeline)
        assert (
            apart(
                draw(pipeline, guidance_scale=1), load(text_scale=1, garment_scale=1)([Outfit(GARMENTS, "A model")])[0]
            )
            <= 1
        )
    assert apart(dressed, load(text_scale=3, garment_scale=3)([Outfit(GARMENTS, "A model")])[0]) <= 1
    assert min(apart(dressed, before), apart(dressed, others)) > 3
    assert apart(draw(pipeline), before) == 0
    assert pipeline.unet.attn_processors == processors
    assert not pipeline.unet._forward_pre_hooks


def test_attaching_before_or_after_an_ip_adapter_and_a_lora_gives_one_image(load, pipeline, tiny, family):
    add_ons, checkpoint = tiny(f"{family}-add-ons"), tiny(f"{family}-checkpoint")
    face = {"ip_adapter_image": person("a")}
    attach(pipeline, GARMENTS, checkpoint, **SIZE)
    pipeline.register_modules(image_encoder=CLIPVisionModelWithProjection.from_pretrained(add_ons / "image_encoder"))
    pipeline.load_ip_adapter(str(add_ons), "", "ip_adapter.safetensors")
    pipeline.load_lora_weights(add_ons)
    before = draw(pipeline, **face)
    with attach(pipeline, GARMENTS, checkpoint, **SIZE):  # it takes the first one's place
        assert apart(draw(pipeline, **face), before) == 0
        half = draw(pipeline, **face, cross_attention_kwargs={"scale": 0.5})
    assert apart(draw(pipeline, **face), before) > 3
    ours = load(with_lora=True, lora_strength=0.5, face_strength=1, text_scale=3, garment_scale=3)
    assert apart(ours([Outfit(GARMENTS, "A model", face=person("a"))])[0], half) <= 1


def test_a_stock_controlnet_pipeline_draws_what_the_composer_does(load, pipeline, tiny, family):
    controlnet = diffusers.ControlNetModel.from_pretrained(tiny(f"{family}-add-ons") / "controlnet")
    kind = {"sdxl": diffusers.StableDiffusionXLControlNetPipeline, "sd15": diffusers.StableDiffusionControlNetPipeline}[
        family
    ]
    posed, pose_map = kind.from_pipe(pipeline, controlnet=controlnet), CONDITIONS["pose"]["pose_map"].resize((48, 64))
    with attach(posed, GARMENTS, tiny(f"{family}-checkpoint"), **SIZE):
        theirs = draw(posed, image=pose_map)
    assert apart(theirs, load(text_scale=3, garment_scale=3)([Outfit(GARMENTS, "A model", pose_map=pose_map)])[0]) <= 1


def test_wrong_add_ons_are_refused_by_name(load, tiny, family, tmp_path):
    other = tiny(f"{'sd15' if family == 'sdxl' else 'sdxl'}-add-ons")
    with pytest.raises(BootCompError, match="another architecture"):
        load(controlnet=other / "controlnet")([Outfit(GARMENTS, **CONDITIONS["pose"])])
    with pytest.raises(BootCompError, match="--lora"):
        load(lora=other / "ip_adapter.safetensors")
    with pytest.raises(BootCompError, match="pickle"):
        load(lora=put(tmp_path / "style.bin", "?"))


def test_every_sampler_draws_the_backdrop_that_is_asked_for(tmp_path):
    (tmp_path / "comp").symlink_to(BUILT_IN_FOLDER / "backbone/unet")
    composer = Composer.from_pretrained(
        tmp_path, "builtin:backbone", height=128, width=96, steps=8, text_scale=1, garment_scale=1
    )
    outfit = Outfit(GARMENTS[:1], "A model wearing dress, blue backdrop")
    for name in SAMPLERS.keys() - {"DPMSolverSDE"}:  # which needs torchsde
        corner = np.asarray(composer([outfit], sampler=name.upper())[0])[:12, :12]
        assert np.abs(np.median(corner, axis=(0, 1)) - (190, 216, 242)).max() < 40, name
    with pytest.raises(ValueError, match="must be one of DDIM"):
        composer([outfit], sampler="Eulre")
