"""Extended self-attention (BootComp, Eq. 3), and cross-attention to text that was projected ahead of time.

The processors are stateless and take no arguments, because diffusers rebuilds processors when it loads an adapter.
What a layer should do is held on its `Attention` module; with nothing there, it is an ordinary layer.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from diffusers.models.attention_processor import Attention
from torch import Tensor

_SLOT = "bootcomp_wiring"


@dataclass(frozen=True)
class Extension:
    """What a run of consecutive batch rows attends to besides its own tokens."""

    rows: int
    keys: Tensor | None = None  # [rows or 1, reference tokens, channels]
    values: Tensor | None = None
    zero_keys: int = 0  # this many all-zero keys and values, which are counted rather than stored
    features: Tensor | None = None  # in place of keys and values: projected in each call, at that call's LoRA scale


@dataclass(frozen=True)
class Tap:
    """Keeps a reference stream's input to one self-attention layer, or else its keys and values."""

    projected: bool
    last: bool
    kept: list[Tensor] = field(default_factory=list)


@dataclass(frozen=True)
class TextKeys:
    """The first `zero_rows` rows of the batch have all-zero text; these are the keys and values of the rest."""

    zero_rows: int
    keys: Tensor
    values: Tensor


@dataclass(frozen=True)
class Skipped:
    """The layer adds nothing, not even its output bias."""


class StreamEnded(Exception):
    """The last tap has been read, so the rest of the network has nothing to add."""


Wiring = Sequence[Extension] | Tap | TextKeys | Skipped | None


def wiring_of(layer: Attention) -> Wiring:
    return getattr(layer, _SLOT, None)


@contextmanager
def wired(layers: Sequence[Attention], wirings: Sequence[Wiring]) -> Iterator[None]:
    before = [wiring_of(layer) for layer in layers]
    for layer, wiring in zip(layers, wirings, strict=True):
        setattr(layer, _SLOT, wiring)
    try:
        yield
    finally:
        for layer, wiring in zip(layers, before, strict=True):
            setattr(layer, _SLOT, wiring)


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


def _attend(heads: int, query: Tensor, keys: Tensor, values: Tensor, zero_keys: int = 0) -> Tensor:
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
    return _attend(heads, query, keys, values, extension.zero_keys)


class ExtendedSelfAttention:
    """The processor of every `attn1`."""

    def __call__(
        self,
        attn: Attention,
        hidden_states: Tensor,  # [batch, tokens, channels]
        encoder_hidden_states: Tensor | None = None,
        attention_mask: Tensor | None = None,
    ) -> Tensor:
        wiring = wiring_of(attn)
        if isinstance(wiring, Tap) and not wiring.projected:
            _keep(wiring, hidden_states)
        keys, values = attn.to_k(hidden_states), attn.to_v(hidden_states)
        if isinstance(wiring, Tap) and wiring.projected:
            _keep(wiring, keys, values)
        query = attn.to_q(hidden_states)
        extensions = wiring if isinstance(wiring, Sequence) else [Extension(len(query))]
        extensions = [
            run if run.features is None else Extension(run.rows, attn.to_k(run.features), attn.to_v(run.features))
            for run in extensions
        ]
        rows = [extension.rows for extension in extensions]
        runs = zip(query.split(rows), keys.split(rows), values.split(rows), extensions, strict=True)
        attended = [extended_attention(attn.heads, *run) for run in runs]
        return attn.to_out[0](torch.cat(attended) if len(attended) > 1 else attended[0])


def _keep(tap: Tap, *tensors: Tensor) -> None:
    if not tap.kept:  # gradient checkpointing comes by a second time
        tap.kept.extend(tensors)
    if tap.last:
        raise StreamEnded


class TextCrossAttention:
    """The processor of every `attn2`."""

    def __call__(
        self,
        attn: Attention,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor | None = None,
        attention_mask: Tensor | None = None,
    ) -> Tensor:
        text = wiring_of(attn)
        if isinstance(text, Skipped):
            return hidden_states.new_zeros(())
        if not isinstance(text, TextKeys):
            text = TextKeys(0, attn.to_k(encoder_hidden_states), attn.to_v(encoder_hidden_states))
        blank, with_text = hidden_states[: text.zero_rows], hidden_states[text.zero_rows :]
        if len(with_text):
            with_text = attn.to_out[0](_attend(attn.heads, attn.to_q(with_text), text.keys, text.values))
        # Zero text has zero values, which leaves only the output bias.
        return (
            torch.cat([attn.to_out[0].bias.to(with_text.dtype).expand_as(blank), with_text])
            if len(blank)
            else with_text
        )
