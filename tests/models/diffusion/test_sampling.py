from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from bootcomp_models import BootCompError, Composer, Decomposer, Outfit, cut_segments
from bootcomp_models.images import fit_image, fit_labels
from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_person, draw_product

SIZE = {"height": 64, "width": 48, "steps": 3}


@pytest.fixture(scope="module", params=["sdxl", "sd15"])
def models(request, tiny):
    return tiny(f"{request.param}-checkpoint"), tiny(request.param)


def apart(first, second):
    return np.abs(np.asarray(first, dtype=int) - np.asarray(second)).max()


def outfit(name, count, seed=0):
    return Outfit([(each.category, draw_product(each).image) for each in resident(name).outfit[:count]], seed=seed)


def test_outfits_of_different_sizes_in_one_batch_give_the_same_images_as_one_at_a_time(models):
    composer = Composer.from_pretrained(*models, **SIZE)
    outfits = [outfit(str(seed), count, seed) for seed, count in enumerate([3, 1, 2, 1])]
    together = composer(outfits)
    assert all(apart(image, composer([each])[0]) <= 1 for image, each in zip(together, outfits, strict=True))
    assert apart(together[1], together[3]) > 10


def test_garments_prompt_and_seed_each_matter(models):
    composer, first = Composer.from_pretrained(*models, **SIZE), replace(outfit("a", 2), prompt="a model")
    changes = [{"garments": outfit("b", 2).garments}, {"prompt": "blue backdrop"}, {"seed": 1}]
    plain, again, *changed = (composer([replace(first, **change)])[0] for change in ({}, {}, *changes))
    assert apart(plain, again) == 0
    assert all(apart(plain, image) > 0 for image in changed)


@pytest.mark.parametrize(("scales", "branches"), [((4, 2), 3), ((2, 2), 2), ((1, 1), 1)])
def test_the_encoder_runs_once_and_cancelled_branches_never(models, scales, branches):
    composer = Composer.from_pretrained(*models, **SIZE, text_scale=scales[0], garment_scale=scales[1])
    rows = {"encoder": [], "generator": []}
    for name, seen in rows.items():
        getattr(composer, name).unet.conv_in.register_forward_hook(lambda _, __, out, seen=seen: seen.append(len(out)))
    composer([outfit("a", 3)])
    assert rows == {"encoder": [3], "generator": [branches] * SIZE["steps"]}


def test_a_product_view_does_not_depend_on_its_batch(models):
    decomposer, drawing = Decomposer.from_pretrained(*models, **SIZE), draw_person(resident("a"))
    segments = cut_segments(fit_image(drawing.image, 64, 48), fit_labels(Image.fromarray(drawing.labels), 64, 48))
    together = decomposer(segments, range(len(segments)))
    assert len(together) >= 3
    assert all(apart(together[n], decomposer([each], [n])[0]) <= 1 for n, each in enumerate(segments))


def test_a_vae_that_overflows_is_an_error_and_not_a_black_picture(tiny):
    composer = Composer.from_pretrained(tiny("sdxl-checkpoint"), tiny("sdxl"), **SIZE)
    composer.backbone.vae.decoder.conv_in.bias.fill_(torch.inf)
    with pytest.raises(BootCompError, match="non-finite"):
        composer([outfit("a", 1)])


def test_a_vae_that_asks_for_float32_keeps_it_under_float16(tiny):
    composer = Composer.from_pretrained(tiny("sdxl-checkpoint"), tiny("sdxl"), dtype=torch.float16, **SIZE)
    assert (composer.generator.unet.dtype, composer.backbone.vae.dtype) == (torch.float16, torch.float32)
    assert np.ptp(composer([outfit("a", 1)])[0]) > 0


def test_a_checkpoint_of_another_family_is_named(tiny):
    with pytest.raises(BootCompError, match=r"sd15-checkpoint.*16 channels"):
        Composer.from_pretrained(tiny("sd15-checkpoint"), tiny("sdxl"))


def test_the_end_of_a_long_prompt_matters_and_it_changes_no_other_picture_of_its_batch(models):
    composer, first = Composer.from_pretrained(*models, **SIZE), outfit("a", 1)
    prompts = ["a model", "a model " * 15 + "blue backdrop", *("a model " * 25 + end for end in ("hat", "pink scarf"))]
    outfits = [replace(first, prompt=prompt) for prompt in prompts]
    alone = [composer([each])[0] for each in outfits]
    assert apart(alone[2], alone[3]) > 0
    assert max(map(apart, alone, composer(outfits))) <= 1
    assert apart(*composer([replace(first, negative_prompt=prompt) for prompt in prompts[2:]])) > 0


def test_a_short_prompt_has_the_tokenizers_own_tokens_and_a_long_one_loses_none(models):
    text = Composer.from_pretrained(*models, **SIZE).backbone.text
    tokenizer = text.tokenizers[0]
    for words in range(100):
        (chunks, *_), own = text.tokenize(prompt := "hat " * words), tokenizer(prompt, padding="max_length").input_ids
        assert (chunks == tokenizer("hat").input_ids[1]).sum() == words
        assert chunks.tolist() == [own] or words > tokenizer.model_max_length - 2
    assert torch.equal(text(["half an emoji: \ud83d"]).context, text(["half an emoji: \ufffd"]).context)
    with pytest.raises(BootCompError, match="10,000 characters"):
        replace(outfit("a", 1), prompt="hat " * 3000)


def test_the_authors_checkpoint_stretches_close_proportions_and_pads_the_rest(models):
    composer = Composer.from_pretrained(*models, **SIZE)
    for size, fit in ((80, 120), "stretch"), ((96, 120), "stretch"), ((120, 120), "pad"), ((72, 128), "pad"):
        outfits = [Outfit([("top", draw_person(resident("a")).image.resize(size))])]
        differences = {each: apart(composer(outfits)[0], composer(outfits, each)[0]) for each in ("pad", "stretch")}
        assert [each for each in differences if not differences[each]] == [fit]
