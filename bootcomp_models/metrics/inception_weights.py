"""Where the standard FID's Inception is: in torch's cache, as torch-fidelity keeps it."""

import os
from pathlib import Path

_NAME = "weights-inception-2015-12-05-6726825d.pth"


def inception_file() -> Path:
    """Downloads it the first time. Only that imports torch."""
    cache = Path(os.environ.get("TORCH_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torch"))
    if not (path := cache.expanduser() / "hub" / "checkpoints" / _NAME).exists():
        from torch.hub import download_url_to_file
        from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3

        path.parent.mkdir(parents=True, exist_ok=True)
        download_url_to_file(URL_INCEPTION_V3, str(path), hash_prefix=path.stem.rpartition("-")[2])
    return path
