import json

import pytest
import torch
from diffusers import UNet2DConditionModel
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from bootcomp_models.diffusion.attention import Extension, extended_attention
from bootcomp_models.diffusion.backbones.text import Text
from bootcomp_models.diffusion.backbones.unet.network import UNet
from tests import tiny_models

sizes = st.integers(1, 5)


def plain_attention(heads, query, keys, values):
    query, keys, values = (each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in (query, keys, values))
    weights = (query @ keys.mT / query.shape[-1] ** 0.5).softmax(dim=-1)
    return (weights @ values).transpose(1, 2).flatten(2)


@given(rows=sizes, heads=sizes, tokens=sizes, extra=st.integers(0, 9), zeros=st.integers(0, 500), shared=st.booleans())
def test_extended_attention_is_one_softmax_over_all_keys(rows, heads, tokens, extra, zeros, shared):
    torch.manual_seed(0)
    query, keys, values = torch.randn(3, rows, tokens, heads * 4, dtype=torch.float64)
    more = torch.randn(2, 1 if shared else rows, extra, heads * 4, dtype=torch.float64)
    got = extended_attention(heads, query, keys, values, Extension(rows, *more, zero_keys=zeros))
    nothing = query.new_zeros(rows, zeros, heads * 4)
    whole = (
        torch.cat([own, each.expand(rows, -1, -1), nothing], 1) for own, each in zip((keys, values), more, strict=True)
    )
    torch.testing.assert_close(got, plain_attention(heads, query, *whole), atol=1e-12, rtol=0)


@pytest.mark.parametrize("family", ["sdxl", "sd15"])
def test_without_references_the_unet_is_the_stock_one(family):
    torch.manual_seed(0)
    unet = tiny_models.unet(family)
    latents, step = torch.randn(3, 4, 7, 5), torch.tensor(300)
    text = Text(torch.randn(3, 6, unet.config.cross_attention_dim), torch.randn(3, 32))
    text = Text.concatenate([text.zeros(1), text[1:]])
    added = {"text_embeds": text.pooled, "time_ids": torch.tensor([[56.0, 40, 0, 0, 56, 40]] * 3)}
    want = unet(latents, step, text.context, added_cond_kwargs=added).sample
    network, projected = UNet(unet, 8), []
    unet.mid_block.attentions[0].transformer_blocks[0].attn2.to_k.register_forward_hook(
        lambda _, __, keys: projected.append(len(keys))
    )
    predict = network.conditioned(text, [])
    for _ in range(2):
        torch.testing.assert_close(predict(latents, step), want)
    assert projected == [2]  # once, and without the row of zeros


@pytest.fixture(scope="module")
def sdxl(test_data):
    with torch.device("meta"):
        config = json.loads((test_data / "model-configs/sdxl_unet.json").read_text())
        return UNet(UNet2DConditionModel.from_config(config), 8)


def test_the_frozen_tail_of_sdxl_is_what_follows_its_last_self_attention(sdxl):
    sdxl.freeze_tail()
    frozen = sum(weight.numel() for weight in sdxl.parameters() if not weight.requires_grad)
    assert frozen == pytest.approx(25.3e6, abs=0.05e6)


def test_reading_a_reference_stops_at_the_last_self_attention(sdxl):
    latents = torch.empty(1, 4, 96, 72, device="meta")
    text = Text(torch.empty(1, 77, 2048, device="meta"), torch.empty(1, 1280, device="meta"))
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        features = sdxl.features(latents, text)
    assert len(features) == 70
    assert 2.3e12 < counter.get_total_flops() < 2.55e12  # a whole pass is 2.70e12
