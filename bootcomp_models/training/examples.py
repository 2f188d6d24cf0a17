"""What both trainings learn from, and the cache that encodes each picture and prompt only once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.backbones.unet.text import Text
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import written_aside
from bootcomp_models.pixels import to_tensor
from bootcomp_models.training.encoding_files import encoding_file

PictureLoader = Callable[[Sequence[str]], Sequence[Image.Image]]
"""Gives the pictures with these keys, at the working size."""

_BATCH = 16


@dataclass(frozen=True)
class Example:
    """Draw `target` from `prompt` and the references. Pictures are named by keys that stand for their content."""

    target: str
    prompt: str
    references: tuple[tuple[str, str], ...]  # category and picture: one segment, or an outfit's garments


@dataclass(frozen=True)
class Encodings:
    """One small file for each picture and prompt. A folder must serve one VAE, text encoder and working size."""

    folder: Path

    def latents(self, picture: str) -> Tensor:
        return load_file(self._file("picture", picture))["latents"].float()

    def text(self, prompt: str) -> Text:
        stored = load_file(self._file("prompt", prompt))
        return Text(stored["context"][None].float(), stored["pooled"][None].float())

    @torch.no_grad()
    def fill(self, backbone: Backbone, pictures: Sequence[str], prompts: Sequence[str], load: PictureLoader) -> None:
        """Encode those that are not here yet."""
        for keys in _in_batches("picture", [key for key in pictures if not self._file("picture", key).exists()]):
            for key, latents in zip(keys, backbone.encode(to_tensor(load(keys))), strict=True):
                if not latents.isfinite().all():
                    raise BootCompError(
                        f"The VAE gave non-finite values for the picture {key}. Use one that suits {backbone.dtype}."
                    )
                self._save("picture", key, latents=latents)
        for keys in _in_batches(
            "prompt", [each for each in prompts if self._length(each) != backbone.text.length(each)]
        ):
            text = backbone.text(keys)
            for key, context, pooled in zip(keys, text.context, text.pooled, strict=True):
                self._save("prompt", key, context=context[: backbone.text.length(key)], pooled=pooled)

    def _file(self, kind: str, key: str) -> Path:
        return encoding_file(self.folder, kind, key)

    def _length(self, prompt: str) -> int:
        """The tokens that are stored for it."""
        if not (path := self._file("prompt", prompt)).exists():
            return 0
        with safe_open(path, "pt") as stored:
            return stored.get_slice("context").get_shape()[0]

    def _save(self, kind: str, key: str, **tensors: Tensor) -> None:
        with written_aside(self._file(kind, key)) as aside:
            save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, aside)


def _in_batches(kind: str, keys: Sequence[str]) -> Iterator[Sequence[str]]:
    with tqdm(total=len(keys), desc=f"encoding {kind}s", unit=kind, disable=not keys) as bar:
        for batch in batched(keys, _BATCH):
            yield batch
            bar.update(len(batch))
