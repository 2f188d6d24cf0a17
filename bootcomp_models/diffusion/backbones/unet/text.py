"""Turns prompts into a UNet's text conditioning, for SDXL's two encoders or SD 1.5's one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from bootcomp_models.diffusion.backbones.text import Text, TextEncoder
from bootcomp_models.text.prompts import check_prompt_length, well_formed


class ClipEncoders(TextEncoder):
    def __init__(self, tokenizers: Sequence[Any], encoders: Sequence[nn.Module]) -> None:
        super().__init__(negative_is_zero=len(encoders) == 2)
        self.tokenizers = tokenizers
        self.encoders: Any = nn.ModuleList(encoders)

    @property
    def channels(self) -> int:
        return sum(each.config.hidden_size for each in self.encoders)

    def tokenize(self, prompt: str) -> Tensor:
        """[tokenizers, chunks, tokens]. CLIP reads 77 tokens at once, so a longer prompt is read in chunks.

        Empty ones bring their number up to a power of two, so that any prompt's length divides a longer one's.
        """
        check_prompt_length(prompt)
        room = min(self.tokenizers[0].model_max_length, self.encoders[0].config.max_position_embeddings) - 2
        prompt = well_formed(prompt)
        whole = [each(prompt, add_special_tokens=False, verbose=False).input_ids for each in self.tokenizers]
        count = 2 ** ((max(1, *map(len, whole)) - 1) // room).bit_length()

        def framed(tokenizer: Any, ids: list[int]) -> list[list[int]]:
            start, end, pad = tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id
            chunks = (ids[chunk * room : (chunk + 1) * room] for chunk in range(count))
            return [[start, *chunk, end, *[pad] * (room - len(chunk))] for chunk in chunks]

        return torch.tensor([*map(framed, self.tokenizers, whole)])

    def length(self, prompt: str) -> int:
        return self.tokenize(prompt)[0].numel()

    def encode_each(self, prompts: Sequence[str]) -> list[Text]:
        """A prompt's pooled vector is that of its first chunk."""
        chunks = [*map(self.tokenize, prompts)]
        outputs = [
            encoder(tokens.to(encoder.device), output_hidden_states=True)
            for encoder, tokens in zip(self.encoders, torch.cat(chunks, dim=1), strict=True)
        ]
        if len(outputs) == 1:
            context = outputs[0].last_hidden_state
            pooled = context.new_zeros(len(context), 0)
        else:
            context = torch.cat([output.hidden_states[-2] for output in outputs], dim=-1)
            pooled = outputs[1].text_embeds
        counts = [each.shape[1] for each in chunks]
        pieces = zip(context.split(counts), pooled.split(counts), strict=True)
        return [Text(own.flatten(0, 1)[None], vectors[:1]) for own, vectors in pieces]
