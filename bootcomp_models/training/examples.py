"""What both trainings learn from, and the cache that encodes each picture and prompt only once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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
from bootcomp_models.diffusion.backbones.text import Text, TextEncoder
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import written_aside
from bootcomp_models.images import reduced
from bootcomp_models.pixels import to_tensor
from bootcomp_models.settings import Size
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

    def latents(self, picture: str, size: Size | None = None) -> Tensor:
        return load_file(encoding_file(self.folder, "picture", picture))[_name(size)].float()

    def text(self, prompt: str) -> Text:
        stored = load_file(encoding_file(self.folder, "prompt", prompt))
        return Text(stored["context"][None].float(), stored["pooled"][None].float())

    @torch.no_grad()
    def fill(
        self,
        backbone: Backbone,
        pictures: Sequence[str],
        prompts: Sequence[str],
        load: PictureLoader,
        sizes: Mapping[str, Collection[Size | None]] | None = None,
    ) -> None:
        """Encode those that are not here yet. `sizes` has each picture's, where None is the working size."""
        missing = defaultdict(list)
        for key in pictures:
            for size in {*sizes[key]} if sizes else {None}:
                if _name(size) not in self._stored(key):
                    missing[size].append(key)
        for size, keys in ((each, batch) for each in missing for batch in _in_batches("picture", missing[each])):
            pixels = to_tensor([reduced(picture, size) for picture in load(keys)])
            for key, latents in zip(keys, backbone.encode(pixels), strict=True):
                if not latents.isfinite().all():
                    raise BootCompError(
                        f"The VAE gave non-finite values for picture {key}. Use a VAE that works in {backbone.dtype}."
                    )
                self._save("picture", key, **self._stored(key), **{_name(size): latents})
        shortest = backbone.text.length("")
        for keys in _in_batches("prompt", [each for each in prompts if not self._has(each, backbone.text, shortest)]):
            for key, text in zip(keys, backbone.text.encode_each(keys), strict=True):
                self._save("prompt", key, context=text.context[0], pooled=text.pooled[0])

    def _stored(self, picture: str) -> dict[str, Tensor]:
        return load_file(path) if (path := encoding_file(self.folder, "picture", picture)).exists() else {}

    def _has(self, prompt: str, encoder: TextEncoder, shortest: int) -> bool:
        """Earlier versions stored long prompts cut short, so the files of those are opened and checked."""
        path = encoding_file(self.folder, "prompt", prompt)
        if not path.exists() or (length := encoder.length(prompt)) == shortest:
            return path.exists()
        with safe_open(path, "pt") as stored:
            return stored.get_slice("context").get_shape()[0] == length

    def _save(self, kind: str, key: str, **tensors: Tensor) -> None:
        with written_aside(encoding_file(self.folder, kind, key)) as aside:
            save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, aside)


def _name(size: Size | None) -> str:
    return "latents at {}x{}".format(*size) if size else "latents"


def _in_batches(kind: str, keys: Sequence[str]) -> Iterator[Sequence[str]]:
    return batched(tqdm(keys, f"encoding {kind}s", unit=kind, delay=1), _BATCH)
