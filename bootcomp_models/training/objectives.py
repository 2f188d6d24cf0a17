"""The predictions whose squared error is Eq. 1, for the decomposer, and Eq. 4, for the encoder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch
from PIL import Image
from torch import Tensor, nn

from bootcomp_models.diffusion.acceleration import Choice
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.network import Network
from bootcomp_models.diffusion.composer import Composer
from bootcomp_models.diffusion.decomposer import Decomposer
from bootcomp_models.diffusion.lora import lora_weights
from bootcomp_models.diffusion.outfit import Outfit
from bootcomp_models.files.checkpoint import DECOMPOSER, ENCODER
from bootcomp_models.pixels import to_tensor
from bootcomp_models.settings import ComposerSampling, DecomposerSampling, Sampling
from bootcomp_models.training.batches import Batch
from bootcomp_models.training.examples import Example, PictureLoader

_PASSES = 6  # the least that a sample costs: two streams, forwards and twice that backwards


class Objective(nn.Module, ABC):
    """Its only submodule is the network that learns, so DDP and checkpoints see nothing else."""

    part: ClassVar[str]  # the checkpoint's subfolder

    def __init__(self, backbone: Backbone, network: Network, sampling: Sampling) -> None:
        super().__init__()
        self.backbone, self.network, self.sampling = backbone, network, sampling
        self.has_lora = bool(lora_weights(network))
        if not self.has_lora:
            network.requires_grad_(True)
        self.networks = [network]  # all that a sample passes through

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def preview(self, examples: Sequence[Example], load: PictureLoader) -> list[Image.Image]:
        """What the model now draws for these examples."""

    @property
    def adapts_the_base(self) -> bool:
        """Whether it trains an adapter on the base's own weights, so that the adapter is all there is to save."""
        return self.has_lora

    def checkpoint_gradients(self, enabled: bool = True) -> None:
        for network in self.networks:
            network.checkpoint_gradients(enabled)

    def expect(self, samples: float, compile: Choice) -> None:
        for network in self.networks:
            network.expect(samples * _PASSES, self.sampling, compile)


class DecomposerObjective(Objective):
    """Eq. 1. Gradients flow through both streams. A dropped sample loses its text and its segment together."""

    part = DECOMPOSER
    sampling: DecomposerSampling

    def forward(self, batch: Batch) -> Tensor:
        segments = torch.stack([*batch.references]) * ~batch.dropped[:, None, None, None]
        references = self.network.reference_stream(segments, batch.text)
        return self.network(batch.noisy, batch.timesteps, batch.text, references)

    def preview(self, examples: Sequence[Example], load: PictureLoader) -> list[Image.Image]:
        categories, segments = zip(*(example.references[0] for example in examples), strict=True)
        decomposer = Decomposer(self.backbone, self.network, self.sampling)
        return decomposer.draw(to_tensor(load(segments)), categories, range(len(examples)))


class EncoderObjective(Objective):
    """Eq. 4. A dropped sample loses only its text: without garments it would give the encoder no gradient."""

    part = ENCODER

    def __init__(self, backbone: Backbone, encoder: Network, generator: Network, sampling: ComposerSampling) -> None:
        super().__init__(backbone, encoder, sampling)
        encoder.freeze_tail()
        self.networks.append(generator)
        self.composer = Composer(backbone, encoder, generator.requires_grad_(False), sampling)

    @property
    def adapts_the_base(self) -> bool:
        return self.has_lora and next(self.network.parameters()) is next(self.composer.generator.parameters())

    def forward(self, batch: Batch) -> Tensor:
        generator = self.composer.generator
        references = generator.attend_to(self.network.read(batch.references, batch.reference_text), batch.counts)
        return generator(batch.noisy, batch.timesteps, batch.text, references)

    def preview(self, examples: Sequence[Example], load: PictureLoader) -> list[Image.Image]:
        outfits = []
        for seed, example in enumerate(examples):
            categories, garments = zip(*example.references, strict=True)
            outfits.append(Outfit(list(zip(categories, load(garments), strict=True)), example.prompt, seed))
        return self.composer(outfits)
