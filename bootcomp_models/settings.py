"""How the two modules are sampled and trained. Does not import torch."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from bootcomp_models.text.prompts import GARMENT, OUTFIT, PRODUCT

_SCHEDULERS = (
    "DDIM DDPM DEISMultistep DPMSolverMultistep DPMSolverSDE DPMSolverSinglestep EulerAncestralDiscrete EulerDiscrete "
    "HeunDiscrete KDPM2AncestralDiscrete KDPM2Discrete LCM LMSDiscrete PNDM SASolver TCD UniPCMultistep"
)
SAMPLERS = {name.removesuffix("Discrete"): name for name in _SCHEDULERS.split()}
"""Those of diffusers' schedulers that suit Stable Diffusion, by their short names."""

_LEARNT_PROMPTS = ("product_prompt", "garment_prompt")


class Checked:
    # Read by pydantic when these sit inside a project's settings.
    __pydantic_config__ = {"extra": "forbid", "use_attribute_docstrings": True}  # noqa: RUF012

    def _require(self, rule: str, lowest: float, highest: float, *names: str) -> None:
        for name in names:
            if not lowest <= (value := getattr(self, name)) <= highest:
                raise ValueError(f"{name} must be {rule}, not {value}")


@dataclass(frozen=True, kw_only=True)
class Sampling(Checked):
    height: int
    """The working height in pixels, a multiple of 8."""
    width: int
    """The working width in pixels, a multiple of 8."""
    steps: int
    """Denoising steps."""
    sampler: str = "DDPM"
    """Or another of diffusers' samplers, such as DDIM, Euler or DPMSolverMultistep."""
    zero_snr: bool = False
    """Rescale the base model's schedule to zero terminal SNR, as the authors did. A given checkpoint overrules this."""

    def __post_init__(self) -> None:
        self._require("from 8 to 4096", 8, 4096, "height", "width")
        self._require("from 1 to 999", 1, 999, "steps")
        if self.height % 8 or self.width % 8:
            raise ValueError(f"height and width must be multiples of 8, not {self.height} and {self.width}")
        typed = self.sampler.lower().removesuffix("scheduler").removesuffix("discrete")
        if not (sampler := next((name for name in SAMPLERS if name.lower() == typed), None)):
            raise ValueError(f"sampler must be one of {', '.join(SAMPLERS)}, not '{self.sampler}'")
        object.__setattr__(self, "sampler", sampler)  # one spelling, and so one recipe

    def wording(self) -> dict[str, str]:
        """The sampler and the prompts, where they are not the paper's."""
        texts = {each.name: each.default for each in fields(self) if isinstance(each.default, str)}
        return {name: getattr(self, name) for name, paper in texts.items() if getattr(self, name) != paper}

    def learnt(self) -> dict[str, Any]:
        """What training builds into the weights, besides their size."""
        prompts = {name: text for name, text in self.wording().items() if name in _LEARNT_PROMPTS}
        return {"zero_snr": self.zero_snr, **prompts}

    def trained_as(self, own: Self) -> Self:
        """With the schedule and the prompt of a checkpoint, which would draw wrongly with others and not say so."""
        learnt = {name: getattr(own, name) for name in ("zero_snr", *_LEARNT_PROMPTS) if hasattr(own, name)}
        return replace(self, **learnt)

    def outcome(self) -> dict[str, object]:
        """The settings that affect a picture."""
        return {name: value for name, value in vars(self).items() if not isinstance(value, str)} | self.wording()


@dataclass(frozen=True, kw_only=True)
class DecomposerSampling(Sampling):
    scale: float = 2.0
    """The guidance scale; 1 turns guidance off and halves the work."""
    product_prompt: str = PRODUCT
    """What the decomposer is asked to draw, in training too. A given checkpoint overrules this."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("from 0 to 100", 0, 100, "scale")


@dataclass(frozen=True, kw_only=True)
class ComposerSampling(Sampling):
    text_scale: float = 2.0
    """How strongly to follow the prompt. Equal scales save a third of the work."""
    garment_scale: float = 2.0
    """How strongly to follow the garments."""
    garment_prompt: str = GARMENT
    """What the encoder is told about each reference, in training too. A given checkpoint overrules this."""
    outfit_prompt: str = OUTFIT
    """For an outfit with no prompt of its own, and for the eval set."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("from 0 to 100", 0, 100, "text_scale", "garment_scale")


RELEASED_DECOMPOSER = DecomposerSampling(height=512, width=384, steps=20, scale=2.0, zero_snr=True)
RELEASED_COMPOSER = ComposerSampling(height=768, width=576, steps=30, text_scale=4.0, garment_scale=2.0, zero_snr=True)


@dataclass(frozen=True, kw_only=True)
class Training(Checked):
    steps: int
    """Optimiser steps."""
    batch_size: int
    """Samples in one step, over all devices."""
    learning_rate: float = 1e-5
    optimizer: Literal["adam", "muon"] = "adam"
    """adam, as in the paper, or muon, which suits tiny models."""
    warmup_steps: int = 0
    decay_share: float = 0.0
    """The last share of the steps, over which the learning rate falls to zero."""
    condition_dropout: float = 0.1
    """The share of samples that see what the unconditional guidance branch sees."""
    noise_shift: float = 1.0
    """1 draws timesteps uniformly; more favours high noise."""
    max_gradient_norm: float = 1.0
    mixed_precision: Literal["auto", "no", "bf16", "fp16"] = "auto"
    """auto is bf16 where the device computes it natively, else fp16 on a GPU and none on a CPU."""
    seed: int = 0
    micro_batch_size: int = 2
    """Samples on one device at a time; gradients accumulate up to batch_size."""
    gradient_checkpointing: bool | Literal["auto"] = "auto"
    """auto recomputes activations only if a trial runs out of memory. If that is not enough, the micro-batch halves."""
    sharding: Literal["auto", "none", "devices", "host"] = "auto"
    """Where FSDP keeps weights, gradients and Adam's state. auto is the first of the others that fits."""
    checkpoint_every: int = 1000
    """Steps between the checkpoints that an interrupted training resumes from."""
    preview_every: int = 1000
    """Steps between sample pictures in TensorBoard."""

    def __post_init__(self) -> None:
        counts = ("steps", "batch_size", "micro_batch_size", "checkpoint_every", "preview_every")
        self._require("at least 1", 1, math.inf, *counts)
        self._require("at least 0", 0, math.inf, "warmup_steps")
        self._require("above 0", 1e-12, 1e12, "learning_rate", "noise_shift", "max_gradient_norm")
        self._require("from 0 to 1", 0, 1, "decay_share", "condition_dropout")

    def outcome(self) -> dict[str, object]:
        """The settings that affect the trained weights by more than rounding."""
        logistics = ("micro_batch_size", "gradient_checkpointing", "sharding", "checkpoint_every", "preview_every")
        return {name: value for name, value in vars(self).items() if name not in logistics}

    def learning_rate_at(self, step: int) -> float:
        """For the step that follows `step` finished ones."""
        rising = (step + 1) / (self.warmup_steps + 1)
        falling = (self.steps - step) / max(1.0, self.decay_share * self.steps)
        return self.learning_rate * min(1.0, rising, falling)
