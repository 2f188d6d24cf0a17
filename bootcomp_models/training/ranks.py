"""Joins the ranks that `accelerate launch` started."""

import os
from datetime import timedelta
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

from bootcomp_models.loading import fastest_precision, pick_device
from bootcomp_models.training import RENDEZVOUS_VARIABLE

# Ranks wait for each other after their share of the rows or encodings, which can differ by hours.
_PATIENCE = timedelta(hours=24)


def backend_for(device: torch.device) -> str:
    return "gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl"  # shards on the host need both


def start_accelerator(mixed_precision: str = "no") -> Accelerator:
    backend = backend_for(device := pick_device())
    rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if (file := os.environ.get(RENDEZVOUS_VARIABLE)) and not torch.distributed.is_initialized():
        torch.distributed.init_process_group(backend, Path(file).as_uri(), _PATIENCE, ranks, rank)
    # Without the bucket view, DDP would hold a second copy of the gradients.
    handlers = [
        InitProcessGroupKwargs(backend=backend.rpartition(":")[2], timeout=_PATIENCE),
        DistributedDataParallelKwargs(gradient_as_bucket_view=True),
    ]
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision=fastest_precision(device) if mixed_precision == "auto" else mixed_precision,
        kwargs_handlers=handlers if ranks > 1 else [],
    )
