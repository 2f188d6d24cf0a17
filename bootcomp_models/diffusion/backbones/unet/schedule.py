"""Any of diffusers' samplers, on the schedule that the models were trained with."""

import inspect
from typing import Any

import diffusers
from diffusers import DDPMScheduler

from bootcomp_models.errors import BootCompError
from bootcomp_models.settings import SAMPLERS

_LAST_SIGNAL = 2**-24  # stands for zero, where samplers that divide by it have no case of their own


def sampler_on(schedule: DDPMScheduler, name: str) -> Any:
    kind, changes = getattr(diffusers, f"{SAMPLERS[name]}Scheduler"), {}
    if schedule.config.rescale_betas_zero_snr and "rescale_betas_zero_snr" not in inspect.signature(kind).parameters:
        betas = schedule.betas.double()
        betas[-1] = 1 - _LAST_SIGNAL / schedule.alphas_cumprod[-2]
        changes["trained_betas"] = betas.tolist()
    try:
        return kind.from_config(schedule.config, **changes)
    except ImportError as error:
        raise BootCompError(" ".join(str(error).split())) from None
