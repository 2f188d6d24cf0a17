import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import StableDiffusionXLPipeline, UNet2DConditionModel
from peft import PeftModel
from safetensors.torch import load_file, save_file

from bootcomp_models import BootCompError, Composer, Decomposer, Outfit, attach
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.lora import lora_weights, with_lora
from bootcomp_models.files import hub
from bootcomp_models.files.hub import Model
from bootcomp_models.pixels import to_tensor
from bootcomp_models.settings import ComposerSampling, Training
from bootcomp_models.training.objectives import EncoderObjective
from tests import training_run
from tests.training_run import (
    SIZE,
    break_at_step,
    first_batch,
    gradients,
    interrupt,
    load,
    objective_for,
    on_two_ranks,
    run,
)

both_parts = pytest.mark.parametrize("part", ["decomp", "comp"])
UNET = "unet/diffusion_pytorch_model.safetensors"
OUTFITS = [Outfit([("hat", picture) for picture in load(["1", "2"])], "a model", seed=3)]


def adapter_in(folder, part):
    return load_file(folder / "checkpoint" / part / "adapter_model.safetensors")


def apart(first, second):
    return np.abs(np.array(first, dtype=int) - np.array(second, dtype=int)).max()


def fine_tuned(base, folder):
    """A copy of the base, with each weight changed by about 2%."""
    shutil.copytree(base, folder)
    noise = torch.Generator().manual_seed(0)
    weights = load_file(base / UNET)
    save_file({k: v * (1 + 0.02 * torch.randn(v.shape, generator=noise)) for k, v in weights.items()}, folder / UNET)
    return folder


@pytest.fixture
def trained(tiny, tmp_path):
    run(objective := objective_for("comp", tiny("sdxl"), "lora"), tmp_path)
    return objective.composer, tmp_path / "checkpoint"


@both_parts
@pytest.mark.parametrize("family", ["sdxl", "sd15"])
def test_an_adapters_gradients_follow_from_the_whole_models_with_and_without_checkpointing(
    tiny, tmp_path, part, family
):
    """If a weight with UP @ DOWN merged into it has the gradient G, UP's is G @ DOWN.T, and DOWN's is UP.T @ G."""
    lora, full = objective_for(part, tiny(family), "lora"), objective_for(part, tiny(family))
    factors, whole = lora_weights(lora), full.state_dict()
    layers = [name.removesuffix(".lora_A.weight") for name in factors if ".lora_A." in name]
    pairs = {layer: [factors[f"{layer}.lora_{side}.weight"].flatten(1) for side in "BA"] for layer in layers}
    torch.manual_seed(0)
    for layer, (up, down) in pairs.items():
        whole[f"{layer}.weight"] += (up.normal_(std=0.05) @ down).view_as(whole[f"{layer}.weight"])
    batch, want = first_batch(lora, tmp_path), {}
    for name, gradient in gradients(full, batch).items():
        if name.endswith(".weight") and (layer := name.removesuffix(".weight")) in pairs:
            up, down = pairs[layer]
            want[f"{layer}.lora_B.default.weight"] = gradient.flatten(1) @ down.T
            want[f"{layer}.lora_A.default.weight"] = up.T @ gradient.flatten(1)
    for checkpoints in (False, True):
        lora.checkpoint_gradients(checkpoints)
        got = {name: gradient.flatten(1) for name, gradient in gradients(lora, batch).items()}
        torch.testing.assert_close(got, want, atol=2e-6, rtol=1e-3)


def test_a_loaded_encoder_shares_the_generators_weights_and_draws_what_it_did_in_training(tiny, trained):
    composer, checkpoint = trained
    loaded = Composer.from_pretrained(checkpoint, tiny("sdxl"), dtype=torch.float32)
    own = {each.data_ptr() for each in loaded.encoder.parameters()} - {
        e.data_ptr() for e in loaded.generator.parameters()
    }
    assert own == {each.data_ptr() for each in lora_weights(loaded.encoder).values()} != set()
    torch.testing.assert_close(
        composer.generator.unet.state_dict(), load_file(tiny("sdxl") / UNET), check_device=False, atol=0, rtol=0
    )
    untrained = Composer(loaded.backbone, loaded.generator, loaded.generator, loaded.sampling)
    assert apart(loaded(OUTFITS), composer(OUTFITS)) == 0 < apart(untrained(OUTFITS), composer(OUTFITS))


@both_parts
def test_peft_reads_the_adapter_and_merges_it_as_we_do(tiny, tmp_path, part):
    run(objective := objective_for(part, tiny("sdxl"), "lora"), tmp_path)
    unet = UNet2DConditionModel.from_pretrained(tiny("sdxl"), subfolder="unet")
    theirs = PeftModel.from_pretrained(unet, tmp_path / "checkpoint" / part).merge_and_unload().state_dict()
    ours = objective.backbone.network(Model(str(tmp_path / "checkpoint"), "checkpoint"), part).unet.state_dict()
    torch.testing.assert_close(ours, theirs, check_device=False)
    assert not torch.equal(theirs["conv_in.weight"], load_file(tiny("sdxl") / UNET)["conv_in.weight"])
    assert str(tiny("sdxl")).encode() not in b"".join(each.read_bytes() for each in tmp_path.glob("checkpoint/*/*"))


def test_a_loaded_decomposer_draws_what_it_did_in_training(tiny, tmp_path):
    run(objective := objective_for("decomp", tiny("sdxl"), "lora"), tmp_path)
    models = (
        Decomposer(objective.backbone, objective.network, objective.sampling),
        Decomposer.from_pretrained(tmp_path / "checkpoint", tiny("sdxl"), dtype=torch.float32),
    )
    assert apart(*(each.draw(to_tensor(load(["1"])), ["hat"], [0]) for each in models)) <= 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_an_adapter_knows_its_base_at_any_precision_and_refuses_a_fine_tuned_one(tiny, tmp_path, trained, dtype):
    assert lora_weights(Composer.from_pretrained(trained[1], tiny("sdxl"), dtype=dtype).encoder)
    for other in (fine_tuned(tiny("sdxl"), tmp_path / "other"), tiny("sd15")):
        with pytest.raises(BootCompError, match="was trained on other weights"):
            Composer.from_pretrained(trained[1], other, dtype=dtype)


def test_with_another_generator_an_adapter_is_put_on_the_base_that_it_names(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "BUILT_IN_FOLDER", tiny("sdxl").parent)
    run(objective := objective_for("comp", f"builtin:{tiny('sdxl').name}", "lora"), tmp_path)
    loaded = Composer.from_pretrained(
        tmp_path / "checkpoint", fine_tuned(tiny("sdxl"), tmp_path / "other"), dtype=torch.float32
    )
    want = Composer(loaded.backbone, objective.network, loaded.generator, loaded.sampling)
    assert apart(loaded(OUTFITS), want(OUTFITS)) <= 1


def test_an_encoder_that_starts_from_a_checkpoint_is_saved_whole(tiny, tmp_path):
    backbone = Backbone.load(tiny("sdxl"), dtype=torch.float32)
    encoder = with_lora(backbone.network(Model(str(tiny("sdxl-checkpoint")), "start"), "comp"), rank=4)
    run(objective := EncoderObjective(backbone, encoder, backbone.network(), ComposerSampling(**SIZE)), tmp_path)
    _, report = UNet2DConditionModel.from_pretrained(tmp_path / "checkpoint/comp", output_loading_info=True)
    assert not any(report.values())
    loaded = Composer.from_pretrained(tmp_path / "checkpoint", tiny("sdxl"), dtype=torch.float32)
    assert apart(loaded(OUTFITS), objective.composer(OUTFITS)) <= 1


def test_an_adapter_attaches_to_a_stock_pipeline(tiny, trained):
    composer, checkpoint = trained
    parts = Backbone.load(tiny("sdxl"), device="cpu")
    modules = (parts.vae, *parts.text.encoders, *parts.text.tokenizers, parts.network().unet, parts.scheduler(False))
    pipeline = StableDiffusionXLPipeline(*modules, add_watermarker=False)
    pipeline.register_to_config(_name_or_path=str(tiny("sdxl")))  # as from_pretrained does
    with attach(pipeline, OUTFITS[0].garments, checkpoint) as attached:
        latents = composer.backbone.encode(to_tensor(load(["1", "2"])))
        want = [layer.flatten(0, 1)[None].detach().cpu() for layer in composer.features(latents, ["hat"] * 2)]
        torch.testing.assert_close(attached._features, want, atol=1e-3, rtol=1e-3)


@both_parts
def test_resuming_gives_an_unbroken_runs_adapter_from_checkpoints_that_hold_only_it(tiny, tmp_path, part):
    run(objective_for(part, tiny("sdxl"), "lora"), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        run(break_at_step(objective_for(part, tiny("sdxl"), "lora"), 4, interrupt), tmp_path)
    assert all(".lora_" in name for name in load_file(tmp_path / "progress/step-000000002/model.safetensors"))
    run(break_at_step(objective_for(part, tiny("sdxl"), "lora"), 4, interrupt), tmp_path)
    torch.testing.assert_close(adapter_in(tmp_path, part), adapter_in(tmp_path / "whole", part), atol=0, rtol=0)


@pytest.mark.long
def test_two_ranks_give_one_ranks_adapter(tiny, tmp_path):
    changes = json.dumps({"method": "lora", "micro_batch_size": 2, "gradient_checkpointing": True})
    done = on_two_ranks(tmp_path, training_run.__file__, tiny("sdxl"), tmp_path / "two", changes)
    assert done.returncode == 0, done.stderr
    for part in ("decomp", "comp"):
        run(objective_for(part, tiny("sdxl"), "lora"), tmp_path / part)
        got, want = adapter_in(tmp_path / "two" / part, part), adapter_in(tmp_path / part, part)
        ups = [name for name in want if ".lora_B." in name]  # they start at zero
        error, change = (
            torch.cat([each.flatten() for each in side]).norm()
            for side in ([got[n] - want[n] for n in ups], [want[n] for n in ups])
        )
        assert error < 5e-3 * change


def test_in_mixed_precision_the_frozen_weights_have_16_bits_and_the_adapter_32(tiny, tmp_path):
    backbone = Backbone.load(tiny("sdxl"))
    generator = backbone.network(dtype=torch.bfloat16)
    objective = EncoderObjective(backbone, with_lora(generator, rank=4), generator, ComposerSampling(**SIZE))
    run(objective, tmp_path, mixed_precision="bf16", gradient_checkpointing=True)
    assert {each.dtype for each in objective.parameters() if each.requires_grad} == {torch.float32}
    assert {each.dtype for each in generator.parameters()} == {torch.bfloat16}
    assert adapter_in(tmp_path, "comp")["base_model.model.conv_in.lora_B.weight"].any()
    assert lora_weights(Composer.from_pretrained(tmp_path / "checkpoint", tiny("sdxl")).encoder)


def test_each_method_depends_only_on_its_own_settings():
    def outcome(**changes):
        return Training(steps=1, batch_size=1, **changes).outcome()

    assert outcome(lora_rank=2, lora_learning_rate=1) == outcome() != outcome(method="lora")
    assert outcome(method="lora", learning_rate=1) == outcome(method="lora") != outcome(method="lora", lora_rank=2)
    with pytest.raises(ValueError, match="set sharding to auto"):
        outcome(method="lora", sharding="host")
