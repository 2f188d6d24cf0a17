"""What both trainings learn from, and the cache that encodes each picture and prompt only once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from bootcomp_models.atomic import written_aside
from bootcomp_models.backbone import Backbone
from bootcomp_models.errors import BootCompError
from bootcomp_models.pixels import to_tensor
from bootcomp_models.text import Text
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
        return load_file(encoding_file(self.folder, "picture", picture))["latents"].float()

    def text(self, prompt: str) -> Text:
        stored = load_file(encoding_file(self.folder, "prompt", prompt))
        return Text(stored["context"][None].float(), stored["pooled"][None].float())

    @torch.no_grad()
    def fill(self, backbone: Backbone, pictures: Sequence[str], prompts: Sequence[str], load: PictureLoader) -> None:
        """Encode those that are not here yet."""
        for keys in self._lacking("picture", pictures):
            for key, latents in zip(keys, backbone.encode(to_tensor(load(keys))), strict=True):
                if not latents.isfinite().all():
                    raise BootCompError(
                        f"The VAE gave non-finite values for the picture {key}. Use one that suits {backbone.dtype}."
                    )
                self._save("picture", key, latents=latents)
        for keys in self._lacking("prompt", prompts):
            text = backbone.text(keys)
            for key, context, pooled in zip(keys, text.context, text.pooled, strict=True):
                self._save("prompt", key, context=context, pooled=pooled)

    def _lacking(self, kind: str, keys: Sequence[str]) -> Iterator[Sequence[str]]:
        lacking = [key for key in keys if not encoding_file(self.folder, kind, key).exists()]
        with tqdm(total=len(lacking), desc=f"encoding {kind}s", unit=kind, disable=not lacking) as bar:
            for batch in batched(lacking, _BATCH):
                yield batch
                bar.update(len(batch))

    def _save(self, kind: str, key: str, **tensors: Tensor) -> None:
        with written_aside(encoding_file(self.folder, kind, key)) as aside:
            save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, aside)
