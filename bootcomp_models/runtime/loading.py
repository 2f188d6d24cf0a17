"""Loads weights onto a device, strictly."""

import ctypes
import platform
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from transformers.utils import logging

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.hub import Model, format_in
from bootcomp_models.files.pickles import weights_only
from bootcomp_models.runtime.gpus import needs_restart, visible_gpus

Device = torch.device | str | None
Dtype = torch.dtype | str | None
"""A dtype or its name. None and "auto" leave the choice to the device."""

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_LEAST_DRIVERS = {"12": "525", "13": "580"}  # by CUDA's major version


def _why_no_gpu() -> str | None:
    with warnings.catch_warnings(action="ignore"):  # torch's own, about the same things
        if torch.cuda.is_available():
            major, minor = torch.cuda.get_device_capability()
            built = [int(found[0]) for name in torch.cuda.get_arch_list() if (found := re.search(r"\d+", name))]
            is_too_old = bool(torch.version.cuda) and 10 * major + minor < min(built, default=0)
            cure = "Install a torch that is built for an older CUDA"
            return f"the card's compute capability, {major}.{minor}, is too old for it. {cure}" if is_too_old else None
    if needs_restart():
        return "the NVIDIA driver has been updated since the machine started. Restart the machine"
    if not visible_gpus():
        return None
    if not (cuda := torch.version.cuda):
        return "it is built without CUDA. Install a CUDA build"
    least = _LEAST_DRIVERS.get(cuda.partition(".")[0], "the version released with it")
    return (
        f"its CUDA {cuda} needs an NVIDIA driver of at least {least}. "
        "Update the driver, or install a torch that is built for the CUDA version that nvidia-smi shows"
    )


def pick_device(device: Device = None) -> torch.device:
    """By default the GPU. One that torch cannot use is an error, since the CPU would take weeks in its place."""
    if device:
        return torch.device(device)
    if cause := _why_no_gpu():
        raise BootCompError(
            f"There is a GPU, but torch {torch.__version__} cannot use it: {cause}.\n"
            'To run on the CPU instead, set CUDA_VISIBLE_DEVICES="".'
        )
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def pick_dtype(device: torch.device, dtype: Dtype = None) -> torch.dtype:
    if dtype is None or dtype == "auto":
        return torch.float32 if device.type == "cpu" else torch.float16
    return getattr(torch, dtype) if isinstance(dtype, str) else dtype


def fastest_precision(device: torch.device) -> str:
    """The mixed precision that this device computes natively, by accelerate's name for it."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"


def with_cpu_offload[Module: torch.nn.Module](module: Module, device: torch.device) -> Module:
    """Keeps a module in the host's memory, and on the device only while it is called."""
    module.register_forward_pre_hook(lambda *_: module.to(device) and None)
    module.register_forward_hook(lambda *_: module.to("cpu") and None, always_call=True)
    return module


def tune_process() -> None:
    """For commands and workers, which own their process."""
    if platform.libc_ver()[0] == "glibc":  # it would return each large tensor to the system, and fault it in again
        for option, size in (_MMAP_THRESHOLD, 2**30), (_TRIM_THRESHOLD, -1):
            ctypes.CDLL(None).mallopt(option, size)


@contextmanager
def _without_loading_bars() -> Iterator[None]:
    """Transformers draws one for each model, however small."""
    before = logging.set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **{**options, "disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(before)


def load_weights(
    kind: Any, model: Model, part: str, device: torch.device, dtype: torch.dtype, *, unused: Sequence[str] = ()
) -> Any:
    """A frozen diffusers or transformers model.

    Both libraries fill missing weights with random values and only warn. Here that is an error, unless the weight's
    name holds one of `unused`.
    """
    folder = model.locate([part]) / part
    is_safetensors, variant, is_adapter = format_in(folder) or (True, None, False)
    if is_adapter:  # transformers would fetch whichever base model it names
        raise model.error("it holds only an adapter; merge that into its base model first")
    with model.loading(), _without_loading_bars(), nullcontext() if is_safetensors else weights_only():
        module, report = kind.from_pretrained(
            folder, dtype=dtype, use_safetensors=is_safetensors, variant=variant, output_loading_info=True
        )
    if missing := sorted(name for name in report["missing_keys"] if not any(word in name for word in unused)):
        raise model.error(f"it lacks {len(missing)} weights that a {type(module).__name__} needs, such as {missing[0]}")
    return module.to(device).requires_grad_(False).eval()
