"""The demo's two CLIP text encoders, untrained, with a tokenizer that has one token for each of the world's words."""

from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer

from bootcomp_models.diffusion.backbones.unet.text import ClipEncoders
from bootcomp_models.text.categories import SPELLINGS
from bootcomp_models.world.cast import BACKDROPS

CONTEXT_CHANNELS, POOLED_CHANNELS = 48, 32
_TOKENS = 24
_WORDS = " ".join(["a model wearing and backdrop product photo of lower", *SPELLINGS, *BACKDROPS]).split()


def _tokenizer() -> CLIPTokenizer:
    """Merges join letters from the end of a word, where CLIP's end-of-word mark keeps words from clashing."""
    letters = sorted(ByteLevel.alphabet())
    merges: dict[tuple[str, str], None] = {}
    for word in _WORDS:
        merges.update({(word[start], f"{word[start + 1 :]}</w>"): None for start in range(len(word) - 2, -1, -1)})
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), *("".join(merge) for merge in merges)]
    vocabulary = {token: index for index, token in enumerate([*tokens, "<|startoftext|>", "<|endoftext|>"])}
    return CLIPTokenizer(vocab=vocabulary, merges=list(merges), model_max_length=_TOKENS)


def untrained_text_encoder() -> ClipEncoders:
    tokenizer = _tokenizer()

    def config(channels: int) -> CLIPTextConfig:
        return CLIPTextConfig(
            vocab_size=len(tokenizer),
            hidden_size=channels,
            intermediate_size=2 * channels,
            projection_dim=POOLED_CHANNELS,
            num_hidden_layers=2,
            num_attention_heads=2,
            max_position_embeddings=_TOKENS,
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
        )

    first, second = CLIPTextModel(config(16)), CLIPTextModelWithProjection(config(CONTEXT_CHANNELS - 16))
    for encoder in (first, second):
        # SDXL reads the hidden states before any final norm, so words must start at full size.
        encoder.get_input_embeddings().weight.data.normal_()
    return ClipEncoders([tokenizer, tokenizer], [first, second])
