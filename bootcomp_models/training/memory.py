"""Fits a training into the devices' memory, giving up no more speed than it must. None of this changes its result."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from accelerate import Accelerator
from diffusers.models.resnet import ResnetBlock2D
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, fully_shard

from bootcomp_models.errors import BootCompError
from bootcomp_models.network import transformer_blocks
from bootcomp_models.settings import Training
from bootcomp_models.training.objectives import Objective
from bootcomp_models.training.ranks import backend_for

_STATE_SHARE = 0.75  # of a card. Activations need the rest.
_SPARE_SHARE = 0.05  # kept free while probing, against fragmentation


def trainable(objective: Objective) -> list[torch.nn.Parameter]:
    return [weight for weight in objective.parameters() if weight.requires_grad]


def choose_sharding(weight_bytes: int, frozen_bytes: int, card_bytes: int, ranks: int) -> str:
    """Weights, gradients and Adam's two moments take four times the weights."""
    room = _STATE_SHARE * card_bytes - frozen_bytes
    return "none" if 4 * weight_bytes <= room else "devices" if 4 * weight_bytes / ranks <= room else "host"


def sharding_for(accelerator: Accelerator, objective: Objective, training: Training) -> str:
    device, sharding = accelerator.device, training.sharding
    if sharding == "auto" and device.type == "cuda":
        own, card = (
            sum(each.nbytes for each in trainable(objective)),
            torch.cuda.get_device_properties(device).total_memory,
        )
        return choose_sharding(own, torch.cuda.memory_allocated(device) - own, card, accelerator.num_processes)
    return "none" if sharding == "auto" else sharding


def shard(accelerator: Accelerator, objective: Objective, training: Training, sharding: str) -> None:
    """FSDP, with the shards on the devices or in the host's memory."""
    ranks, device = accelerator.num_processes, accelerator.device
    if training.optimizer != "adam" or accelerator.scaler or training.batch_size % ranks:
        raise BootCompError(
            f"Sharded training needs Adam, bf16 or float32, and a batch_size that {ranks} devices divide."
        )
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group(
            backend_for(device), store=torch.distributed.HashStore(), rank=0, world_size=1
        )
    half = torch.bfloat16 if accelerator.mixed_precision == "bf16" else None
    options: dict[str, Any] = {
        "mesh": init_device_mesh(device.type, (ranks,)),
        "mp_policy": MixedPrecisionPolicy(half, torch.float32, cast_forward_inputs=False),
        **({"offload_policy": CPUOffloadPolicy(pin_memory=device.type == "cuda")} if sharding == "host" else {}),
    }
    # A reference stream leaves a block by its taps and ends inside the last one, so the units are its parts.
    unet = objective.network.unet
    units = [part for block in transformer_blocks(unet)[:-1] for part in (block.attn1, block.attn2, block.ff)]
    for unit in (*units, *(each for each in unet.modules() if isinstance(each, ResnetBlock2D)), objective):
        fully_shard(unit, **options)


def _choices(training: Training) -> Iterator[tuple[bool, int]]:
    """Whether to checkpoint, and the micro-batch, from the fastest to the smallest."""
    micro = training.micro_batch_size
    if training.gradient_checkpointing == "auto":
        yield False, micro
    while micro:
        yield bool(training.gradient_checkpointing), micro
        micro //= 2


def fit_activations(
    accelerator: Accelerator, objective: Objective, training: Training, trial: Callable[[int], None], to_come: int
) -> int:
    """Switches checkpointing on if need be, and returns the micro-batch size.

    `trial` runs the largest outfits forwards and backwards. `to_come` is the bytes that the optimiser will take.
    """
    device, choices = accelerator.device, [*_choices(training)]
    is_gpu = device.type == "cuda"
    reserved = to_come + int(_SPARE_SHARE * torch.cuda.get_device_properties(device).total_memory) if is_gpu else 0

    def fits(checkpoints: bool, micro: int) -> bool:
        objective.checkpoint_gradients(checkpoints)
        try:
            _ballast = torch.empty(reserved, dtype=torch.uint8, device=device)
            for _ in range(2):  # the second time, with the gradients in memory
                trial(micro)
        except torch.OutOfMemoryError:
            return False
        finally:
            objective.zero_grad()
        return True

    place = 0
    if is_gpu or training.gradient_checkpointing == "auto":
        place = next((place for place, choice in enumerate(choices) if fits(*choice)), len(choices))
    if (place := int(accelerator.gather(torch.tensor([place], device=device)).max())) == len(choices):
        raise BootCompError("One sample does not fit in the device's memory. Set the training's sharding to \"host\".")
    objective.checkpoint_gradients(choices[place][0])
    return choices[place][1]
