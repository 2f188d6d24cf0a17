"""Extended self-attention (BootComp, Eq. 3)."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Extension:
    """What a run of consecutive batch rows attends to besides its own tokens."""

    rows: int
    keys: Tensor | None = None  # [rows or 1, reference tokens, channels]
    values: Tensor | None = None
    zero_keys: int = 0  # this many all-zero keys and values, which are counted rather than stored
    features: Tensor | None = None  # in place of keys and values: projected in each call, at that call's LoRA scale


def _with_zero_keys(query: Tensor, keys: Tensor, values: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each zero key adds 1 to the softmax's denominator, so one of them with a logit of log(n) stands for n.

    That logit comes through eight more channels, since a bias would rule out the flash kernel. It is split in two,
    since 16 bits would round it by several per cent of n.
    """
    whole, fraction = divmod(math.log(count) * query.shape[-1] ** 0.5, 1)
    keys, values = F.pad(keys, (0, 8, 0, 1)), F.pad(values, (0, 8, 0, 1))
    keys[..., -1, -2].fill_(whole)
    keys[..., -1, -1].fill_(fraction)
    return F.pad(query, (0, 8), value=1), keys, values


def attend(heads: int, query: Tensor, keys: Tensor, values: Tensor, zero_keys: int = 0) -> Tensor:
    # [rows, tokens, channels] -> [rows, heads, tokens, channels / heads], and back
    query, keys, values = (tensor.unflatten(-1, (heads, -1)).transpose(1, 2) for tensor in (query, keys, values))
    width = query.shape[-1]
    if zero_keys:
        query, keys, values = _with_zero_keys(query, keys, values, zero_keys)
    if query.is_cpu and keys.dtype == torch.bfloat16 and torch.is_grad_enabled():
        # The CPU kernel's backward pass is three times slower in bfloat16 than in float32.
        with torch.autocast("cpu", enabled=False):
            attended = F.scaled_dot_product_attention(query.float(), keys.float(), values.float(), scale=width**-0.5)
    else:
        attended = F.scaled_dot_product_attention(query, keys, values, scale=width**-0.5)
    return attended[..., :width].to(query.dtype).transpose(1, 2).flatten(2)


def extended_attention(heads: int, query: Tensor, keys: Tensor, values: Tensor, extension: Extension) -> Tensor:
    """Eq. 3: the queries are the picture's own; the keys and values are its own and then the references'."""
    if extension.keys is not None and extension.values is not None:
        keys = torch.cat([keys, extension.keys.expand(extension.rows, -1, -1)], dim=1)
        values = torch.cat([values, extension.values.expand(extension.rows, -1, -1)], dim=1)
    return attend(heads, query, keys, values, extension.zero_keys)
