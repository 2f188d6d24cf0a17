"""The network of a trained parser: a few small heads on a frozen DINOv2."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from bootcomp_models.images import fit_image
from bootcomp_models.perception.parser.tidying import tidy
from bootcomp_models.perception.parser.trained import MODEL_TYPE
from bootcomp_models.pixels import to_tensor

SCALE = 4  # the head labels this many pixels along each side of a patch

_DEPTHS = (1 / 2, 2 / 3, 5 / 6, 1)  # of the backbone's layers that the head reads
_WIDTH, _BLOCKS, _DETAIL = 128, 2, 16
_HEADS = 3  # one overfits a few hundred photos, and each does so in its own way
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, which DINOv2 expects
_WEIGHTS = "model.safetensors"


def _as_grid(tokens: Tensor, rows: int) -> Tensor:
    return tokens.unflatten(1, (rows, -1)).permute(0, 3, 1, 2)


class Head(nn.Module):
    """Attention over the whole person tells a dress from a skirt, and the photo's own pixels sharpen the edges."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int, labels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))
        self.project, self.place = nn.Linear(channels, _WIDTH), nn.Conv2d(_WIDTH, _WIDTH, 5, padding=2, groups=_WIDTH)
        options: dict[str, Any] = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        blocks = (nn.TransformerEncoderLayer(_WIDTH, _WIDTH // 64, 2 * _WIDTH, **options) for _ in range(_BLOCKS))
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(_WIDTH))
        self.classify, self.attend, self.vote = (nn.Linear(_WIDTH, labels) for _ in range(3))
        self.unfold = nn.Linear(_WIDTH, _DETAIL * SCALE**2)
        self.look = nn.Sequential(nn.Conv2d(3, _DETAIL, 3, padding=1), nn.GELU())
        self.refine = nn.Sequential(
            nn.Conv2d(labels + 2 * _DETAIL, 32, 3, padding=1), nn.GELU(), nn.Conv2d(32, labels, 3, padding=1)
        )

    def forward(self, features: Tensor, pixels: Tensor, kept: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The logits of each pixel's label, and of whether each label is in the photo at all.

        `features` is [photos, 1 + patches, channels], and `kept` is the dropout of each photo's channels.
        Both it and the normalisation are folded into the weights, which are far smaller than the features.
        """
        weight = self.project.weight / self.deviation
        weight = weight.expand(len(features), -1, -1) if kept is None else weight * kept[:, None]
        tokens = torch.baddbmm((self.project.bias - weight @ self.mean)[:, None], features, weight.mT)
        grid = _as_grid(tokens[:, 1:], rows := pixels.shape[2] // SCALE)
        tokens = self.blocks(torch.cat([tokens[:, :1], (grid + self.place(grid)).flatten(2).mT], dim=1))
        presence = (self.attend(tokens).softmax(dim=1) * self.vote(tokens)).sum(dim=1)
        coarse = _as_grid(self.classify(tokens[:, 1:]), rows) + F.logsigmoid(presence)[..., None, None]
        coarse = F.interpolate(coarse, scale_factor=SCALE, mode="bilinear")
        detail = F.pixel_shuffle(_as_grid(self.unfold(tokens[:, 1:]), rows), SCALE)
        seen = torch.cat([coarse.softmax(dim=1), self.look(pixels), detail], dim=1)
        return (coarse + self.refine(seen.contiguous(memory_format=torch.channels_last))).contiguous(), presence


class ParserNetwork(nn.Module):
    def __init__(self, backbone: Any, labels: Sequence[str], height: int, width: int) -> None:
        super().__init__()
        self.backbone, self.labels, self.height, self.width = backbone, [*labels], height, width
        self.heads = nn.ModuleList(Head(len(_DEPTHS) * backbone.config.hidden_size, len(labels)) for _ in range(_HEADS))
        self.rows, self.columns = (side // backbone.config.patch_size for side in (height, width))

    @torch.no_grad()
    def encode(self, photos: Sequence[Image.Image]) -> tuple[Tensor, Tensor]:
        """What the head reads: the backbone's features, in 16 bits as they are cached, and the photos made small."""
        pixels = to_tensor([fit_image(each, self.height, self.width, "auto") for each in photos]).to(
            self.backbone.device
        )
        mean, deviation = (pixels.new_tensor(each)[:, None, None] for each in (_MEAN, _DEVIATION))
        states = self.backbone(((pixels + 1) / 2 - mean) / deviation, output_hidden_states=True).hidden_states
        layers = [self.backbone.layernorm(states[round(depth * (len(states) - 1))]) for depth in _DEPTHS]
        small = F.interpolate(pixels, (SCALE * self.rows, SCALE * self.columns), mode="bilinear", antialias=True)
        return torch.cat(layers, dim=-1).half(), small.half()

    @torch.no_grad()
    def chances(self, photo: Image.Image) -> Tensor:
        """[labels, height, width] for the fitted photo: the consensus of every head, on it and on its mirror image."""
        features, pixels = (each.float() for each in self.encode([photo, ImageOps.mirror(photo)]))
        plain, mirrored = torch.stack([head(features, pixels)[0] for head in self.heads]).mean(dim=0)
        chances = ((plain + mirrored.flip(-1)) / 2).softmax(dim=0)
        tidy(chances, self.labels, features[0, 1:].chunk(len(_DEPTHS), dim=1)[1])
        return F.interpolate(chances[None], (self.height, self.width), mode="bilinear")[0]

    def save(self, folder: Path) -> None:
        config = {
            "model_type": MODEL_TYPE,
            "id2label": dict(enumerate(self.labels)),
            "height": self.height,
            "width": self.width,
            "backbone": {**self.backbone.config.to_diff_dict(), "_name_or_path": ""},
        }
        (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
        save_file({name: each.contiguous() for name, each in self.state_dict().items()}, folder / _WEIGHTS)

    @classmethod
    def load(cls, folder: Path) -> Self:
        config = json.loads((folder / "config.json").read_bytes())
        with torch.device("meta"):
            backbone = AutoModel.from_config(AutoConfig.for_model(**config["backbone"]))
            network = cls(backbone, [*config["id2label"].values()], config["height"], config["width"])
        network.load_state_dict(load_file(folder / _WEIGHTS), assign=True)
        return network.requires_grad_(False).eval()
