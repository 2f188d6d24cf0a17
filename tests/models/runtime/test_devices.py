"""Every model's path on a GPU, with no GPU. Backward passes, CUDA graphs and NCCL are beyond fake tensors."""

import os
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from bootcomp_models import BootCompError, Composer, Decomposer, Outfit, Parser, cut_segments
from bootcomp_models.diffusion import acceleration, sampling
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.lora import with_lora
from bootcomp_models.embedding import VisionModel
from bootcomp_models.files.hub import Model
from bootcomp_models.metrics import realism
from bootcomp_models.metrics.dift import Dift
from bootcomp_models.metrics.mp_lpips import MpLpips
from bootcomp_models.perception.captioner import Captioner
from bootcomp_models.perception.classifier import Classifier
from bootcomp_models.perception.lpips import Lpips
from bootcomp_models.perception.pose_estimator import PoseEstimator
from bootcomp_models.runtime.loading import pick_device
from bootcomp_models.settings import ComposerSampling, DecomposerSampling
from bootcomp_models.training.objectives import DecomposerObjective, EncoderObjective
from tests.models.runtime.fake_cuda import fake_cuda
from tests.pictures import person, product, put
from tests.training_run import SIZE, first_batch

PHOTO = person("a").resize((24, 32))
GARMENTS = [("top", product("a")), ("shoes", product("b"))]
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU")


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setenv("HF_DEACTIVATE_ASYNC_LOAD", "1")
    with fake_cuda() as device:
        yield device


def composer_on(device, tiny, family="sdxl", **more):
    return Composer.from_pretrained(tiny(f"{family}-checkpoint"), tiny(family), device=device, **SIZE, **more)


@pytest.mark.parametrize("family", ["sdxl", "sd15"])
def test_decomposing(gpu, tiny, family):
    decomposer = Decomposer.from_pretrained(tiny(f"{family}-checkpoint"), tiny(family), device=gpu, **SIZE)
    assert decomposer.network.unet.conv_in.weight.is_cuda
    assert [each.size for each in decomposer(cut_segments(PHOTO, np.full((32, 24), 4, np.uint8)))] == [(24, 32)]


@pytest.mark.parametrize(("family", "sampler"), [("sdxl", "DDPM"), ("sd15", "EulerAncestral")])
def test_composing_with_everything(gpu, tiny, family, sampler):
    add_ons = tiny(f"{family}-add-ons")
    models = {"controlnet": add_ons / "controlnet", "image_encoder": add_ons / "image_encoder", "ip_adapter": add_ons}
    composer = composer_on(gpu, tiny, family, offload=False, lora=add_ons, sampler=sampler, **models)
    conditions = {"person": PHOTO, "mask": PHOTO.point(lambda _: 255), "pose_map": PHOTO, "face": PHOTO}
    people = composer([Outfit(GARMENTS, "a model " * 30), Outfit(GARMENTS[:1], negative_prompt="hat", **conditions)])
    assert [each.size for each in people] == [(24, 32)] * 2


@pytest.mark.parametrize("offload", [False, True])
def test_offloaded_models_are_on_the_gpu_only_while_they_read(gpu, tiny, offload):
    composer, seen = composer_on(gpu, tiny, offload=offload), []
    composer.encoder.unet.conv_in.register_forward_hook(lambda layer, *_: seen.append(layer.weight.is_cuda))
    composer([Outfit(GARMENTS)])
    assert seen == [True]
    assert {each.is_cuda for part in (composer.encoder, composer.backbone.text) for each in part.parameters()} == {
        not offload
    }


@pytest.mark.parametrize(("gigabytes", "stays_on_gpu"), [(16, False), (24, True)])
def test_by_default_only_a_small_gpu_offloads(gpu, tiny, monkeypatch, gigabytes, stays_on_gpu):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=gigabytes * 2**30))
    composer = composer_on(gpu, tiny)
    assert {each.is_cuda for each in composer.encoder.parameters()} == {stays_on_gpu}
    assert all(each.is_cuda for each in composer.generator.parameters())


@pytest.mark.parametrize("part", ["decomp", "comp"])
def test_a_trainings_forward_pass(gpu, tiny, tmp_path, part):
    backbone = Backbone.load(tiny("sdxl"), device=gpu, dtype="float32")
    network = backbone.network(on_host=True)
    assert network.unet.conv_in.weight.is_cpu
    if part == "decomp":
        objective = DecomposerObjective(backbone, network, DecomposerSampling(**SIZE))
    else:
        objective = EncoderObjective(backbone, network, backbone.network(), ComposerSampling(**SIZE))
    batch = first_batch(objective.to(gpu), tmp_path).to(gpu)
    with torch.no_grad():
        assert (objective(batch) - batch.target).is_cuda


def test_an_adapters_forward_pass_with_references_of_two_sizes(gpu, tiny, tmp_path):
    generator = (backbone := Backbone.load(tiny("sdxl"), device=gpu, dtype="float32")).network()
    objective = EncoderObjective(backbone, with_lora(generator, rank=4), generator, ComposerSampling(**SIZE))
    assert all(each.is_cuda for each in objective.parameters())
    batch = first_batch(objective, tmp_path)
    batch = replace(batch, references=[each[:, :: 1 + n % 2, :: 1 + n % 2] for n, each in enumerate(batch.references)])
    with torch.no_grad():
        assert (objective(batch.to(gpu)) - batch.target).is_cuda


def test_perceiving(gpu, tiny):
    assert Parser("builtin:parser", gpu)([PHOTO])[0].shape == (32, 24)
    assert len(PoseEstimator("builtin:pose_estimator", gpu)(PHOTO)) == 17
    assert Classifier(tiny("siglip"), gpu)([PHOTO], [["hat", "dress"]])[0] in ("hat", "dress")
    for name in (tiny("dinov2"), "builtin:scorer"):
        assert VisionModel(name, gpu)([PHOTO]).is_cpu


def test_captioning(gpu, tiny, monkeypatch):
    def first_pass(network, *, do_sample, max_new_tokens, **inputs):
        """The loop around it needs real values, and is transformers' own."""
        assert {each.device for each in (*inputs.values(), *network.parameters())} == {gpu}
        return torch.cat([inputs["input_ids"]] * 2, dim=1)

    captioner = Captioner(tiny("smolvlm"), "word1", gpu)
    monkeypatch.setattr(type(captioner._network), "generate", first_pass)
    assert len(captioner([PHOTO, PHOTO])) == 2


def test_dreamsim(gpu, tiny):
    pytest.importorskip("dreamsim")
    from bootcomp_models.dreamsim_scorer import DreamSim

    assert DreamSim("open_clip_vitb32", tiny("dreamsim"), gpu)([PHOTO]).is_cpu


@pytest.mark.parametrize("matcher", ["patches", "dift"])
def test_mp_lpips(gpu, tiny, matcher):
    features = (
        VisionModel(tiny("dinov2"), gpu).patches if matcher == "patches" else Dift(Model(str(tiny("sd15")), ""), gpu)
    )
    metric = MpLpips(Lpips(tiny("alexnet"), gpu), features, 64)
    assert metric(metric.product(product("a")), metric.worn(PHOTO, np.ones((32, 24), bool))) > 0


def test_fid_and_kid(gpu, tiny, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tiny("torch_home")))
    features = realism.Inception(gpu)([PHOTO] * 2).to(gpu)
    assert all(np.isfinite(metric(features, features)["value"]) for metric in (realism.fid, realism.kid))


def test_a_tensor_that_is_left_on_the_cpu_is_caught(gpu, tiny, monkeypatch):
    monkeypatch.setattr(sampling, "randn_tensor", lambda shape, *_: torch.randn(shape))
    with pytest.raises(RuntimeError, match=r"(?s)cuda.*cpu|cpu.*cuda"):
        composer_on(gpu, tiny, offload=False)([Outfit(GARMENTS)])


def test_a_failed_capture_gives_the_usual_stream_back(monkeypatch):
    """As in torch 2.11, whose `graph` leaves its own stream current if the capture fails as it ends."""
    streams = SimpleNamespace(current="usual")

    @contextmanager
    def stream(chosen):
        before, streams.current = streams.current, chosen
        try:
            yield
        finally:
            streams.current = before

    @contextmanager
    def graph(_, stream, **__):
        streams.current = stream
        yield
        raise RuntimeError("operation failed during capture")

    fakes = {"stream": stream, "graph": graph, "CUDAGraph": object, "device": nullcontext}
    for name, fake in {**fakes, "Stream": lambda _: "side", "current_stream": lambda _: streams.current}.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    predict = acceleration.with_cuda_graph(torch.add, torch.device("cuda"), 50)
    assert [float(predict(torch.tensor(1.0), torch.tensor(n))) for n in (1.0, 2.0)] == [2, 3]
    assert streams.current == "usual"


@pytest.mark.parametrize(
    ("listing", "cure"),
    [
        ("GPU 0: NVIDIA GeForce RTX 4090 (UUID: GPU-1)", "driver of at least 580"),
        ("Failed to initialize NVML: Driver/library version mismatch", "Restart the machine"),
    ],
)
def test_a_card_that_torch_cannot_use_is_an_error_unless_the_cpu_is_asked_for(tmp_path, monkeypatch, listing, cure):
    put(tmp_path / "nvidia-smi", f"#!/bin/sh\necho '{listing}'").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    with pytest.raises(BootCompError, match=cure):
        Backbone.load("builtin:backbone")
    assert pick_device("cpu").type == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert pick_device().type == "cpu"


def test_a_card_that_is_too_old_for_torchs_build_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90", "compute_120"])
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 9))
    assert pick_device().type == "cuda"
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 0))
    with pytest.raises(BootCompError, match=r"7\.0, is too old"):
        pick_device()
