"""Counts operations and memory at SDXL's size, with tensors that have no storage. It needs no GPU."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed.baseline import Baseline
from benchmarks.speed.models import SDXL, Models
from bootcomp_models.diffusion.acceleration import Predict
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.network import Network
from bootcomp_models.diffusion.backbones.text import Text, TextEncoder
from bootcomp_models.diffusion.backbones.unet.network import UNet
from bootcomp_models.diffusion.composer import Composer
from bootcomp_models.diffusion.decomposer import Decomposer
from bootcomp_models.diffusion.lora import lora_weights, with_lora
from bootcomp_models.settings import RELEASED_DECOMPOSER, ComposerSampling, Training
from bootcomp_models.training.batches import Batch
from bootcomp_models.training.objectives import DecomposerObjective, EncoderObjective, Objective

PAPER_COMPOSER = ComposerSampling(height=768, width=576, steps=50)
SMALL, LARGE = (4, 64, 48), (4, 96, 72)  # the latents of the two modules


class _Words(TextEncoder):
    """Gives text conditioning of the right shape for nothing. Reading a prompt is 0.1 TFLOP, once."""

    def __init__(self, like: Tensor) -> None:
        super().__init__(negative_is_zero=True)
        self._like = like

    def length(self, prompt: str) -> int:
        return 77

    def encode_each(self, prompts: Any) -> list[Text]:
        return [Text(self._like.new_empty(1, 77, 2048), self._like.new_empty(1, 1280)) for _ in prompts]


class _WithoutTextShortcuts(UNet):
    conditioned = Network.conditioned


class Counter:
    models = Models(SDXL, torch.device("meta"), torch.float16)

    def __init__(self, unet: Any = None, backbone: Backbone | None = None) -> None:
        self.unet = unet or self.models.unet()
        self.like = self.unet.conv_in.weight
        self.backbone = replace(backbone or self.models.backbone(), text=_Words(self.like), device=self.like.device)
        self.timestep = self.like.new_zeros((), dtype=torch.long)

    def network(self, text_shortcuts: bool = True) -> UNet:
        return (UNet if text_shortcuts else _WithoutTextShortcuts)(self.models.twin(self.unet), 8)

    def latents(self, rows: int, shape: tuple[int, ...]) -> Tensor:
        return self.like.new_empty(rows, *shape)

    @torch.no_grad()
    def sampled(self, prepare: Callable[[], Any], shape: tuple[int, ...], steps: int) -> float:
        """TFLOP for the set-up and that many steps."""
        made = SimpleNamespace()
        once = tflop(lambda: setattr(made, "step", prepare()))
        return once + steps * tflop(lambda: made.step(self.latents(1, shape), self.timestep))

    def decomposing(self, *, text_shortcuts: bool = True) -> float:
        decomposer = Decomposer(self.backbone, self.network(text_shortcuts), RELEASED_DECOMPOSER)
        decomposer.guided(self.latents(1, SMALL), ["shoes"])  # the blank reference serves every later garment
        return self.sampled(lambda: decomposer.guided(self.latents(1, SMALL), ["shoes"]), SMALL, 20)

    def composing(self, garments: int, *, text_shortcuts: bool = True, **changes: Any) -> float:
        composer = Composer(
            self.backbone, self.network(), self.network(text_shortcuts), sampling := replace(PAPER_COMPOSER, **changes)
        )

        def prepare() -> Predict:
            features = composer.features(self.latents(garments, LARGE), ["shoes"] * garments)
            return composer.guided(features, [garments], ["A model"])

        return self.sampled(prepare, LARGE, sampling.steps)

    def baseline_decomposing(self) -> float:
        baseline = Baseline(self.backbone, self.models.twin(self.unet))
        return self.sampled(
            lambda: baseline.decomposer_step(self.latents(1, SMALL), self.backbone.text([""]), 2.0), SMALL, 20
        )

    def baseline_composing(self, garments: int) -> float:
        baseline, text = Baseline(self.backbone, *(self.models.twin(self.unet) for _ in range(2))), self.backbone.text
        return self.sampled(
            lambda: baseline.composer_step(
                self.latents(garments, LARGE), text([""] * garments), text([""]), PAPER_COMPOSER
            ),
            LARGE,
            50,
        )

    def objective(self, garments: int, lora: bool = False) -> Objective:
        """The encoder's or, with no garments, the decomposer's."""
        learner = with_lora(self.network(), Training.lora_rank).half() if lora else self.network()
        if garments:
            return EncoderObjective(self.backbone, learner, self.network(), PAPER_COMPOSER)
        return DecomposerObjective(self.backbone, learner, RELEASED_DECOMPOSER)

    def backward(self, objective: Objective, garments: int, rows: int = 1, small: int = 0) -> None:
        shape, count, text = LARGE if garments else SMALL, max(1, garments), self.backbone.text
        noisy, kept = self.latents(rows, shape), self.like.new_zeros(rows, dtype=torch.bool)
        latents = self.latents(rows * count, shape)
        if small:
            latents = [*latents[small:], *latents[:small, :, ::2, ::2]]
        references = latents, text([""] * rows * count)
        objective(
            Batch(noisy, noisy, self.timestep.expand(rows), text([""] * rows), kept, *references, [count] * rows)
        ).sum().backward()

    def training(self, garments: int, *, checkpoints: bool = False, lora: bool = False, small: int = 0) -> float:
        """`small` of the garments have a quarter of the tokens."""
        (objective := self.objective(garments, lora)).checkpoint_gradients(checkpoints)
        return tflop(lambda: self.backward(objective, garments, small=small))


def tflop(work: Callable[[], object]) -> float:
    with FlopCounterMode(display=False) as counter:
        counter.mod_tracker.__exit__()  # its hooks on modules cannot follow a stream that ends early
        work()
        counter.mod_tracker.__enter__()
    return counter.get_total_flops() / 1e12


def operations() -> dict[str, float]:
    counter, unequal = Counter(), {"text_scale": 4.0}
    return {
        "Decompose a garment: baseline": counter.baseline_decomposing(),
        "  references read once, and one blank for all": counter.decomposing(text_shortcuts=False),
        "  text projected once, and zero text skipped": counter.decomposing(),
        "Compose 3 garments: baseline": counter.baseline_composing(3),
        "  garments' keys made once, and zero keys folded": counter.composing(3, text_shortcuts=False, **unequal),
        "  text projected once, and zero text skipped ": counter.composing(3, **unequal),
        "  the cancelled branch dropped": counter.composing(3),
        "Train the decomposer on a sample, checkpointing": counter.training(0, checkpoints=True),
        "  without": counter.training(0),
        "Train the encoder on 3 garments, checkpointing": counter.training(3, checkpoints=True),
        "  without ": counter.training(3),
        "Train the decomposer with LoRA, checkpointing": counter.training(0, checkpoints=True, lora=True),
        "  without  ": counter.training(0, lora=True),
        "Train the encoder with LoRA, checkpointing": counter.training(3, checkpoints=True, lora=True),
        "  without   ": counter.training(3, lora=True),
        "  one garment at a quarter of the tokens, checkpointing": counter.training(
            3, checkpoints=True, lora=True, small=1
        ),
        "  without    ": counter.training(3, lora=True, small=1),
    }


class Peak(TorchDispatchMode):
    """The most bytes that are alive at once, of the tensors made under it."""

    def __init__(self) -> None:
        super().__init__()
        self.alive: dict[int, int] = {}
        self.now = self.peak = 0

    def _free(self, address: int) -> None:
        self.now -= self.alive.pop(address)

    def __torch_dispatch__(self, function: Any, _: Any, arguments: Any = (), named: Any = None) -> Any:
        result = function(*arguments, **named or {})
        given = {id(each.untyped_storage()) for each in tree_leaves(arguments) if isinstance(each, Tensor)}
        for storage in (
            each.untyped_storage() for each in tree_leaves(result) if isinstance(each, Tensor) and not each.is_meta
        ):
            if id(storage) not in self.alive and id(storage) not in given:
                self.alive[id(storage)] = storage.nbytes()
                self.now += storage.nbytes()
                weakref.finalize(storage, self._free, id(storage))
        self.peak = max(self.peak, self.now)
        return result


def memory() -> dict[str, float]:
    """GB. Activations are counted in 16 bits, on the CPU's flash attention; weights and Adam's state are added."""
    real, unet, figures = Counter.models.backbone(), Counter.models.unet(), {}
    half, text, vae = (sum(weight.nbytes for weight in each.parameters()) for each in (unet, real.text, real.vae))
    adapted = with_lora(UNet(Counter.models.unet(), 8), Training.lora_rank).half()
    adapter = sum(weight.nbytes for weight in lora_weights(adapted).values())
    with FakeTensorMode(allow_non_fake_inputs=True):
        for module in (unet, adapted, real.vae):
            module.load_state_dict(
                {name: torch.empty(each.shape, dtype=each.dtype) for name, each in module.state_dict().items()},
                assign=True,
            )
        counter = Counter(unet, real)
        for rows in (1, 8):
            composer = Composer(counter.backbone, counter.network(), counter.network(), PAPER_COMPOSER)
            with torch.no_grad(), Peak() as drawing:
                features = composer.features(counter.latents(3 * rows, LARGE), ["shoes"] * 3 * rows)
                guided = composer.guided(features, [3] * rows, [""] * rows)
                del features
                guided(counter.latents(rows, LARGE), counter.timestep)
                del guided
                real.vae.decode(counter.latents(min(2, rows), LARGE))
            figures[f"Generate {rows} at a time, of 3 garments"] = 2 * half + text + vae + drawing.peak
            figures[f"  with LoRA, {rows} at a time"] = half + adapter + text + vae + drawing.peak
        for name, garments, rows in ("the decomposer, 8 samples", 0, 8), ("the encoder, 2 samples of 5 garments", 5, 2):
            frozen = text + vae + half * bool(garments)
            for checkpoints in (False, True):
                (objective := counter.objective(garments)).checkpoint_gradients(checkpoints)
                counter.backward(objective, garments)  # the gradients exist from here on
                with Peak() as step:
                    counter.backward(objective, garments, rows)
                # In float32: weights, gradients and two moments. Autocast adds a 16-bit copy of the weights.
                figures[f"Train {name}{', checkpointing' * checkpoints}"] = frozen + 9 * half + step.peak
            figures["  with the shards on the host" + " " * garments] = (
                frozen + step.peak + half / 5
            )  # what FSDP gathers
            generator = [counter.network()] * bool(garments)
            objective = type(objective)(counter.backbone, adapted, *generator, objective.sampling)
            for checkpoints in (False, True):
                objective.checkpoint_gradients(checkpoints)
                with Peak() as step:
                    counter.backward(objective, garments, rows)
                label = f"Train {name}, LoRA{', checkpointing' * checkpoints}"
                figures[label] = text + vae + half + 9 * adapter + step.peak
    return {name: count / 1e9 for name, count in figures.items()}
