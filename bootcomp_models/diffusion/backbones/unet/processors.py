"""A UNet's attention processors: extended self-attention, and cross-attention to text that was projected in advance.

The processors are stateless and take no arguments, because diffusers rebuilds processors when it loads an adapter.
What a layer should do is held on its `Attention` module; with nothing there, it is an ordinary layer.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from diffusers.models.attention_processor import Attention
from torch import Tensor

from bootcomp_models.diffusion.attention import Extension, attend, extended_attention

_SLOT = "bootcomp_wiring"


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


class ExtendedSelfAttention:
    """The processor of every `attn1`. Hidden states are [batch, tokens, channels]."""

    def __call__(self, attn: Attention, hidden_states: Tensor, **_: object) -> Tensor:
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

    def __call__(self, attn: Attention, hidden_states: Tensor, encoder_hidden_states: Tensor, **_: object) -> Tensor:
        text = wiring_of(attn)
        if isinstance(text, Skipped):
            return hidden_states.new_zeros(())
        if not isinstance(text, TextKeys):
            text = TextKeys(0, attn.to_k(encoder_hidden_states), attn.to_v(encoder_hidden_states))
        blank, rest = hidden_states[: text.zero_rows], hidden_states[text.zero_rows :]
        if len(rest):
            rest = attn.to_out[0](attend(attn.heads, attn.to_q(rest), text.keys, text.values))
        # Zero text has zero values, which leaves only the output bias.
        return torch.cat([attn.to_out[0].bias.to(rest.dtype).expand_as(blank), rest]) if len(blank) else rest
