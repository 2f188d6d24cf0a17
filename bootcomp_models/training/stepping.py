"""One optimiser step, on one device, under DDP or under FSDP."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from bootcomp_models.errors import BootCompError
from bootcomp_models.training import memory
from bootcomp_models.training.batches import Batch, Steps
from bootcomp_models.training.examples import Example
from bootcomp_models.training.muon import Muon
from bootcomp_models.training.objectives import Objective
from bootcomp_models.training.shards import local

_LEAST_VALIDATION_SAMPLES = 32


class Stepper:
    """`steps` is the given one, with the micro-batch size that fits."""

    def __init__(self, accelerator: Accelerator, objective: Objective, steps: Steps) -> None:
        self._accelerator, self._model, self.steps, training = accelerator, objective, steps, steps.training
        sharding = memory.sharding_for(accelerator, objective, training)
        self.is_sharded = sharding != "none"
        if self.is_sharded:
            # A rank that ran out of memory in a trial would leave the others waiting, so take the safe choice.
            objective.checkpoint_gradients(training.gradient_checkpointing is not False)
            memory.shard(accelerator, objective, training, sharding)
        else:
            weights = memory.trainable(objective.to(accelerator.device))
            to_come = memory.bytes_to_come(sum(weight.nbytes for weight in weights), accelerator.num_processes)
            micro = memory.fit_activations(accelerator, objective, training, self._trial, to_come)
            self.steps = replace(steps, training=replace(training, micro_batch_size=micro))
        self._weights = memory.trainable(objective)
        optimizer = Muon if training.optimizer == "muon" else partial(torch.optim.Adam, fused=True)
        self.optimizer: Any = optimizer(self._weights, training.learning_rate_at(0))
        if not self.is_sharded:
            self._model, self.optimizer = accelerator.prepare(objective, self.optimizer)

    def _trial(self, size: int) -> None:
        self._errors(self.steps.largest(size)).sum().backward()

    def _errors(self, batch: Batch) -> Tensor:
        """Each sample's mean squared error."""
        batch = batch.to(self._accelerator.device)
        with self._accelerator.autocast():
            prediction = self._model(batch)
        return (prediction.float() - batch.target).square().flatten(1).mean(dim=1)

    @torch.no_grad()
    def validation_loss(self, examples: Sequence[Example]) -> float:
        """With the same noise and timesteps every time. A few examples are each seen at several."""
        whole = self.steps.training.batch_size  # sharded ranks must each run as many micro-batches
        count = whole * math.ceil(max(len(examples), _LEAST_VALIDATION_SAMPLES) / whole)
        fixed = replace(self.steps.training, seed=0, condition_dropout=0)
        steps = replace(self.steps, examples=examples, training=fixed)
        with torch.compiler.set_stance("force_eager"):  # too little work to compile again for
            total = sum(self._errors(batch).sum() for step in range(count // whole) for batch in steps[step])
        return self._accelerator.reduce(total, "sum").item() / count

    def _clip_gradients(self, most: float) -> Tensor:
        """Returns their norm."""
        accelerator = self._accelerator
        if not self.is_sharded:
            return accelerator.clip_grad_norm_(self._weights, most)
        shards = [local(weight.grad) for weight in self._weights if weight.grad is not None]
        norm = accelerator.reduce(torch.nn.utils.get_total_norm(shards).square().to(accelerator.device), "sum").sqrt()
        torch._foreach_mul_(shards, (most / (norm.to(shards[0].device) + 1e-6)).clamp(max=1))
        return norm

    def __call__(self, step: int, batches: Sequence[Batch]) -> dict[str, float]:
        """Takes step number `step`, counted from 1, and returns its metrics."""
        accelerator, training = self._accelerator, self.steps.training
        total = torch.zeros((), device=accelerator.device)
        for batch in batches:
            # Under FSDP, not syncing would keep whole gradients on every rank.
            with nullcontext() if self.is_sharded or batch is batches[-1] else accelerator.no_sync(self._model):
                # Gradients are averaged over the ranks, hence the factor.
                share = self._errors(batch).sum() * accelerator.num_processes / training.batch_size
                accelerator.backward(share)
            total += share.detach()
        norm = float(self._clip_gradients(training.max_gradient_norm))
        loss = accelerator.reduce(total, "mean").item()
        # Under fp16 an overflowing gradient is routine, and the scaler skips that step.
        if not math.isfinite(loss if accelerator.scaler else loss + norm):
            raise BootCompError(
                f"Training diverged: the loss is {loss} at step {step}, with a gradient norm of {norm}.\n"
                "The last good checkpoint is kept. Lower the learning rate, or train in bf16 rather than fp16."
            )
        self.optimizer.param_groups[0]["lr"] = rate = training.learning_rate_at(step - 1)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {"loss": loss, "gradient_norm": norm, "rate": rate}
