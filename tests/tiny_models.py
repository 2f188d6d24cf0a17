"""Seeded random-weight models of the real architectures, saved as the real ones are."""

import torch
import torchvision
from diffusers import (
    AutoencoderKL,
    ControlNetModel,
    EulerDiscreteScheduler,
    PNDMScheduler,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BitImageProcessor,
    CLIPVisionConfig,
    CLIPVisionModelWithProjection,
    Dinov2Config,
    Dinov2Model,
    Idefics3Config,
    Idefics3ForConditionalGeneration,
    Idefics3ImageProcessor,
    Idefics3Processor,
    PreTrainedTokenizerFast,
    SiglipConfig,
    SiglipImageProcessor,
    SiglipModel,
)

from bootcomp_models.world.pretraining.language import untrained_text_encoder

SMALL = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
SCHEDULE = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012, "steps_offset": 1}


def unet(family, **changes):
    shared = {
        **changes,
        "block_out_channels": (8, 16),
        "layers_per_block": 1,
        "norm_num_groups": 2,
        "attention_head_dim": 2,
    }
    if family == "sd15":
        return UNet2DConditionModel(
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
            cross_attention_dim=16,
            **shared,
        )
    return UNet2DConditionModel(
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        transformer_layers_per_block=(1, 2),
        cross_attention_dim=48,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=4,
        projection_class_embeddings_input_dim=56,
        **shared,
    )


def vae(folder):
    network = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(8,) * 4,
        norm_num_groups=2,
    )
    network.quant_conv.weight.data *= 40  # latents of about unit size, so that what a picture shows matters
    network.save_pretrained(folder)


def base(folder, family):
    text = untrained_text_encoder()
    for suffix, tokenizer, encoder in zip(
        ["", "_2"][: 1 + (family == "sdxl")], text.tokenizers, text.encoders, strict=False
    ):
        tokenizer.save_pretrained(folder / f"tokenizer{suffix}")
        encoder.save_pretrained(folder / f"text_encoder{suffix}")
    vae(folder / "vae")
    unet(family).save_pretrained(folder / "unet")
    scheduler = EulerDiscreteScheduler if family == "sdxl" else PNDMScheduler
    scheduler(timestep_spacing="leading", **SCHEDULE).save_pretrained(folder / "scheduler")


def checkpoint(folder, family):
    """In the authors' layout, with no card."""
    for part in ("decomp", "comp"):
        unet(family).save_pretrained(folder / part)


def add_ons(folder, family):
    """A ControlNet, an IP-Adapter with its image encoder, and a LoRA of the UNet and the first text encoder."""
    from peft import LoraConfig, get_peft_model_state_dict

    network, text = unet(family), untrained_text_encoder().encoders[0]
    controlnet = ControlNetModel.from_unet(network, conditioning_embedding_out_channels=(4,) * 4)
    for weight in controlnet.parameters():
        if not weight.any():  # its output layers start at zero
            torch.nn.init.normal_(weight, std=0.2)
    controlnet.save_pretrained(folder / "controlnet")

    config = CLIPVisionConfig(image_size=32, patch_size=8, projection_dim=8, **SMALL)
    CLIPVisionModelWithProjection(config).save_pretrained(folder / "image_encoder")
    channels = network.config.cross_attention_dim
    shapes = {
        "proj.weight": (4 * channels, 8),
        "proj.bias": (4 * channels,),
        "norm.weight": (channels,),
        "norm.bias": (channels,),
    }
    shapes = {f"image_proj.{name}": shape for name, shape in shapes.items()}
    for index, name in enumerate(network.attn_processors):
        if "attn2" in name:
            width = network.get_submodule(name.removesuffix(".processor")).query_dim
            shapes |= {f"ip_adapter.{index}.to_{kind}_ip.weight": (width, channels) for kind in "kv"}
    save_file({name: torch.randn(shape) / 2 for name, shape in shapes.items()}, folder / "ip_adapter.safetensors")

    network.add_adapter(LoraConfig(r=2, target_modules=["to_k", "to_v", "to_q"], init_lora_weights=False))
    text.add_adapter(LoraConfig(r=2, target_modules=["v_proj"], init_lora_weights=False))
    StableDiffusionPipeline.save_lora_weights(
        folder, get_peft_model_state_dict(network), get_peft_model_state_dict(text)
    )


def inpainter(folder):
    base(folder, "sdxl")
    unet("sdxl", in_channels=9).save_pretrained(folder / "unet")


def dinov2(folder):
    Dinov2Model(Dinov2Config(image_size=28, mlp_ratio=2, **SMALL)).save_pretrained(folder)
    BitImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 28, "width": 28}).save_pretrained(folder)


def alexnet(folder):
    folder.mkdir()
    save_file(torchvision.models.alexnet().features.state_dict(prefix="features."), folder / "model.safetensors")


def word_tokenizer(words, **special):
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token=words[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token=words[0], pad_token=words[1], **special)


def siglip(folder):
    words = ["<unk>", "<pad>", "a", "product", "photo", "of", "skirt", "pants", "hat", "dress", "belt"]
    text = {"vocab_size": len(words), "max_position_embeddings": 8, "bos_token_id": 0, "eos_token_id": 1, **SMALL}
    SiglipModel(SiglipConfig(text_config=text, vision_config={"image_size": 32, **SMALL})).save_pretrained(folder)
    SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    word_tokenizer(words).save_pretrained(folder)


def smolvlm(folder):
    marks = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
    tokenizer = word_tokenizer(["<unk>", "<pad>", *marks, *(f"word{n}" for n in range(200))])
    Idefics3Processor(
        Idefics3ImageProcessor(size={"longest_edge": 32}, max_image_size={"longest_edge": 32}),
        tokenizer,
        image_seq_len=4,
        chat_template="<image>{{ messages[0]['content'][1]['text'] }}",
    ).save_pretrained(folder)
    config = Idefics3Config(
        vision_config={"image_size": 32, "patch_size": 8, **SMALL},
        text_config={"model_type": "llama", "vocab_size": len(tokenizer), "pad_token_id": 1, **SMALL},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=1,
    )
    Idefics3ForConditionalGeneration(config).save_pretrained(folder)


def dreamsim(folder):
    """The cache of DreamSim's smallest variant. The package fixes its size, a ViT-B/32."""
    from dreamsim.config import dreamsim_args
    from dreamsim.feature_extraction.vision_transformer import vit_base
    from dreamsim.model import PerceptualModel
    from peft import LoraConfig, get_peft_model

    folder.mkdir()
    network = vit_base(patch_size=32)
    network.pos_drop = torch.nn.LayerNorm(768)
    state = {**network.state_dict(), "proj": torch.randn(768, 512) / 28}
    torch.save({"state_dict": state}, folder / "open_clip_vitb32_pretrain.pth.tar")
    model = PerceptualModel(**dreamsim_args["model_config"]["open_clip_vitb32"], device="cpu", load_dir=str(folder))
    adapter = LoraConfig(r=2, lora_alpha=1, target_modules=["qkv"], init_lora_weights=False)
    get_peft_model(model, adapter).save_pretrained(folder / "open_clip_vitb32_single_lora")


def torch_home(folder):
    """A cache that holds the standard FID's Inception."""
    from unittest.mock import patch

    from torch_fidelity import feature_extractor_inceptionv3 as inception

    kind = inception.FeatureExtractorInceptionV3
    with patch.object(inception, "load_state_dict_from_url"), patch.object(kind, "load_state_dict"):
        network = kind("inception-v3-compat", ["2048"])
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):  # the default scale fades to constant features
            torch.nn.init.kaiming_normal_(module.weight)
    (files := folder / "hub" / "checkpoints").mkdir(parents=True)
    torch.save(network.state_dict(), files / inception.URL_INCEPTION_V3.rpartition("/")[2])


BUILDERS = {
    "sdxl": lambda folder: base(folder, "sdxl"),
    "generator": lambda folder: base(folder, "sdxl"),
    "sd15": lambda folder: base(folder, "sd15"),
    "sdxl-checkpoint": lambda folder: checkpoint(folder, "sdxl"),
    "sd15-checkpoint": lambda folder: checkpoint(folder, "sd15"),
    **{
        builder.__name__: builder
        for builder in (vae, dinov2, siglip, smolvlm, dreamsim, torch_home, alexnet, inpainter)
    },
    "sdxl-add-ons": lambda folder: add_ons(folder, "sdxl"),
    "sd15-add-ons": lambda folder: add_ons(folder, "sd15"),
}


def build(root, name):
    if not (folder := root / name).exists():
        torch.manual_seed(list(BUILDERS).index(name))
        BUILDERS[name](folder)
    return folder
