"""Tensors that FSDP has split by rows. Each rank saves and loads its own, so none is ever gathered."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from torch import Tensor
from torch.distributed.tensor import DTensor

from bootcomp_models.files.atomic import written_aside


def local(tensor: Tensor) -> Tensor:
    """This rank's rows, sharing their memory."""
    return tensor.detach().to_local() if isinstance(tensor, DTensor) else tensor.detach()  # type: ignore[attr-defined]


def rank_file(path: Path, rank: int) -> Path:
    """`model.safetensors`, `model.1.safetensors` and so on. A training that is not sharded has only the first."""
    return path.with_suffix(f".{rank}{path.suffix}") if rank else path


def rank_files(path: Path) -> list[Path]:
    files = [path]
    while (following := rank_file(path, len(files))).exists():
        files.append(following)
    return files


def joined(pieces: Sequence[Tensor]) -> Tensor:
    return torch.cat([*pieces]) if len(pieces) > 1 and pieces[0].ndim else pieces[0]


def fill(target: Tensor, pieces: Sequence[Tensor]) -> Tensor:
    """Copies in this rank's rows of a tensor that any number of ranks saved."""
    whole, own = joined(pieces), local(target)
    if isinstance(target, DTensor):
        mesh = target.device_mesh
        start = mesh.get_local_rank() * -(-len(whole) // mesh.size())  # as `torch.chunk` splits
        whole = whole[start : start + len(own)]
    own.copy_(whole)
    return target


@contextmanager
def written_together(accelerator: Accelerator, target: Path) -> Iterator[Path]:
    """`written_aside` for a folder that every rank writes into. Every rank must enter this."""
    with ExitStack() as stack:
        aside = None
        if accelerator.is_main_process:
            (aside := stack.enter_context(written_aside(target))).mkdir()
        yield broadcast_object_list([aside])[0]
    accelerator.wait_for_everyone()
