"""A family with no UNet, CLIP or DDPM in it samples and trains through the seam alone."""

import shutil
import sys
from types import SimpleNamespace

import pytest
import torch
from accelerate.state import AcceleratorState
from diffusers import ConfigMixin, FlowMatchEulerDiscreteScheduler, ModelMixin
from diffusers.configuration_utils import register_to_config
from diffusers.models import AutoencoderKL
from torch import nn

from bootcomp_models import BootCompError, Composer, Decomposer, Outfit
from bootcomp_models.diffusion import backbones
from bootcomp_models.diffusion.attention import Extension, extended_attention
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.network import Network
from bootcomp_models.diffusion.backbones.text import Text, TextEncoder
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.loading import load_weights
from tests.training_run import load, objective_for, run


class OneLayer(ModelMixin, ConfigMixin):
    @register_to_config
    def __init__(self, width=8):
        super().__init__()
        self.into, self.out = nn.Linear(4, width), nn.Linear(width, 4)


class ToyNetwork(Network):
    pixels_per_latent, layer_widths = 8, (8,)

    def __init__(self, transformer):
        super().__init__()
        self.transformer = transformer

    def forward(self, latents, timesteps, text, references):
        (tokens,), (runs,) = self.features(latents, text), references
        pieces = zip(tokens.split([run.rows for run in runs]), runs, strict=True)
        attended = torch.cat([extended_attention(1, own, own, own, run) for own, run in pieces])
        return self.transformer.out(attended).mT.reshape(latents.shape)

    def features(self, latents, text):
        return [self.transformer.into(latents.flatten(2).mT) + text.context]

    def attend_to(self, features, counts):
        return [[Extension(1, *[own.flatten(0, 1)[None]] * 2) for own in features[0].split([*counts])]]

    def reference_stream(self, latents, like):
        return [[Extension(len(latents), *self.features(latents, like.zeros(len(latents))) * 2)]]

    def freeze_tail(self):
        self.transformer.out.requires_grad_(False)

    def checkpoint_gradients(self, enabled=True):
        pass

    def shard_units(self):
        return []


class ToyText(TextEncoder):
    def length(self, prompt):
        return 1

    def encode_each(self, prompts):
        return [Text(torch.full((1, 1, 8), len(prompt) / 20), torch.zeros(1, 0)) for prompt in prompts]


class FlowSampler(FlowMatchEulerDiscreteScheduler):
    init_noise_sigma = 1.0

    def scale_model_input(self, latents, timestep):
        return latents


class ToyBackbone(Backbone):
    vae_class = AutoencoderKL

    @staticmethod
    def load_text_encoder(base, folder, device, dtype):
        return ToyText(negative_is_zero=False)

    def load_network(self, model, part, device, dtype):
        return ToyNetwork(load_weights(OneLayer, model, part, device, dtype))

    def sampler(self, sampling):
        sampler = FlowSampler.from_config(self.scheduler_config)
        sampler.set_timesteps(sampling.steps)
        return sampler

    def noising(self, sampling):
        return lambda level, _, clean, noise: (clean.lerp(noise, level[:, None, None, None]), noise - clean, level)

    def adapters(self, generator, find):
        return SimpleNamespace(pose=lambda *_: {}, faces=lambda *_: [{}, {}])


@pytest.fixture
def base(tiny, tmp_path):
    torch.manual_seed(0)
    shutil.copytree(tiny("vae"), tmp_path / "base/vae")
    OneLayer().save_pretrained(tmp_path / "base/transformer")
    FlowMatchEulerDiscreteScheduler().save_pretrained(tmp_path / "base/scheduler")
    yield tmp_path / "base"
    AcceleratorState._reset_state(reset_partial_state=True)


def test_a_base_of_no_known_family_is_refused_by_name(base):
    with pytest.raises(BootCompError, match="does not support base models that use a FlowMatchEuler"):
        Backbone.load(base)


def test_another_family_trains_and_samples_both_modules(base, tmp_path, monkeypatch):
    family = SimpleNamespace(__name__="toy", DENOISER="transformer", SURROUNDINGS=("scheduler",), recognises=bool)
    monkeypatch.setitem(sys.modules, "toy.backbone", SimpleNamespace(BACKBONE=ToyBackbone))
    monkeypatch.setattr(backbones, "FAMILIES", (*backbones.FAMILIES, family))
    for part in ("decomp", "comp"):
        run(objective_for(part, base), tmp_path / part, learning_rate=0.01)
    decomposer = Decomposer.from_pretrained(tmp_path / "decomp/checkpoint", base, device="cpu")
    composer = Composer.from_pretrained(tmp_path / "comp/checkpoint", base, device="cpu")
    for trained in (decomposer.network, composer.encoder):
        assert not torch.equal(trained.model.into.weight, composer.generator.model.into.weight)
    pictures = load(["1", "2"])
    views = decomposer.draw(to_tensor(pictures), ["hat"] * 2, [0, 0])
    people = composer([Outfit([("hat", picture)]) for picture in pictures])
    for first, second in (views, people):
        assert first.size == (24, 32)
        assert first.tobytes() != second.tobytes()
