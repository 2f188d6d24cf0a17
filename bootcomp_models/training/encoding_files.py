"""Where a picture's latents or a prompt's text conditioning is cached. Does not import torch."""

from pathlib import Path

from bootcomp_models.keys import key_of

PREVIEWS = 4  # a training's sample pictures in TensorBoard show its first examples


def encoding_file(folder: Path, kind: str, key: str) -> Path:
    """`kind` is "picture" or "prompt"."""
    name = key_of(f"{kind}/{key}")
    return folder / name[:2] / f"{name}.safetensors"
