"""Turns prompts into a UNet's text conditioning, for SDXL's two encoders or SD 1.5's one."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from bootcomp_models.text.prompts import check_prompt_length, well_formed


@dataclass(frozen=True)
class Text:
    context: Tensor  # [rows, tokens, channels]
    pooled: Tensor  # [rows, channels]; SD 1.5 has no channels here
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


class TextEncoder(nn.Module):
    def __init__(self, tokenizers: Sequence[Any], encoders: Sequence[nn.Module]) -> None:
        super().__init__()
        self.tokenizers = tokenizers
        self.encoders: Any = nn.ModuleList(encoders)
        self._cached = lru_cache(256)(self._without_lora)

    @property
    def channels(self) -> int:
        return sum(each.config.hidden_size for each in self.encoders)

    def _chunks(self, prompt: str) -> Tensor:
        """[tokenizers, chunks, tokens]. CLIP reads 77 tokens at once, so a longer prompt is read in chunks.

        Empty ones bring their number up to a power of two, so that any prompt's length divides a longer one's.
        """
        check_prompt_length(prompt)
        room = min(self.tokenizers[0].model_max_length, self.encoders[0].config.max_position_embeddings) - 2
        whole = [
            each(well_formed(prompt), add_special_tokens=False, verbose=False).input_ids for each in self.tokenizers
        ]
        count = 2 ** ((max(1, *map(len, whole)) - 1) // room).bit_length()

        def framed(tokenizer: Any, ids: list[int]) -> list[int]:
            return [tokenizer.bos_token_id, *ids, tokenizer.eos_token_id, *[tokenizer.pad_token_id] * (room - len(ids))]

        return torch.tensor(
            [
                [framed(tokenizer, ids[chunk * room : (chunk + 1) * room]) for chunk in range(count)]
                for tokenizer, ids in zip(self.tokenizers, whole, strict=True)
            ]
        )

    def length(self, prompt: str) -> int:
        """The tokens of its own conditioning."""
        return self._chunks(prompt)[0].numel()

    def tokenize(self, prompts: Sequence[str]) -> list[Tensor]:
        """For each encoder, the chunks of all the prompts."""
        return [*torch.cat([*map(self._chunks, prompts)], dim=1)]

    def forward(self, prompts: Sequence[str]) -> Text:
        """A prompt's pooled vector is that of its first chunk."""
        chunks = {prompt: self._chunks(prompt) for prompt in dict.fromkeys(prompts)}
        outputs = [
            encoder(tokens.to(encoder.device), output_hidden_states=True)
            for encoder, tokens in zip(self.encoders, torch.cat([*chunks.values()], dim=1), strict=True)
        ]
        if len(outputs) == 1:
            context = outputs[0].last_hidden_state
            pooled = context.new_zeros(len(context), 0)
        else:
            context = torch.cat([output.hidden_states[-2] for output in outputs], dim=-1)
            pooled = outputs[1].text_embeds
        counts = [each.shape[1] for each in chunks.values()]
        texts = {
            prompt: Text(own.flatten(0, 1)[None], vectors[:1])
            for prompt, own, vectors in zip(chunks, context.split(counts), pooled.split(counts), strict=True)
        }
        return Text.concatenate([texts[prompt] for prompt in prompts])

    def negative(self, rows: int = 1) -> Text:
        """What the base model knows as "no text": zeros for SDXL, the empty prompt for SD 1.5."""
        return self.cached([""] * rows) if len(self.encoders) == 1 else self.cached([""]).zeros(rows)

    def negatives(self, prompts: Sequence[str]) -> Text:
        """Each distinct one is encoded once. SD 1.5's empty prompt is encoded too, so that a LoRA reaches it."""
        is_zero = len(self.encoders) == 2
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
