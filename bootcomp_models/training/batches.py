"""Training batches. Sample n, with its noise, is a function of the seed and n alone.

So the ranks, the micro-batch size and any interruption change nothing but rounding.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import batched

import torch
from torch import Tensor

from bootcomp_models.diffusion.backbones.backbone import Noising
from bootcomp_models.diffusion.backbones.text import Text
from bootcomp_models.diffusion.rows import Rows, as_rows
from bootcomp_models.keys import seed_of
from bootcomp_models.settings import Size, Training
from bootcomp_models.text.prompts import garment_prompt
from bootcomp_models.training.examples import Encodings, Example


@dataclass(frozen=True)
class Batch:
    noisy: Tensor
    target: Tensor
    timesteps: Tensor
    text: Text  # already the negative text where the conditions are dropped
    dropped: Tensor
    references: Rows  # latents; row i owns the next counts[i]
    reference_text: Text
    counts: list[int]

    def to(self, device: torch.device) -> "Batch":
        moved = {name: value.to(device) for name, value in vars(self).items() if not isinstance(value, list)}
        if isinstance(self.references, list):
            moved["references"] = [each.to(device) for each in self.references]
        return replace(self, **moved)


@lru_cache(maxsize=4)
def epoch_order(seed: int, epoch: int, length: int) -> list[int]:
    return torch.randperm(length, generator=torch.Generator().manual_seed(seed_of("order", seed, epoch))).tolist()


@dataclass(frozen=True)
class Steps:
    """Item s is this rank's micro-batches for step s."""

    examples: Sequence[Example]
    encodings: Encodings
    add_noise: Noising
    negative: Text
    training: Training
    rank: int
    ranks: int
    reference_prompt: str  # the template of what the encoder is told
    reference_sizes: Mapping[str, Size] = field(default_factory=dict)  # of the categories that have smaller ones

    def example(self, sample: int) -> Example:
        epoch, place = divmod(sample, len(self.examples))
        return self.examples[epoch_order(self.training.seed, epoch, len(self.examples))[place]]

    @cached_property
    def _latent_pixels(self) -> dict[str, int]:
        """Of one reference of each category."""
        one_each = {kind: picture for each in self.examples for kind, picture in each.references}
        return {kind: self._latents(kind, picture).numel() for kind, picture in one_each.items()}

    def _latents(self, category: str, picture: str) -> Tensor:
        return self.encodings.latents(picture, self.reference_sizes.get(category))

    def largest(self, size: int) -> Batch:
        """The micro-batch that needs the most memory."""
        fullest = max(self.examples, key=lambda each: sum(self._latent_pixels[kind] for kind, _ in each.references))
        longest = max((each.prompt for each in self.examples), key=len)
        return replace(self, examples=[replace(fullest, prompt=longest)])._batch(range(size))

    def __getitem__(self, step: int) -> list[Batch]:
        whole, micro = self.training.batch_size, self.training.micro_batch_size
        # Sorting gives the ranks equal work, and puts outfits of one size together, where they share attention calls.
        samples = sorted(range(step * whole, (step + 1) * whole), key=lambda n: len(self.example(n).references))
        return [self._batch(each) for each in batched(samples[self.rank :: self.ranks], micro)]

    def _batch(self, samples: Sequence[int]) -> Batch:
        examples = [self.example(sample) for sample in samples]
        generators = [torch.Generator().manual_seed(seed_of("noise", self.training.seed, n)) for n in samples]
        clean = torch.stack([self.encodings.latents(example.target) for example in examples])
        noise = torch.stack([torch.randn(clean.shape[1:], generator=generator) for generator in generators])
        level, chance = torch.stack([torch.rand(2, generator=generator) for generator in generators]).unbind(dim=1)
        noisy, target, timesteps = self.add_noise(level, self.training.noise_shift, clean, noise)
        dropped = chance < self.training.condition_dropout
        texts = [
            self.negative if drop else self.encodings.text(example.prompt)
            for example, drop in zip(examples, dropped.tolist(), strict=True)
        ]
        references = [reference for example in examples for reference in example.references]
        return Batch(
            noisy=noisy,
            target=target,
            timesteps=timesteps,
            text=Text.concatenate(texts),
            dropped=dropped,
            references=as_rows([self._latents(*reference) for reference in references]),
            reference_text=Text.concatenate(
                [self.encodings.text(garment_prompt(kind, self.reference_prompt)) for kind, _ in references]
            ),
            counts=[len(example.references) for example in examples],
        )
