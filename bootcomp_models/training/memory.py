"""Fits a training into the devices' memory, giving up no more speed than it must. None of this changes its result."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, fully_shard

from bootcomp_models.errors import BootCompError, CannotFit
from bootcomp_models.settings import Training
from bootcomp_models.training.objectives import Objective
from bootcomp_models.training.ranks import backend_for

_STATE_SHARE = 0.75  # of a card. Activations need the rest.
_SPARE_SHARE = 0.05  # kept free while probing, against fragmentation


def trainable(objective: Objective) -> list[torch.nn.Parameter]:
    return [weight for weight in objective.parameters() if weight.requires_grad]


def bytes_to_come(weight_bytes: int, ranks: int) -> int:
    """What an unsharded training adds to a trial's weights and gradients.

    Adam has two moments. DDP has buckets, which gradients that accumulate between its exchanges do not share.
    """
    return (2 + (ranks > 1)) * weight_bytes


def choose_sharding(weight_bytes: int, frozen_bytes: int, card_bytes: int, ranks: int) -> str:
    room = _STATE_SHARE * card_bytes - frozen_bytes
    if 2 * weight_bytes + bytes_to_come(weight_bytes, ranks) <= room:
        return "none"
    return "devices" if 4 * weight_bytes / ranks <= room else "host"


def sharding_for(accelerator: Accelerator, objective: Objective, training: Training) -> str:
    device, sharding = accelerator.device, training.sharding
    if sharding == "auto" and device.type == "cuda" and training.method == "full":
        weights, card = trainable(objective), torch.cuda.get_device_properties(device).total_memory
        frozen = torch.cuda.memory_allocated(device) - sum(each.nbytes for each in weights if each.is_cuda)
        return choose_sharding(sum(each.nbytes for each in weights), frozen, card, accelerator.num_processes)
    return "none" if sharding == "auto" else sharding


def _own_storage(_: torch.nn.Module, __: object, output: Tensor) -> Tensor:
    """FSDP hangs its backward pass on a unit's output, and a view loses that hook if it is changed in place."""
    return output if output._base is None else output.clone()


def shard(accelerator: Accelerator, objective: Objective, training: Training, sharding: str) -> None:
    """FSDP, with the shards on the devices or in the host's memory. The weights pass the device a unit at a time."""
    ranks, device = accelerator.num_processes, accelerator.device
    if training.optimizer != "adam" or accelerator.scaler or training.batch_size % ranks:
        raise BootCompError(
            f"Sharding needs optimizer = adam, mixed_precision = bf16 or no, and a batch_size divisible by {ranks}.\n"
            "Change those training settings, or set sharding to none if the model fits on each device."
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
    for unit in (*objective.network.shard_units(), objective):
        unit.register_forward_hook(_own_storage)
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

    `trial` runs the largest outfits forwards and backwards. `to_come` is what `bytes_to_come` gives.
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
        cure = 'Set method = "lora", or sharding = "host"' if training.method == "full" else "Use smaller pictures"
        raise CannotFit(f"Training ran out of memory on a single sample. {cure}.")
    objective.checkpoint_gradients(choices[place][0])
    return choices[place][1]
