"""Any of diffusers' samplers, on the schedule that the models were trained with."""

import inspect
from typing import Any

import diffusers
from diffusers import DDPMScheduler
from diffusers.schedulers.scheduling_utils import KarrasDiffusionSchedulers

from bootcomp_models.errors import BootCompError

_NAMES = [each.name for each in KarrasDiffusionSchedulers if not each.name.startswith("EDM")]
_NAMES += ["LCMScheduler", "TCDScheduler", "SASolverScheduler"]
SAMPLERS = {name.removesuffix("Scheduler").replace("Discrete", ""): name for name in _NAMES}
_LAST_SIGNAL = 2**-24  # stands for zero, where samplers that divide by it have no case of their own


def sampler_on(schedule: DDPMScheduler, name: str) -> Any:
    """`name` is a scheduler's class, in any letter case, with or without "Discrete" and "Scheduler"."""
    wanted = name.lower().removesuffix("scheduler").replace("discrete", "")
    if not (found := next((full for short, full in SAMPLERS.items() if short.lower() == wanted), None)):
        raise BootCompError(f"There is no sampler '{name}'. The samplers are: {', '.join(sorted(SAMPLERS))}.")
    kind, changes = getattr(diffusers, found), {}
    if schedule.config.rescale_betas_zero_snr and "rescale_betas_zero_snr" not in inspect.signature(kind).parameters:
        betas = schedule.betas.double()
        betas[-1] = 1 - _LAST_SIGNAL / schedule.alphas_cumprod[-2]
        changes["trained_betas"] = betas.tolist()
    try:
        return kind.from_config(schedule.config, **changes)
    except ImportError as error:
        raise BootCompError(" ".join(str(error).split())) from None
