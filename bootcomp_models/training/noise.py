"""The forward process, and what the network is asked to predict from it."""

import torch
from diffusers import DDPMScheduler
from torch import Tensor


def noise_levels(scheduler: DDPMScheduler, uniform: Tensor, shift: float) -> Tensor:
    """Timesteps from uniform draws. A `shift` of 1 keeps them uniform; a larger one favours high noise."""
    shifted = shift * uniform / (1 + (shift - 1) * uniform)
    count = len(scheduler.betas)
    return (shifted * count).to(torch.long).clamp(max=count - 1)


def add_noise(scheduler: DDPMScheduler, clean: Tensor, noise: Tensor, timesteps: Tensor) -> tuple[Tensor, Tensor]:
    """The noisy latents, and the target in the base model's own prediction type."""
    targets = {"epsilon": noise, "v_prediction": scheduler.get_velocity(clean, noise, timesteps), "sample": clean}
    return scheduler.add_noise(clean, noise, timesteps), targets[scheduler.config.prediction_type]
