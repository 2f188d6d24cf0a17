"""Both modules give the numbers that the authors' code gave with the same tiny weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from bootcomp_models import Composer, Decomposer, Outfit, cut_segments
from bootcomp_models.diffusion.sampling import sample
from bootcomp_models.images import fit_image
from bootcomp_models.pixels import to_tensor


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def recorded(vectors):
    return lambda name: load_file(vectors / "vectors" / f"{name}.safetensors")


@pytest.fixture(scope="module")
def close(cases):
    def check(got, want):
        assert got.shape == want.shape
        assert (got - want).abs().max() / want.abs().max() <= cases["tolerance"]["model_outputs"]

    return check


@pytest.fixture(scope="module")
def load(vectors, cases):
    size = {"height": cases["height"], "width": cases["width"], "steps": cases["num_inference_steps"]}
    return lambda kind, **scales: kind.from_pretrained(
        vectors / "checkpoint", vectors / "base", device="cpu", **size, **scales
    )


def picture(tensor):
    return Image.fromarray(tensor.numpy())


def levels_apart(image, recorded_image):
    return np.abs(np.asarray(image, dtype=int) - (recorded_image * 255).round().permute(1, 2, 0).numpy()).max()


def check_segments(segments, case, want, cases):
    assert [segment.category for segment in segments] == [name.lower() for name in case["categories"]]
    assert [list(segment.box) for segment in segments] == case["boxes_xyxy_inclusive"]
    got = torch.stack([segment.pixels for segment in segments])
    assert (got - want).abs().max() <= cases["tolerance"]["segments_absolute"]


def check_text(backbone, prompts, want, close):
    first, second = torch.cat([*map(backbone.text.tokenize, prompts)], dim=1)
    assert first.tolist() == want["token_ids"].tolist()
    assert second.tolist() == want["token_ids_2"].tolist()
    close(backbone.text(prompts).context, want["prompt_embeds"])
    close(backbone.text(prompts).pooled, want["pooled_embeds"])


def check_steps(guided, want, close):
    """Runs the sampler, comparing what goes into and comes out of the network at each step."""
    inputs = iter(
        zip(want["timesteps"], [want["init_latents"], *want["step_latents"]], want["eps_guided"], strict=False)
    )

    def watched(latents, timestep):
        want_timestep, want_latents, want_prediction = next(inputs)
        assert timestep == want_timestep
        close(latents, want_latents)
        close(prediction := guided(latents, timestep), want_prediction)
        return prediction

    return watched


def check_branch(guided, branch, want, close):
    for step, latents in enumerate([want["init_latents"], *want["step_latents"][:-1]]):
        close(guided(latents, want["timesteps"][step]), want["eps_branches"][step, branch])


def test_segments_are_cut_as_recorded(recorded, cases):
    want = recorded("cropping")
    assert cases["cropping"]
    for name, case in cases["cropping"].items():
        segments = cut_segments(picture(want["image"]), want[f"{name}.labels"].numpy())
        check_segments(segments, case, want[f"{name}.segments"], cases)


def test_stretching_is_exact(recorded, cases):
    garments, decomposition = recorded("garments"), recorded("decomposition")
    pairs = [(garments[f"source.{index}"], resized) for index, resized in enumerate(garments["resized"])]
    for source, resized in [*pairs, (decomposition["person_source"], decomposition["person"])]:
        assert np.array_equal(fit_image(picture(source), cases["height"], cases["width"], "stretch"), resized)


def test_a_checkpoint_without_settings_gets_the_released_schedule(load, recorded, close):
    composer, want = load(Composer), recorded("scheduler")
    scheduler = composer.backbone.scheduler(composer.sampling.zero_snr)
    close(scheduler.alphas_cumprod, want.pop("alphas_cumprod"))
    for name, timesteps in want.items():
        scheduler.set_timesteps(int(name.removeprefix("timesteps_")))
        assert scheduler.timesteps.tolist() == timesteps.tolist()


def test_decomposition(load, recorded, cases, close, monkeypatch):
    case, want = cases["decomposition"], recorded("decomposition")
    decomposer = load(Decomposer, scale=case["guidance_scale"])
    backbone = decomposer.backbone
    segments = cut_segments(picture(want["person"]), want["labels"].numpy())
    check_segments(segments, case, want["segments"], cases)
    check_text(backbone, case["prompts"], want, close)
    close(latents := backbone.encode(want["segments"]), want["ref_latents"])
    for branch, scale in enumerate([0, 1]):
        alone = Decomposer(backbone, decomposer.network, replace(decomposer.sampling, scale=scale))
        check_branch(alone.guided(latents, case["categories"]), branch, want, close)

    # This case has stored noise in place of a seed. It is used twice.
    noise = iter(2 * [want["init_latents"], *want["step_noise"]])
    for module in ("bootcomp_models.diffusion.sampling", "diffusers.schedulers.scheduling_ddpm"):
        monkeypatch.setattr(f"{module}.randn_tensor", lambda *_, **__: next(noise))
    guided = check_steps(decomposer.guided(latents, case["categories"]), want, close)
    close(final := sample(backbone, guided, decomposer.sampling, [0] * len(segments)), want["final_latents"])
    close((backbone.decode(final) / 2 + 0.5).clamp(0, 1), want["image"])
    for image, recorded_image in zip(decomposer(segments), want["image"], strict=True):
        assert levels_apart(image, recorded_image) <= 1


def test_the_encoder_gives_the_recorded_features(load, recorded, cases, close):
    composer, want = load(Composer), recorded("garments")
    case = max(cases["composition"].values(), key=lambda each: len(each["garments"]))
    rows = case["garments"]
    check_text(composer.backbone, case["garment_prompts"], {k: v[rows] for k, v in want.items() if "_" in k}, close)
    latents = composer.backbone.encode(to_tensor([picture(each) for each in want["resized"]]))
    close(latents, want["ref_latents"])
    features = composer.features(latents[rows], case["categories"])
    assert len(features) == len(cases["feature_layers"])
    for layer, tokens in enumerate(features):
        close(tokens, want[f"features.{layer:02}"][rows])


def test_composition(load, recorded, vectors, composition_case, close):
    case, garments = composition_case, recorded("garments")
    want = load_file(vectors / case["file"])
    composer = load(Composer, text_scale=case["text_scale"], garment_scale=case["garment_scale"])
    backbone = composer.backbone
    check_text(backbone, [case["prompt"]], want, close)
    features = composer.features(garments["ref_latents"][case["garments"]], case["categories"])
    inputs = (features, [len(case["garments"])], [case["prompt"]])
    for branch, (text_scale, garment_scale) in enumerate([(0, 0), (0, 1), (1, 1)]):
        sampling = replace(composer.sampling, text_scale=text_scale, garment_scale=garment_scale)
        alone = Composer(backbone, composer.encoder, composer.generator, sampling)
        check_branch(alone.guided(*inputs), branch, want, close)

    guided = check_steps(composer.guided(*inputs), want, close)
    close(final := sample(backbone, guided, composer.sampling, [case["seed"]]), want["final_latents"])
    close((backbone.decode(final) / 2 + 0.5).clamp(0, 1), want["image"])
    pictures = [picture(garments["resized"][index]) for index in case["garments"]]
    (image,) = composer([Outfit(list(zip(case["categories"], pictures, strict=True)), case["prompt"], case["seed"])])
    assert levels_apart(image, want["image"][0]) <= 1
