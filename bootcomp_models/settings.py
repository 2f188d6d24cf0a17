"""How the two modules are sampled and trained. Does not import torch."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, Self

from bootcomp_models.text.prompts import GARMENT, OUTFIT, PRODUCT

_SCHEDULERS = (
    "DDIM DDPM DEISMultistep DPMSolverMultistep DPMSolverSDE DPMSolverSinglestep EulerAncestralDiscrete EulerDiscrete "
    "HeunDiscrete KDPM2AncestralDiscrete KDPM2Discrete LCM LMSDiscrete PNDM SASolver TCD UniPCMultistep"
)
SAMPLERS = {name.removesuffix("Discrete"): name for name in _SCHEDULERS.split()}
"""Those of diffusers' schedulers that suit Stable Diffusion, by their short names."""

_LEARNT_PROMPTS = ("product_prompt", "garment_prompt")
_PAPER_STEPS = {"decomp": 140_000, "comp": 115_000}
_AUTO_EPOCHS, _LEAST_AUTO_STEPS, _AUTO_VALIDATION_SHARE = 50, 400, 0.05

Size = tuple[int, int]
"""Width and height."""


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
    """The height in pixels of the pictures that this model reads and draws. It must be a multiple of 8."""
    width: int
    """Their width in pixels. It must be a multiple of 8."""
    steps: int
    """The number of denoising steps for each picture."""
    sampler: str = "DDPM"
    """The diffusers sampler to use, such as DDPM (as in the paper), DDIM, Euler or DPMSolverMultistep."""
    zero_snr: bool = False
    """Rescale the noise schedule to zero terminal SNR, as the authors did. A loaded checkpoint uses its own value."""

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
        tokens = {name: value for name, value in self.outcome().items() if name == "reference_tokens"}
        return {"zero_snr": self.zero_snr, **prompts, **tokens}

    def trained_as(self, own: Self) -> Self:
        """With what a checkpoint was trained with, since other values would silently spoil its pictures."""
        names = ("zero_snr", "reference_tokens", *_LEARNT_PROMPTS)
        return replace(self, **{name: getattr(own, name) for name in names if hasattr(own, name)})

    def reference_size(self, category: str) -> Size | None:
        """That of a reference picture, if it is smaller than the working size."""
        scale = getattr(self, "reference_tokens", {}).get(category, 1) ** 0.5
        width, height = (8 * max(1, round(side * scale / 8)) for side in (self.width, self.height))
        return None if (width, height) == (self.width, self.height) else (width, height)

    def outcome(self) -> dict[str, object]:
        """The settings that affect a picture."""
        figures = {name: value for name, value in vars(self).items() if not isinstance(value, str) and value != {}}
        return figures | self.wording()


@dataclass(frozen=True, kw_only=True)
class DecomposerSampling(Sampling):
    scale: float = 2.0
    """The classifier-free guidance scale. 1 turns guidance off, which halves the work."""
    product_prompt: str = PRODUCT
    """The decomposer's prompt, in training and sampling. A loaded checkpoint uses the one it was trained with."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("from 0 to 100", 0, 100, "scale")


@dataclass(frozen=True, kw_only=True)
class ComposerSampling(Sampling):
    text_scale: float = 2.0
    """The guidance scale for the prompt. If it equals garment_scale, sampling takes a third less work."""
    garment_scale: float = 2.0
    """The guidance scale for the garments. Higher values follow their pictures more closely."""
    garment_prompt: str = GARMENT
    """The encoder's prompt for each garment. A loaded checkpoint uses the one it was trained with."""
    outfit_prompt: str = OUTFIT
    """The prompt for the evaluation set, and for any outfit that has no prompt of its own."""
    reference_tokens: dict[str, float] = field(default_factory=dict, hash=False)
    """A category's budget, as a share of a full picture's tokens. A loaded checkpoint uses its own budgets."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("from 0 to 100", 0, 100, "text_scale", "garment_scale")
        for category, share in self.reference_tokens.items():
            if not 0 < share <= 1:
                raise ValueError(f"reference_tokens must be above 0 and at most 1, not {share} for '{category}'")


RELEASED_DECOMPOSER = DecomposerSampling(height=512, width=384, steps=20, scale=2.0, zero_snr=True)
RELEASED_COMPOSER = ComposerSampling(height=768, width=576, steps=30, text_scale=4.0, garment_scale=2.0, zero_snr=True)


@dataclass(frozen=True, kw_only=True)
class ParserTraining(Checked):
    EPOCHS: ClassVar[int] = 7

    steps: int | Literal["auto"] = "auto"
    """The number of optimiser steps. auto plans 7 epochs, and at least 300 steps."""
    batch_size: int = 8
    learning_rate: float = 3e-3
    height: int = 448
    """The size in pixels that the parser sees a photo at. Both sides must be multiples of 14."""
    width: int = 308
    most_photos: int = 3000
    """The most labelled photos to learn from. Each takes 4.6 MB of disk while it trains."""
    seed: int = 0
    checkpoint_every: int = 100

    def __post_init__(self) -> None:
        counts = ("batch_size", "most_photos", "checkpoint_every", *["steps"] * (self.steps != "auto"))
        self._require("at least 1", 1, math.inf, *counts)
        self._require("above 0", 1e-12, 1e12, "learning_rate")
        self._require("from 28 to 1400", 28, 1400, "height", "width")
        if self.height % 14 or self.width % 14:
            raise ValueError(f"height and width must be multiples of 14, not {self.height} and {self.width}")

    def step_count(self, photos: int) -> int:
        return max(300, math.ceil(self.EPOCHS * photos / self.batch_size)) if self.steps == "auto" else self.steps


@dataclass(frozen=True, kw_only=True)
class Training(Checked):
    steps: int | Literal["auto"]
    """The number of optimiser steps. auto plans 50 epochs, stops if validation stalls, and keeps the best step."""
    batch_size: int
    """The number of samples in one optimiser step, summed over all devices."""
    method: Literal["full", "lora"] = "full"
    """full trains every weight, as in the paper. lora trains a small adapter, in far less memory."""
    learning_rate: float = 1e-5
    """The learning rate of the full method."""
    lora_learning_rate: float = 1e-4
    """The learning rate of the lora method."""
    lora_rank: int = 32
    """The rank of each layer's adapter. A higher one can learn more, and takes more memory."""
    optimizer: Literal["adam", "muon"] = "adam"
    """Either adam, as in the paper, or muon, which trains tiny models in fewer steps."""
    validation_share: float | Literal["auto"] = "auto"
    """The share of the examples that is held out for a validation loss. auto is 0.05 if steps is auto, and else 0."""
    warmup_steps: int = 0
    decay_share: float = 0.0
    """The fraction of the steps, at the end of training, over which the learning rate falls to zero."""
    condition_dropout: float = 0.1
    """The fraction of samples trained without their prompt (and the decomposer's segment), to enable guidance."""
    noise_shift: float = 1.0
    """Shifts the timesteps drawn in training. 1 draws them uniformly; larger values favour high noise."""
    max_gradient_norm: float = 1.0
    mixed_precision: Literal["auto", "no", "bf16", "fp16"] = "auto"
    """auto uses bf16 if the device supports it, and otherwise fp16 on a GPU or float32 on a CPU."""
    seed: int = 0
    micro_batch_size: int = 2
    """The number of samples on one device at a time. Gradients accumulate until batch_size is reached."""
    gradient_checkpointing: bool | Literal["auto"] = "auto"
    """auto turns it on if a trial step runs out of memory. If memory is still short, the micro-batch is halved."""
    sharding: Literal["auto", "none", "devices", "host"] = "auto"
    """Split weights and optimiser state (FSDP) over GPUs (devices) or into RAM (host). auto does so only if needed."""
    checkpoint_every: int = 1000
    """Save a checkpoint at this interval, in steps. An interrupted training resumes from the latest."""
    preview_every: int = 1000
    """Log sample pictures to TensorBoard at this interval, in steps."""

    def __post_init__(self) -> None:
        counts = ("batch_size", "micro_batch_size", "checkpoint_every", "preview_every")
        self._require("at least 1", 1, math.inf, *counts, *["steps"] * (self.steps != "auto"))
        self._require("from 0 to 0.5", 0, 0.5, *["validation_share"] * (self.validation_share != "auto"))
        self._require("at least 0", 0, math.inf, "warmup_steps")
        self._require("above 0", 1e-12, 1e12, "learning_rate", "lora_learning_rate", "noise_shift", "max_gradient_norm")
        self._require("from 0 to 1", 0, 1, "decay_share", "condition_dropout")
        self._require("from 1 to 1024", 1, 1024, "lora_rank")
        if self.method == "lora" and self.sharding not in ("auto", "none"):
            raise ValueError("an adapter is too small to gain from sharding, so set sharding to auto for lora")

    def outcome(self) -> dict[str, object]:
        """The settings that affect the trained weights by more than rounding."""
        logistics = ("micro_batch_size", "gradient_checkpointing", "sharding", "checkpoint_every", "preview_every")
        unused = ("learning_rate",) if self.method == "lora" else ("method", "lora_learning_rate", "lora_rank")
        own = {name: value for name, value in vars(self).items() if name not in (*logistics, *unused)}
        del own["validation_share"]  # it matters only through the examples that it holds out
        return own

    @property
    def held_out_share(self) -> float:
        if self.validation_share == "auto":
            return _AUTO_VALIDATION_SHARE * (self.steps == "auto")
        return self.validation_share

    def planned(self, part: str, examples: int) -> Self:
        """With a number of steps in place of "auto"."""
        steps = max(_LEAST_AUTO_STEPS, math.ceil(_AUTO_EPOCHS * examples / self.batch_size))
        return replace(self, steps=min(steps, _PAPER_STEPS[part])) if self.steps == "auto" else self

    @property
    def step_count(self) -> int:
        assert self.steps != "auto", "it has not been planned"
        return self.steps

    @property
    def shared_steps(self) -> int:
        """Those before the learning rate starts to fall. A training with more steps takes the very same ones."""
        return math.floor(self.step_count - max(1.0, self.decay_share * self.step_count)) + 1

    def learning_rate_at(self, step: int) -> float:
        """For the step that follows `step` finished ones."""
        rising = (step + 1) / (self.warmup_steps + 1)
        falling = (self.step_count - step) / max(1.0, self.decay_share * self.step_count)
        return (self.lora_learning_rate if self.method == "lora" else self.learning_rate) * min(1.0, rising, falling)
