import json
import os
import shutil
import signal
from dataclasses import replace
from threading import current_thread

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bootcomp_models import BootCompError, Composer, Decomposer
from bootcomp_models.errors import Stopped
from bootcomp_models.files.history import History
from bootcomp_models.settings import Training
from bootcomp_models.text.prompts import GARMENT
from bootcomp_models.training import examples, memory
from bootcomp_models.training.batches import Steps
from bootcomp_models.training.encoding_files import encoding_file
from bootcomp_models.training.examples import Encodings
from bootcomp_models.training.loop import prepare_data
from bootcomp_models.training.memory import choose_sharding
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_models.training.stepping import Stepper
from tests import training_run
from tests.pictures import put
from tests.training_run import (
    HELD_OUT,
    SETTINGS,
    break_at_step,
    examples_for,
    first_batch,
    gradients,
    interrupt,
    load,
    objective_for,
    on_two_ranks,
    run,
)

both_parts = pytest.mark.parametrize("part", ["decomp", "comp"])
both_families = pytest.mark.parametrize("family", ["sdxl", "sd15"])


def weights_in(folder, part):
    return load_file(folder / "checkpoint" / part / "diffusion_pytorch_model.safetensors")


def assert_same_training(got, want, start):
    """Adam magnifies rounding where a gradient is nearly nil, so compare the whole change."""
    error = sum((got[name] - want[name]).square().sum() for name in want) ** 0.5
    change = sum((start[name] - want[name]).square().sum() for name in want) ** 0.5
    assert error < 2e-3 * change


@both_families
def test_training_the_encoder_leaves_the_generator_as_it_was(tiny, tmp_path, family):
    objective = objective_for("comp", tiny(family))
    start = load_file(tiny(family) / "unet" / "diffusion_pytorch_model.safetensors")
    run(objective, tmp_path)
    generator, encoder = objective.composer.generator.unet.state_dict(), weights_in(tmp_path, "comp")
    assert all(torch.equal(generator[name], start[name]) for name in start)
    for name, weight in objective.network.unet.named_parameters():
        assert torch.equal(encoder[name], start[name]) != weight.requires_grad, name


@both_parts
@both_families
def test_every_trainable_weight_gets_a_gradient_and_checkpointing_does_not_change_it(tiny, tmp_path, part, family):
    objective = objective_for(part, tiny(family))
    batch = first_batch(objective, tmp_path)
    plain = gradients(objective, batch)
    assert [name for name, gradient in plain.items() if gradient is None or not gradient.any()] == []
    objective.checkpoint_gradients()
    calls = []
    objective.network.unet.mid_block.attentions[0].transformer_blocks[0].norm1.register_forward_hook(
        lambda *_: calls.append(1)
    )
    torch.testing.assert_close(gradients(objective, batch), plain)
    assert len(calls) == (4 if part == "decomp" else 2)  # each stream really was recomputed


@both_families
def test_only_weights_that_no_gradient_could_reach_are_frozen(tiny, tmp_path, family):
    objective = objective_for("comp", tiny(family))
    frozen = {name for name, weight in objective.named_parameters() if not weight.requires_grad}
    reached = gradients(objective.requires_grad_(True), first_batch(objective, tmp_path))
    assert frozen == {name for name, gradient in reached.items() if gradient is None} != set()


@both_families
def test_a_dropped_sample_sees_exactly_what_the_guidance_branch_sees(tiny, tmp_path, family):
    with torch.no_grad():
        objective = objective_for("decomp", tiny(family))
        batch = first_batch(objective, tmp_path, condition_dropout=1.0)
        decomposer = Decomposer(objective.backbone, objective.network, replace(objective.sampling, scale=0))
        unconditional = decomposer.guided(batch.references, ["hat"] * len(batch.counts))
        torch.testing.assert_close(objective(batch), unconditional(batch.noisy, batch.timesteps))

        objective = objective_for("comp", tiny(family))
        batch = first_batch(objective, tmp_path, condition_dropout=1.0)
        composer = objective.composer
        composer.sampling = replace(composer.sampling, text_scale=0, garment_scale=1)
        features = composer.features(batch.references, ["hat"] * len(batch.references))
        garments_only = composer.guided(features, batch.counts, ["unused"] * len(batch.counts))
        torch.testing.assert_close(objective(batch), garments_only(batch.noisy, batch.timesteps))


@pytest.mark.parametrize("sharding", ["none", "devices"])
def test_two_ranks_with_accumulation_give_one_ranks_result(tiny, tmp_path, sharding):
    base, size = tiny("sdxl"), {"batch_size": 5 if sharding == "none" else 6}
    changes = json.dumps({"micro_batch_size": 2, "gradient_checkpointing": True, "sharding": sharding, **size})
    done = on_two_ranks(tmp_path, training_run.__file__, base, tmp_path / "two", changes)
    assert done.returncode == 0, done.stderr  # all of it: the cause comes before the other rank's traceback
    assert "rank 1 of 2" in done.stdout
    assert done.stdout.count("the process group is shut down") == 2
    assert "returned a view" not in done.stderr
    start = load_file(base / "unet" / "diffusion_pytorch_model.safetensors")
    for part in ("decomp", "comp"):
        run(objective_for(part, base), tmp_path / part, HELD_OUT, **size)
        got, want = (
            History.read(each / part / "checkpoint" / part).validations for each in (tmp_path / "two", tmp_path)
        )
        assert dict(got) == pytest.approx(dict(want), rel=1e-3)
        assert_same_training(weights_in(two := tmp_path / "two" / part, part), weights_in(tmp_path / part, part), start)
        assert len([*two.glob("progress/step-*4/optimizer*")]) == (1 if sharding == "none" else 2)

        # One rank takes the last step again, from what the two saved.
        shutil.rmtree(two / "checkpoint")
        run(break_at_step(objective_for(part, base), 3, interrupt), two, **size)
        assert_same_training(weights_in(two, part), weights_in(tmp_path / part, part), start)


@pytest.mark.long
def test_two_sharded_ranks_resume_what_one_rank_saved(tiny, tmp_path):
    base, start = tiny("sdxl"), load_file(tiny("sdxl") / "unet" / "diffusion_pytorch_model.safetensors")
    for part in ("decomp", "comp"):
        run(objective_for(part, base), tmp_path / "one" / part, batch_size=6)
        shutil.copytree(tmp_path / "one" / part / "progress", tmp_path / "two" / part / "progress")
    done = on_two_ranks(
        tmp_path, training_run.__file__, base, tmp_path / "two", '{"batch_size": 6, "sharding": "devices"}'
    )
    assert done.returncode == 0, done.stderr
    for part in ("decomp", "comp"):
        events = EventAccumulator(str(tmp_path / "two" / part / "tensorboard")).Reload()
        assert [event.step for event in events.Scalars("loss")] == [5]
        assert_same_training(*(weights_in(tmp_path / ranks / part, part) for ranks in ("two", "one")), start)


def test_a_rank_that_crashes_in_native_code_says_where(tmp_path):
    done = on_two_ranks(tmp_path, put(tmp_path / "crash.py", "import os\nos.environ['RANK'] == '1' and os.abort()"))
    assert done.returncode == 1
    assert 'crash.py", line 2' in done.stderr
    assert done.stderr.endswith("A rank was ended by a signal: Aborted.\n")


@both_parts
@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_resuming_gives_an_unbroken_runs_weights(tiny, tmp_path, part, optimizer):
    base = tiny("sdxl")
    run(objective_for(part, base), tmp_path / "whole", optimizer=optimizer)
    with pytest.raises(KeyboardInterrupt):
        run(break_at_step(objective_for(part, base), 4, interrupt), tmp_path / "broken", optimizer=optimizer)
    assert not (tmp_path / "broken" / "checkpoint").exists()
    # Three steps are left; a run that began again would reach a fourth.
    run(break_at_step(objective_for(part, base), 4, interrupt), tmp_path / "broken", optimizer=optimizer)
    torch.testing.assert_close(
        weights_in(tmp_path / "broken", part), weights_in(tmp_path / "whole", part), atol=0, rtol=0
    )


def test_a_nan_loss_stops_at_once_and_keeps_the_last_good_checkpoint(tiny, tmp_path):
    with pytest.raises(BootCompError, match="nan at step 4"):
        run(break_at_step(objective_for("decomp", tiny("sdxl")), 4, lambda output: output * torch.nan), tmp_path)
    (kept,) = (tmp_path / "progress").iterdir()
    assert all(weight.isfinite().all() for weight in load_file(kept / "model.safetensors").values())


@both_parts
def test_shards_on_the_host_give_the_same_weights_and_resume_an_unsharded_run(tiny, tmp_path, part):
    base = tiny("sdxl")
    run(objective_for(part, base), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        run(break_at_step(objective_for(part, base), 4, interrupt), tmp_path / "sharded")
    try:
        run(break_at_step(objective_for(part, base), 4, interrupt), tmp_path / "sharded", sharding="host")
    finally:
        torch.distributed.destroy_process_group()
    start = load_file(base / "unet" / "diffusion_pytorch_model.safetensors")
    assert_same_training(weights_in(tmp_path / "sharded", part), weights_in(tmp_path / "whole", part), start)


@pytest.mark.parametrize(
    ("card", "ranks", "sharding"),
    [(85, 1, "none"), (85, 8, "none"), (68, 1, "none"), (68, 2, "devices"), (42, 4, "devices"), (42, 1, "host")],
)
def test_sdxl_is_sharded_only_where_it_must_be(card, ranks, sharding):
    assert choose_sharding(10.2e9, 7e9, card * 1e9, ranks) == sharding


@pytest.mark.parametrize(("fits", "checkpoints", "micro"), [(99, False, 5), (30, True, 5), (8, True, 2)])
def test_running_out_of_memory_turns_on_checkpointing_and_then_halves_the_micro_batch(
    tiny, tmp_path, fits, checkpoints, micro
):
    objective, seen = objective_for("comp", tiny("sdxl")), []

    def allocate(_, arguments):
        is_checkpointing = objective.network.unet.is_gradient_checkpointing
        if len(arguments[0].references) * (1 if is_checkpointing else 3) > fits:
            raise torch.OutOfMemoryError
        seen.append((is_checkpointing, len(arguments[0].counts)))

    objective.register_forward_pre_hook(allocate)
    run(objective, tmp_path, gradient_checkpointing="auto", steps=1)
    assert max(seen) == (checkpoints, micro)
    assert weights_in(tmp_path, "comp")


def test_sigterm_saves_that_very_step_and_a_damaged_checkpoint_gives_way_to_the_one_before(tiny, tmp_path, caplog):
    base, progress = tiny("sdxl"), tmp_path / "broken/progress"
    run(objective_for("decomp", base), tmp_path / "whole")
    with pytest.raises(Stopped, match="at step 3"):
        run(
            break_at_step(objective_for("decomp", base), 3, lambda _: signal.raise_signal(signal.SIGTERM)),
            tmp_path / "broken",
        )
    older, newest = sorted(progress.iterdir())
    data = bytearray((newest / "optimizer.bin").read_bytes())
    data[len(data) // 2] ^= 1
    (newest / "optimizer.bin").write_bytes(data)
    shutil.copytree(progress, tmp_path / "hopeless/progress")
    run(objective_for("decomp", base), tmp_path / "broken")
    assert "step-000000003 is damaged (optimizer.bin)" in caplog.text
    torch.testing.assert_close(
        weights_in(tmp_path / "broken", "decomp"), weights_in(tmp_path / "whole", "decomp"), atol=0, rtol=0
    )
    (tmp_path / "hopeless/progress" / older.name / "model.safetensors").unlink()
    with pytest.raises(BootCompError, match="Every checkpoint"):
        run(objective_for("decomp", base), tmp_path / "hopeless")


def test_mixed_precision_training_logs_to_tensorboard_and_saves_a_checkpoint_that_knows_its_settings(tiny, tmp_path):
    objective, dtypes = objective_for("comp", tiny("sdxl")), set()
    objective.network.unet.conv_in.register_forward_hook(lambda _, __, output: dtypes.add(output.dtype))
    run(objective, tmp_path, mixed_precision="bf16", gradient_checkpointing=True, preview_every=3)
    assert dtypes == {torch.bfloat16}
    assert {weight.dtype for weight in weights_in(tmp_path, "comp").values()} == {torch.float32}
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("loss")] == [1, 2, 3, 4, 5]
    assert [event.step for event in events.Images("samples")] == [3, 5]
    assert Composer.from_pretrained(tmp_path / "checkpoint", tiny("sdxl")).sampling == objective.sampling


def test_pictures_are_encoded_only_once(tiny, tmp_path):
    backbone, asked = objective_for("decomp", tiny("sdxl")).backbone, []
    for keys in (["1", "2"], ["2", "3"]):
        Encodings(tmp_path).fill(backbone, keys, [], lambda some: asked.extend(some) or load(some))
    assert asked == ["1", "2", "3"]


@given(length=st.integers(2, 30), seed=st.integers(0, 99), epoch=st.integers(0, 5))
def test_each_epoch_shows_every_example_once(length, seed, epoch):
    steps = Steps(range(length), None, None, None, Training(steps=1, batch_size=1, seed=seed), 0, 1, GARMENT)
    assert sorted(steps.example(epoch * length + place) for place in range(length)) == list(range(length))


def test_the_memory_trial_leaves_room_for_adam_and_for_ddps_buckets(tiny, tmp_path, monkeypatch):
    objective, reserved = objective_for("decomp", tiny("sdxl")), []
    steps = prepare_data(
        accelerator := start_accelerator(), objective, examples_for("decomp"), load, Training(**SETTINGS), tmp_path
    )
    monkeypatch.setattr(memory, "fit_activations", lambda *arguments: reserved.append(arguments[-1]) or 1)
    for ranks in (1, 2):
        monkeypatch.setattr(type(accelerator), "num_processes", ranks)
        Stepper(accelerator, objective, steps)
    weights = sum(each.nbytes for each in objective.parameters())
    assert reserved == [2 * weights, 3 * weights]


def test_batches_are_read_ahead_in_this_process(tiny, tmp_path, monkeypatch):
    """Loader processes would need /dev/shm, of which a container has 64 MB."""
    objective, readers, read = objective_for("decomp", tiny("sdxl")), set(), Steps.__getitem__
    monkeypatch.setattr(Steps, "__getitem__", lambda *arguments: readers.add(current_thread()) or read(*arguments))
    monkeypatch.setattr(os, "cpu_count", lambda: 1024)  # as beside a GPU, a core is free
    run(objective, tmp_path)
    assert readers > {current_thread()}


def test_resuming_maps_its_checkpoint_and_leaves_other_files_alone(tiny, tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        run(break_at_step(objective_for("decomp", tiny("sdxl")), 4, interrupt), tmp_path)
    notes = [put(tmp_path / "progress" / name, "mine") for name in ("notes/todo.txt", "step-by-step/guide.txt")]
    mapped, read = [], torch.load
    monkeypatch.setattr(
        torch, "load", lambda *given, **named: mapped.append(named.get("mmap")) or read(*given, **named)
    )
    run(objective_for("decomp", tiny("sdxl")), tmp_path)
    assert mapped == [True]
    assert [each.read_text() for each in notes] == ["mine"] * 2


def test_a_long_caption_is_cached_whole_even_where_it_was_cached_cut_short(tiny, tmp_path):
    backbone, encodings, long = objective_for("decomp", tiny("sdxl")).backbone, Encodings(tmp_path), "a hat " * 20
    encodings.fill(backbone, [], ["a hat"], load)
    put(encoding_file(tmp_path, "prompt", long), encoding_file(tmp_path, "prompt", "a hat").read_bytes())
    encodings.fill(backbone, [], [long, "a bag"], load)
    for prompt in (long, "a bag"):
        torch.testing.assert_close(encodings.text(prompt).context, backbone.text([prompt]).context)


def test_a_new_prompt_is_tokenised_once_and_a_short_cached_one_is_not_opened(tiny, tmp_path, monkeypatch):
    backbone, tokenised, prompts = objective_for("decomp", tiny("sdxl")).backbone, [], ["a hat", "a bag"]
    tokenize = backbone.text.tokenize
    monkeypatch.setattr(backbone.text, "tokenize", lambda prompt: tokenised.append(prompt) or tokenize(prompt))
    Encodings(tmp_path).fill(backbone, [], prompts, load)
    assert [each for each in tokenised if each] == prompts
    for name in ("safe_open", "load_file", "save_file"):
        monkeypatch.setattr(examples, name, lambda *_: pytest.fail("a cached prompt's file was touched"))
    Encodings(tmp_path).fill(backbone, [], prompts, load)
