"""Muon for networks with convolutions. Small models need several times fewer steps with it than with Adam."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from bootcomp_models.runtime.loading import fastest_precision

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic's coefficients, as in torch.optim.Muon


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Move every singular value of [batch, rows, columns] close to one."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    if fastest_precision(x.device) == "bf16":
        x = x.bfloat16()
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


class Muon(torch.optim.Adam):
    """Orthogonalised momentum for matrices and kernels, and Adam for the rest.

    `torch.optim.Muon` takes only matrices. Updates are scaled to Adam's size, so one learning rate serves both.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float) -> None:
        super().__init__(parameters, lr=lr, betas=(0.9, 0.99), fused=True)

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        (group,) = self.param_groups
        if getattr(self, "found_inf", False):  # fp16 overflowed, and the gradient scaler wants this step skipped
            return None
        by_shape: dict[tuple[int, int], list[tuple[Tensor, Tensor]]] = defaultdict(list)
        with torch.no_grad():
            for weight in group["params"]:
                if weight.grad is None or weight.ndim < 2 or min(weight.shape[:2]) < 16:
                    continue
                state = self.state[weight]
                if not state:
                    # Adam's loader expects a step count in every state.
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                direction = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
                by_shape[direction.shape].append((weight, direction))
                weight.grad = None  # so that Adam passes over it
            for shape, members in by_shape.items():
                updates = _orthogonalise(torch.stack([direction for _, direction in members]))
                for (weight, _), update in zip(members, updates, strict=True):
                    weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(shape) ** 0.5)
        return super().step(closure)
