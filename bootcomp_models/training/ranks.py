"""Joins the ranks that `accelerate launch` started."""

import atexit
import os
import sys
from datetime import timedelta
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

from bootcomp_models.runtime.loading import fastest_precision, pick_device
from bootcomp_models.training import RENDEZVOUS_VARIABLE

# Ranks wait for each other after their share of the rows or encodings, which can differ by hours.
_TIMEOUT = timedelta(hours=24)


def backend_for(device: torch.device) -> str:
    return "gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl"  # shards on the host need both


@atexit.register
def shut_down_process_group() -> None:
    """Shuts the process group down. A rank that has failed does not, as it would wait for the others for ever."""
    if torch.distributed.is_initialized() and (torch.distributed.get_world_size() == 1 or not hasattr(sys, "last_exc")):
        torch.distributed.destroy_process_group()


def start_accelerator(mixed_precision: str = "no") -> Accelerator:
    backend = backend_for(device := pick_device())
    rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if (file := os.environ.get(RENDEZVOUS_VARIABLE)) and not torch.distributed.is_initialized():
        torch.distributed.init_process_group(backend, Path(file).as_uri(), _TIMEOUT, ranks, rank)
    handlers = [
        InitProcessGroupKwargs(backend=backend.rpartition(":")[2], timeout=_TIMEOUT),
        DistributedDataParallelKwargs(gradient_as_bucket_view=True),  # saves copying the gradients back
    ]
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision=fastest_precision(device) if mixed_precision == "auto" else mixed_precision,
        kwargs_handlers=handlers if ranks > 1 else [],
    )
