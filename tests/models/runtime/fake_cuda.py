"""A GPU without one: tensors on `cuda` have shapes but no values, and an operation that mixes devices raises."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode

_READING = {"item", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


def _is_cuda(place):
    if isinstance(place, torch.Tensor):
        return place.is_cuda
    return isinstance(place, str | torch.device) and str(place).startswith("cuda")


def _stand_in(tensor, dtype=None):
    """Values for a tensor that comes back to the host."""
    dtype = dtype or tensor.dtype
    if dtype.is_floating_point:
        return torch.rand(tensor.shape, generator=torch.Generator().manual_seed(0)).to(dtype)
    return torch.ones(tensor.shape, dtype=dtype)


def _attention(query, key, value, attn_mask=None, *_, **__):
    """Torch's own asks the driver which kernel to use."""
    logits = query @ key.mT
    return (logits if attn_mask is None else logits + attn_mask).to(value.dtype) @ value


class _Transfers(TorchFunctionMode):
    """Tensors on the CPU stay real, so that loaders, tokenizers and schedulers work as ever."""

    def __init__(self):
        super().__init__()
        self._fake = FakeTensorMode(allow_non_fake_inputs=True)

    def _on_gpu(self, shape, dtype):
        with self._fake:
            return torch.empty(shape, dtype=dtype, device="cuda:0")

    def __torch_function__(self, function, _, arguments=(), named=None):
        named, name = named or {}, getattr(function, "__name__", "")
        first = arguments[0] if arguments else None
        is_fake = isinstance(first, FakeTensor)
        if name in ("to", "cpu"):
            options = [*arguments[1:], *named.values()]
            places = [each for each in options if isinstance(each, str | torch.device | torch.Tensor)]
            dtypes = [getattr(each, "dtype", each) for each in options if isinstance(each, torch.dtype | torch.Tensor)]
            dtype = dtypes[0] if dtypes else first.dtype
            if any(map(_is_cuda, places)):
                return first.to(dtype) if is_fake else self._on_gpu(first.shape, dtype)
            if is_fake and (places or name == "cpu"):
                return _stand_in(first, dtype)
        elif is_fake and name in _READING:
            return getattr(_stand_in(first), name)()
        elif is_fake and name == "any" and len(arguments) == 1 and not named:
            return torch.tensor(False)  # libraries ask whether anything is wrong
        elif is_fake and name == "scaled_dot_product_attention":
            return _attention(*arguments, **named)
        elif is_fake and name == "batch_norm":  # which asks the driver too
            return (first - arguments[1][:, None, None]).to(first.dtype)
        elif is_fake and name == "__getitem__" and isinstance(arguments[1], list):
            return first[torch.tensor(arguments[1])]  # torch would make that index on the GPU
        elif is_fake and name in ("numpy", "__array__"):
            raise TypeError("A tensor on cuda cannot become an array.")
        elif is_fake and name == "new_tensor":
            return self._on_gpu(torch.tensor(arguments[1]).shape, first.dtype)
        elif _is_cuda(named.get("device")) and name != "_parse_to":
            made = function(*arguments, **{**named, "device": "meta"})
            return self._on_gpu(made.shape, made.dtype)
        return function(*arguments, **named)


def _swap_tensors(module, move, recurse=True):
    """`Module._apply` changes parameters in place, which a real one cannot be into a fake one."""
    for each in module.modules():
        for name, weight in each._parameters.items():
            if weight is not None:
                each._parameters[name] = torch.nn.Parameter(move(weight.detach()), weight.requires_grad)
        each._buffers.update({name: move(buffer) for name, buffer in each._buffers.items() if buffer is not None})
    return module


@contextmanager
def fake_cuda():
    with (
        patch.object(torch.nn.Module, "_apply", _swap_tensors),
        patch.object(FakeTensor, "tolist", lambda tensor: _stand_in(tensor).tolist()),
        _Transfers(),
    ):
        yield torch.device("cuda:0")
