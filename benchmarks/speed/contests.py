"""Each piece of work, as the baseline does it and as the product does by default."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from accelerate.state import AcceleratorState
from PIL import Image

from benchmarks.speed.baseline import Baseline, PlainTraining
from benchmarks.speed.models import Models
from bootcomp_models import Composer, Decomposer, Outfit
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.unet.network import UNet
from bootcomp_models.diffusion.lora import with_lora
from bootcomp_models.keys import seed_of
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.batching import full_batch
from bootcomp_models.settings import ComposerSampling, DecomposerSampling, Sampling, Training
from bootcomp_models.text.prompts import garment_prompt
from bootcomp_models.training.batches import Steps
from bootcomp_models.training.examples import Example
from bootcomp_models.training.loop import prepare_data
from bootcomp_models.training.objectives import DecomposerObjective, EncoderObjective
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_models.training.stepping import Stepper

CATEGORIES = ("upper garment", "pants", "shoes")
WORN = (*CATEGORIES, "bag", "hat")
LONG_JOB = 100_000


@dataclass(frozen=True)
class Result:
    baseline: float  # seconds for each garment, picture or sample
    product: float
    difference: float  # the mean, in 8-bit levels; or, for a training, the share by which loss or gradient norm differ
    peak: float | None  # the product's GPU memory, in GB


def picture(key: object, size: Sampling) -> Image.Image:
    noise = np.random.default_rng(seed_of(key)).integers(0, 256, (8, 6, 3), np.uint8)
    return Image.fromarray(noise).resize((size.width, size.height), Image.Resampling.BICUBIC)


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _clear() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def _peak() -> float | None:
    return torch.cuda.max_memory_allocated() / 1e9 if torch.cuda.is_initialized() else None


class Sampled:
    """With `timed_steps`, only that many are run, and the last one's time stands for each of the rest."""

    def __init__(self, models: Models, timed_steps: int | None) -> None:
        self._models, self._timed_steps = models, timed_steps
        self._unet, self._plain = models.unet(), models.backbone()
        self._backbone = replace(self._plain, vae=Backbone.in_fastest_layout(models.vae()))

    def _twin(self) -> Any:
        return self._models.twin(self._unet)

    def _time(self, draw: Callable[[], Sequence[Image.Image]], unet: Any, steps: int) -> tuple[float, np.ndarray]:
        if not self._timed_steps:
            draw()  # loads kernels, and compiles
            started, pictures = _now(), draw()
            return (_now() - started) / len(pictures), np.array(pictures, dtype=float)
        ends: list[float] = []
        with unet.conv_out.register_forward_hook(lambda *_: ends.append(_now())):
            started, pictures = _now(), draw()
        seconds = _now() - started + (steps - self._timed_steps) * (ends[-1] - ends[-2])
        return seconds / len(pictures), np.array(pictures, dtype=float)

    def _compare(self, theirs: tuple[float, np.ndarray], *ours: Any) -> Result:
        _clear()
        seconds, pictures = self._time(*ours)
        shared = min(len(pictures), len(theirs[1]))
        return Result(theirs[0], seconds, float(np.abs(pictures[:shared] - theirs[1][:shared]).mean()), _peak())

    def decomposing(self, full: DecomposerSampling, rows: int | None = None) -> Result:
        sampling, rows = (
            replace(full, steps=self._timed_steps or full.steps),
            rows or full_batch(self._models.device, full.height, full.width),
        )
        segments, categories = to_tensor([picture(n, full) for n in range(max(3, rows))]), (CATEGORIES * rows)[:rows]
        baseline, ours = (
            Baseline(self._plain, self._twin()),
            Decomposer(self._backbone, UNet(self._twin(), 8), sampling),
        )
        ours.expect(LONG_JOB)
        theirs = self._time(lambda: baseline.decompose(segments[:3], CATEGORIES, sampling), baseline.unet, full.steps)
        return self._compare(
            theirs, lambda: ours.draw(segments[:rows], categories, range(rows)), ours.network.unet, full.steps
        )

    def composing(self, full: ComposerSampling, rows: int | None = None) -> tuple[Result, Result]:
        """One picture, and a batch from a long job. The baseline draws one at a time in both."""
        sampling, rows = (
            replace(full, steps=self._timed_steps or full.steps),
            rows or full_batch(self._models.device, full.height, full.width),
        )
        outfits = [Outfit([(name, picture((n, name), full)) for name in CATEGORIES], "A model", n) for n in range(rows)]
        baseline = Baseline(self._plain, self._twin(), self._twin())
        theirs = self._time(
            lambda: baseline.compose(outfits[0].garments, "A model", sampling), baseline.generator, full.steps
        )
        baseline = None
        ours, results = Composer(self._backbone, UNet(self._twin(), 8), UNet(self._twin(), 8), sampling), []
        for job, batch in (1, outfits[:1]), (LONG_JOB, outfits):
            ours.expect(job)
            results.append(self._compare(theirs, lambda batch=batch: ours(batch), ours.generator.unet, full.steps))
        return results[0], results[1]


def training(models: Models, *variants: tuple[Sampling, Training]) -> Iterator[Result]:
    """The decomposer's, or with a composer's sampling the encoder's, on outfits of 1 to 5 garments.

    Each of the variants is compared with one run of the baseline, which has the first one's batches.
    The first step compares the results, and the second is the first to run beside Adam's state. The others are timed.
    The product's latents are in its cache, as they are for all but the first of the paper's 65 to 100 epochs.
    """
    size, settings = variants[0]
    is_encoder, backbone, batch = isinstance(size, ComposerSampling), models.backbone(), settings.batch_size
    counts = [1 + n % 5 if is_encoder else 1 for n in range(batch)]
    examples = [
        Example(str(n), f"A model {n}", tuple((kind, f"{n}/{kind}") for kind in WORN[:count]))
        for n, count in enumerate(counts)
    ]
    pictures = {
        key: picture(key, size) for each in examples for key in (each.target, *(key for _, key in each.references))
    }

    def load(keys: Sequence[str]) -> list[Image.Image]:
        return [pictures[key] for key in keys]

    def timed(step: Callable[[int], dict[str, float]]) -> tuple[dict[str, float], float]:
        first, _, started = step(0), step(1), _now()
        for number in range(2, settings.steps):
            step(number)
        return first, (_now() - started) / (settings.steps - 2) / batch

    half = None if models.dtype == torch.float32 else torch.bfloat16

    def ours(size: Sampling, variant: Training) -> tuple[dict[str, float], float, float | None, Steps]:
        _clear()
        AcceleratorState._reset_state(reset_partial_state=True)
        accelerator, is_lora = start_accelerator("bf16" if half else "no"), variant.method == "lora"
        size = replace(size, garment_prompt=garment_prompt("shoes")) if is_encoder else size  # as in the baseline
        frozen = UNet(models.unet(half or torch.float32), 8) if is_encoder or is_lora else None
        learner = with_lora(frozen, variant.lora_rank) if is_lora else UNet(models.unet(torch.float32), 8)
        objective = (
            EncoderObjective(backbone, learner, frozen, size)
            if is_encoder
            else DecomposerObjective(backbone, learner, size)
        )
        with TemporaryDirectory() as cache:
            steps = prepare_data(accelerator, objective, examples, load, variant, Path(cache))
            stepper = Stepper(accelerator, objective, steps)
            objective.expect(LONG_JOB * batch, "auto")
            if torch.cuda.is_initialized():
                torch.cuda.reset_peak_memory_stats()  # the memory trial fills the card on purpose
            first, seconds = timed(lambda number: stepper(number + 1, stepper.steps[number]))
        accelerator.free_memory()
        return first, seconds, _peak(), steps

    def micro_batch(samples: range) -> tuple[Any, ...]:
        """With the product's own noise, in the order in which the samples come."""
        chosen = [steps.example(n) for n in samples]
        generators = [torch.Generator().manual_seed(seed_of("noise", settings.seed, n)) for n in samples]
        noise = torch.stack([torch.randn(4, size.height // 8, size.width // 8, generator=each) for each in generators])
        levels = torch.stack([torch.rand(2, generator=each)[0] for each in generators])
        references = [to_tensor(load([key for _, key in each.references])) for each in chosen]
        return (
            to_tensor(load([each.target for each in chosen])),
            references,
            [each.prompt for each in chosen],
            noise,
            levels,
        )

    def plain_step(number: int) -> dict[str, float]:
        samples, micro = range(number * batch, (number + 1) * batch), settings.micro_batch_size
        return plain.step([micro_batch(samples[start : start + micro]) for start in range(0, batch, micro)])

    theirs = None
    for sampling, variant in variants:
        first, product, peak, steps = ours(sampling, variant)
        if theirs is None:
            _clear()
            generator = models.unet(half or torch.float32) if is_encoder else None
            plain = PlainTraining(Baseline(backbone, models.unet(torch.float32), generator), half)
            theirs, baseline = timed(plain_step)
            plain = generator = None
        compared = ["loss"] if variant.method == "lora" else theirs  # an adapter has other gradients
        yield Result(baseline, product, max(abs(first[name] / theirs[name] - 1) for name in compared), peak)


def matrix_ceiling(device: torch.device, dtype: torch.dtype) -> float:
    """TFLOP/s on a large product."""
    side = 8192 if device.type == "cuda" else 3072
    matrix, times = torch.randn(side, side, device=device, dtype=dtype), []
    for _ in range(8):
        started = _now()
        matrix @ matrix
        times.append(_now() - started)
    return 2 * side**3 / min(times) / 1e12
