"""CUDA graphs and compilation, each used only where the job is long enough to earn it back."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

Predict = Callable[[Tensor, Tensor], Tensor]
Choice = bool | Literal["auto"]

_LEAST_STEPS = 10  # recording a graph costs about two steps
_LEAST_OPERATIONS = 150e15  # ten minutes of an H100, against a minute or two of compiling
_OPERATIONS_PER_WEIGHT_AND_LATENT = 0.15  # in one pass of SDXL

_log = logging.getLogger(__name__)


class _Graph:
    """Records the first step's kernels, and replays them for the others with no Python in between."""

    def __init__(self, predict: Predict) -> None:
        self._predict = self._step = predict
        self._is_tried = False

    def __call__(self, latents: Tensor, timestep: Tensor) -> Tensor:
        if self._is_tried:
            return self._step(latents, timestep)
        self._is_tried, eager = True, self._predict(latents, timestep)
        try:
            self._step = self._record(latents.clone(), timestep.clone())
            torch.testing.assert_close(self._step(latents, timestep), eager, rtol=0.02, atol=0.02, equal_nan=True)
        except (RuntimeError, AssertionError) as error:
            _log.warning("Sampling goes on without a CUDA graph, so more slowly: %s", str(error).partition("\n")[0])
            self._step = self._predict
        return eager

    def _record(self, *inputs: Tensor) -> Predict:
        graph, device = torch.cuda.CUDAGraph(), inputs[0].device
        # Other threads go on reading and embedding pictures meanwhile.
        with (
            torch.cuda.device(device),
            torch.cuda.stream(torch.cuda.current_stream(device)),  # torch 2.11 does not go back after a failed capture
            torch.cuda.graph(graph, stream=torch.cuda.Stream(device), capture_error_mode="thread_local"),
        ):
            output = self._predict(*inputs)

        def replay(*arguments: Tensor) -> Tensor:
            for fixed, argument in zip(inputs, arguments, strict=True):
                fixed.copy_(argument)
            graph.replay()
            return output.clone()  # multistep samplers keep earlier predictions

        return replay


def with_cuda_graph(predict: Predict, device: torch.device, steps: int) -> Predict:
    pays = device.type == "cuda" and steps >= _LEAST_STEPS and not torch.is_autocast_enabled("cuda")
    return _Graph(predict) if pays else predict


def earns_compilation(model: nn.Module, device: torch.device, latents: float) -> bool:
    """`latents` counts the latent pixels of every pass that is to come. On a CPU, compiling gains nothing."""
    weights = sum(weight.numel() for weight in model.parameters())
    return device.type == "cuda" and _OPERATIONS_PER_WEIGHT_AND_LATENT * weights * latents > _LEAST_OPERATIONS


def compile_blocks(model: nn.Module, kinds: tuple[type[nn.Module], ...], backend: Any = "inductor") -> None:
    """Compiles the blocks that repeat, so the time goes with their few shapes and not with their number.

    Attention stays outside. Its kernels gain nothing, and it alone sees the garments, so a new count compiles nothing.
    """
    for module in model.modules():
        if "forward" in vars(module):
            continue
        if hasattr(module, "processor"):
            module.forward = torch.compiler.disable(module.forward)
        elif isinstance(module, kinds):
            module.forward = partial(_with_settings, torch.compile(module.forward, backend=backend))


def _with_settings(compiled: Callable[..., Tensor], *arguments: object, **named: object) -> Tensor:
    """Dynamo's settings belong to a thread, and sampling and the backward pass have threads of their own."""
    # The limit covers each block's shape at two batch sizes. With no C compiler, a block runs eagerly.
    with torch._dynamo.config.patch(recompile_limit=128, suppress_errors=True):
        return compiled(*arguments, **named)
