"""Measures LoRA's peak memory at SDXL's size on a CPU, with real 16-bit tensors. It needs 20 GB of RAM.

MALLOC_MMAP_THRESHOLD_=65536 python -m benchmarks.speed.real_memory {encoder,decomposer,generate}

The variable has the C library give freed memory back, without which the process grows to twice its tensors.
"""

import resource
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from benchmarks.speed.__main__ import COMPOSER, DECOMPOSER
from benchmarks.speed.contests import CATEGORIES, WORN, picture
from benchmarks.speed.counting import Peak
from benchmarks.speed.models import SDXL, Models
from bootcomp_models import Composer, Outfit
from bootcomp_models.diffusion.backbones.unet.network import UNet
from bootcomp_models.diffusion.lora import with_lora
from bootcomp_models.settings import Training
from bootcomp_models.training.examples import Example
from bootcomp_models.training.loop import prepare_data
from bootcomp_models.training.objectives import DecomposerObjective, EncoderObjective
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_models.training.stepping import Stepper

_HEAVY = ("mm", "addmm", "bmm", "convolution", "convolution_backward", "_scaled_dot_product_flash_attention_for_cpu")


class _ProductsInFloat32(TorchDispatchMode):
    """A CPU without bf16 would take days. The results are stored in bf16 as usual, and the copies only add memory."""

    def __torch_dispatch__(self, function: Any, _: Any, arguments: Any = (), named: Any = None) -> Any:
        if function.overloadpacket.__name__ not in _HEAVY or arguments[0].dtype != torch.bfloat16:
            return function(*arguments, **named or {})
        return tree_map_only(
            Tensor, Tensor.bfloat16, function(*tree_map_only(Tensor, Tensor.float, arguments), **named or {})
        )


def run(work: str, models: Models) -> None:
    backbone, frozen = models.backbone(), UNet(models.unet(), 8)
    learner = with_lora(frozen, Training.lora_rank)
    if work == "generate":
        outfit = Outfit([(kind, picture(kind, COMPOSER)) for kind in CATEGORIES])
        Composer(backbone, learner.to(models.dtype), frozen, COMPOSER)([outfit], steps=2)
        return
    size, worn, rows = (COMPOSER, WORN, 2) if work == "encoder" else (DECOMPOSER, WORN[:1], 8)
    objective = (
        EncoderObjective(backbone, learner, frozen, size)
        if work == "encoder"
        else DecomposerObjective(backbone, learner, size)
    )
    training = Training(steps=2, batch_size=rows, micro_batch_size=rows, method="lora", gradient_checkpointing=True)
    examples, accelerator = (
        [Example("one", "A model", tuple((kind, "one") for kind in worn))],
        start_accelerator("bf16"),
    )
    with TemporaryDirectory() as cache:
        steps = prepare_data(accelerator, objective, examples, lambda _: [picture(0, size)], training, Path(cache))
        stepper = Stepper(accelerator, objective, steps)
        for weight in (each for each in objective.parameters() if each.requires_grad):
            weight.grad = torch.zeros_like(weight)
        stepper.optimizer.step()  # so that the gradients and Adam's state are there, as in any later step
        print(stepper(1, steps[0]))


if __name__ == "__main__":
    with _ProductsInFloat32(), Peak() as tensors:
        run(sys.argv[1], Models(SDXL, torch.device("cpu"), torch.bfloat16))
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{sys.argv[1]}: {tensors.peak / 1e9:.1f} GB of tensors, and {resident / 1e9:.1f} GB for the whole process")
