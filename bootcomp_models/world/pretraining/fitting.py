"""The optimisation that the stand-in models share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm import trange

from bootcomp_models.runtime.loading import fastest_precision
from bootcomp_models.training.muon import Muon


def mixed_precision() -> torch.autocast:
    """A processor without bf16 would emulate it, and convolve fifty times slower than in float32."""
    return torch.autocast("cpu", torch.bfloat16, enabled=fastest_precision(torch.device("cpu")) == "bf16")


def fit(name: str, model: nn.Module, loss_at: Callable[[int], Tensor], *, steps: int, rate: float) -> None:
    """Train with a short warm-up, a plateau and a linear decay."""
    optimiser = Muon(model.parameters(), lr=rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 50, 1, 2 * (1 - step / steps))
    )
    model.train()
    recent = None
    for step in (bar := trange(steps, desc=name, mininterval=20)):
        with mixed_precision():
            loss = loss_at(step)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        recent = loss.item() if recent is None else 0.98 * recent + 0.02 * loss.item()
        bar.set_postfix(loss=f"{recent:.5f}", refresh=False)
    model.eval()
