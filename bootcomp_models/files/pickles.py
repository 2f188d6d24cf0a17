"""Reads weights in torch's own format, a pickle, without running any code that a file may hold."""

import hashlib
import io
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

# Torch cannot read its format from before 1.6 with `weights_only`. These published files have that format, and are
# known to hold only tensors.
KNOWN_FILES = {
    "df73285e35b22355a2df87cdb6b70b343713b667eddbda73e1977e0c860835c0": "the AlexNet heads of LPIPS 0.1",
    "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868": "the VGG heads of LPIPS 0.1",
    "f5e65c96230b7f6ca995691647d482237e4cab8a50c5c4a5784f219ef0748218": "the channel weights of DISTS",
    "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2": "the Inception of the standard FID",
}
_FORCED = "TORCH_FORCE_WEIGHTS_ONLY_LOAD"


def load_pickle(path: Path) -> Any:
    data = path.read_bytes()  # once, so that the bytes that are checked are the bytes that are loaded
    is_known = hashlib.sha256(data).hexdigest() in KNOWN_FILES
    try:
        return torch.load(io.BytesIO(data), "cpu", weights_only=not is_known)
    except pickle.UnpicklingError:
        raise ValueError(f"{path} is not the published file and could run code. Download it again") from None


@contextmanager
def weights_only() -> Iterator[None]:
    """For a library that calls `torch.load` itself, whatever it asks for."""
    before = os.environ.get(_FORCED, "0")
    os.environ[_FORCED] = "1"
    try:
        yield
    finally:
        os.environ[_FORCED] = before
