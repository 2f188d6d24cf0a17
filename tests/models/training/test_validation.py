"""Held-out loss, automatic steps, going on from a shorter training, and smaller references."""

import shutil
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from bootcomp_models import Composer, Outfit, settings
from bootcomp_models.files.history import History
from bootcomp_models.settings import Training
from bootcomp_models.training import loop, stepping
from bootcomp_models.training.stepping import Stepper
from tests.training_run import HELD_OUT, break_at_step, interrupt, load, objective_for, run

methods = pytest.mark.parametrize("method", ["full", "lora"])


def weights_in(folder):
    (path,) = folder.glob("checkpoint/*/*.safetensors")
    return load_file(path)


def history_in(folder):
    return History.read(*folder.glob("checkpoint/*"))


def assert_equal(first, second):
    torch.testing.assert_close(weights_in(first), weights_in(second), atol=0, rtol=0)


@pytest.fixture
def often(monkeypatch):
    """Validates at every step, of at most 12."""
    monkeypatch.setattr(loop, "_LEAST_INTERVAL", 1)
    monkeypatch.setattr(stepping, "_LEAST_VALIDATION_SAMPLES", 1)
    monkeypatch.setitem(settings._PAPER_STEPS, "decomp", 12)


def test_validation_has_fixed_noise_and_changes_nothing_in_training(tiny, tmp_path, often):
    run(objective_for("decomp", tiny("sdxl")), tmp_path / "validated", held_out=HELD_OUT)
    shutil.copytree(tmp_path / "validated/encodings", tmp_path / "plain/encodings")  # other batches round otherwise
    run(objective_for("decomp", tiny("sdxl")), tmp_path / "plain")
    assert_equal(tmp_path / "plain", tmp_path / "validated")
    learning = dict(history_in(tmp_path / "validated").validations)
    assert len({*learning.values()}) == 6

    run(objective_for("decomp", tiny("sdxl")), tmp_path / "still", held_out=HELD_OUT, learning_rate=1e-12, seed=7)
    assert dict(history_in(tmp_path / "still").validations) == pytest.approx(dict.fromkeys(range(6), learning[0]))


@methods
def test_auto_stops_when_validation_stalls_and_saves_its_best_step_even_after_a_kill(
    tiny, tmp_path, often, monkeypatch, method
):
    def trained(name, losses, kill_at=None, **changes):
        scripted = iter(losses)
        monkeypatch.setattr(Stepper, "validation_loss", lambda *_: next(scripted))
        objective = break_at_step(objective_for("decomp", tiny("sdxl"), method), kill_at, interrupt)
        return run(objective, tmp_path / name, held_out=HELD_OUT, decay_share=0, **changes)

    losses = [9, 5, 6, 3, 4, 3, 5, 4, 1, 1, 1, 1, 1]
    assert trained("auto", losses, steps="auto") == 7
    assert trained("three", losses, steps=3) == 3
    assert history_in(tmp_path / "auto").published_step == 3
    assert_equal(tmp_path / "auto", tmp_path / "three")

    with pytest.raises(KeyboardInterrupt):
        trained("killed", losses, kill_at=7, steps="auto", checkpoint_every=1)
    assert trained("killed", losses[7:], steps="auto") == 1
    assert_equal(tmp_path / "killed", tmp_path / "three")

    assert trained("stated", losses[:8] + [9] * 4, steps=10) == history_in(tmp_path / "stated").published_step == 10


def test_a_sharded_training_validates_and_goes_back_to_its_best_step(tiny, tmp_path, often, monkeypatch):
    measure, penalties = Stepper.validation_loss, iter([0, 9, 0, 9, 9, 9, 9])
    run(objective_for("decomp", tiny("sdxl")), tmp_path / "two", HELD_OUT, steps=2, decay_share=0)
    monkeypatch.setattr(Stepper, "validation_loss", lambda *given: measure(*given) + next(penalties))
    try:
        run(
            objective_for("decomp", tiny("sdxl")),
            tmp_path / "auto",
            HELD_OUT,
            steps="auto",
            decay_share=0,
            sharding="host",
        )
    finally:
        torch.distributed.destroy_process_group()
    got, want = (history_in(tmp_path / name) for name in ("auto", "two"))
    assert (len(got.losses), got.published_step) == (6, 2)
    assert got.validations[2] == pytest.approx(want.validations[2], rel=1e-4)
    first, second = (
        torch.cat([each.flatten() for each in weights_in(tmp_path / name).values()]) for name in ("auto", "two")
    )
    assert (first - second).abs().mean() < 1e-5  # a step moves each by about 1e-3


@methods
@pytest.mark.parametrize(("decay_share", "more"), [(0, 4), (0.5, 6)])
def test_more_steps_go_on_from_a_shorter_training_to_the_weights_of_a_fresh_one(
    tiny, tmp_path, method, decay_share, more
):
    def trained(name, **changes):
        return run(objective_for("comp", tiny("sdxl"), method), tmp_path / name, decay_share=decay_share, **changes)

    assert (trained("six", steps=6), trained("ten", steps=10)) == (6, 10)
    shutil.rmtree(tmp_path / "six/checkpoint")
    assert trained("on", steps=10, earlier=tmp_path / "six") == more
    assert_equal(tmp_path / "on", tmp_path / "ten")
    assert history_in(tmp_path / "on") == history_in(tmp_path / "ten")


@given(steps=st.integers(1, 200), more=st.integers(1, 200), decay=st.floats(0, 1), warmup=st.integers(0, 20))
def test_the_shared_steps_have_the_same_learning_rates_in_any_longer_training(steps, more, decay, warmup):
    short = Training(steps=steps, batch_size=1, decay_share=decay, warmup_steps=warmup)
    long = replace(short, steps=steps + more)
    assert 1 <= short.shared_steps <= min(steps, long.shared_steps)
    assert all(short.learning_rate_at(step) == long.learning_rate_at(step) for step in range(short.shared_steps))


def test_automatic_steps_follow_the_examples_up_to_the_papers():
    auto = Training(steps="auto", batch_size=16)
    assert [auto.planned("comp", count).steps for count in (19, 3200, 10**6)] == [400, 10_000, 115_000]
    assert auto.planned("decomp", 10**6).steps == 140_000
    assert replace(auto, steps=7).planned("comp", 3200).steps == 7


def test_references_of_several_sizes_are_read_as_each_would_be_alone(tiny):
    objective = objective_for("comp", tiny("sdxl"))
    composer, text = objective.composer, objective.backbone.text
    sampling = replace(composer.sampling, height=64, width=48, reference_tokens={"hat": 0.25})
    outfits = [Outfit([*zip(kinds, load("123"), strict=False)]) for kinds in (("hat", "top"), ("top", "hat", "hat"))]
    pictures, kinds = (
        [each for one in outfits for each in one.pictures(sampling, "pad")],
        ["hat", "top", "top", "hat", "hat"],
    )
    assert [each.size for each in pictures[:2]] == [(24, 32), (48, 64)]
    with torch.no_grad():
        together = composer.generator.attend_to(
            composer.features(objective.backbone.encode_pictures(pictures), kinds), [2, 3]
        )
        alone = [
            composer.encoder.features(objective.backbone.encode_pictures([picture]), text([f"A photo of {kind}"]))
            for picture, kind in zip(pictures, kinds, strict=True)
        ]
        for place, (runs, layer) in enumerate(zip(together, composer.generator._self_attention, strict=True)):
            want = [layer.to_k(torch.cat([each[place] for each in own], dim=1)) for own in (alone[:2], alone[2:])]
            torch.testing.assert_close([run.keys for run in runs], want, atol=1e-4, rtol=1e-4)


def test_a_checkpoint_keeps_its_budgets_and_generates_from_the_latents_that_it_trained_on(tiny, tmp_path):
    objective, seen = objective_for("comp", tiny("sdxl")), []
    objective.sampling = objective.composer.sampling = replace(objective.sampling, reference_tokens={"hat": 0.25})
    objective.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments[0].references))
    run(objective, tmp_path, steps=2)
    composer = Composer.from_pretrained(tmp_path / "checkpoint", tiny("sdxl"), dtype=torch.float32)
    (latents,) = composer.backbone.encode_pictures(Outfit([("hat", *load(["100"]))]).pictures(composer.sampling, "pad"))
    assert {each.shape for each in seen} == {latents.shape} == {composer.backbone.latent_shape(16, 16)}
    assert any(torch.allclose(each, latents, atol=1e-4) for each in seen)
