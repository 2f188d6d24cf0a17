"""Turns prompts into a denoiser's text conditioning."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Text:
    context: Tensor  # [rows, tokens, channels]
    pooled: Tensor  # [rows, channels]; with no channels, if the base has no pooled vector
    zero_rows: int = 0  # at least this many rows at the start are all zeros

    @staticmethod
    def concatenate(texts: Sequence["Text"]) -> "Text":
        zero_rows = sum(text.zero_rows for text in takewhile(lambda text: text.zero_rows == len(text.context), texts))
        # Attention gives the same for a text as for that text repeated, so a short one needs no padding or mask.
        tokens = max(text.context.shape[1] for text in texts)
        contexts = [text.context.repeat(1, tokens // text.context.shape[1], 1) for text in texts]
        return Text(torch.cat(contexts), torch.cat([text.pooled for text in texts]), zero_rows)

    def __getitem__(self, rows: slice | list[int]) -> "Text":
        return Text(self.context[rows], self.pooled[rows])

    def zeros(self, rows: int) -> "Text":
        context, pooled = (tensor.new_zeros(rows, *tensor.shape[1:]) for tensor in (self.context, self.pooled))
        return Text(context, pooled, rows)

    def to(self, device: torch.device) -> "Text":
        return Text(self.context.to(device), self.pooled.to(device), self.zero_rows)


class TextEncoder(nn.Module, ABC):
    """`negative_is_zero` says whether the base model knows "no text" as zeros, or as the empty prompt."""

    def __init__(self, *, negative_is_zero: bool) -> None:
        super().__init__()
        self._negative_is_zero, self._cached = negative_is_zero, lru_cache(256)(self._without_lora)

    @abstractmethod
    def length(self, prompt: str) -> int:
        """The number of tokens in its conditioning. Of any two prompts' lengths, one must divide the other."""

    @abstractmethod
    def encode_each(self, prompts: Sequence[str]) -> list[Text]:
        """One row for each prompt, at that prompt's own length."""

    def forward(self, prompts: Sequence[str]) -> Text:
        texts = dict(zip(distinct := [*dict.fromkeys(prompts)], self.encode_each(distinct), strict=True))
        return Text.concatenate([texts[prompt] for prompt in prompts])

    def negative(self, rows: int = 1) -> Text:
        return self.cached([""]).zeros(rows) if self._negative_is_zero else self.cached([""] * rows)

    def negatives(self, prompts: Sequence[str]) -> Text:
        """Each distinct one is encoded once. The empty prompt is not taken from the cache, so a LoRA reaches it."""
        is_zero = self._negative_is_zero
        texts = {each: self.negative() if is_zero and not each else self([each]) for each in dict.fromkeys(prompts)}
        return Text.concatenate([texts[prompt] for prompt in prompts])

    def cached(self, prompts: Sequence[str]) -> Text:
        """For the few prompts that name categories. A LoRA is the generator's, so they are read without it."""
        return Text.concatenate([*map(self._cached, prompts)])

    @torch.no_grad()
    def _without_lora(self, prompt: str) -> Text:
        with ExitStack() as stack:
            for layer in self.modules():
                if getattr(layer, "disable_adapters", None) is False:
                    stack.callback(setattr, layer, "_disable_adapters", False)
                    layer._disable_adapters = True  # type: ignore[assignment]
            return self([prompt])
