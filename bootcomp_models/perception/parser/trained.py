"""A parser that BootComp trained. Its labels are categories and parts of the body."""

import json
from collections.abc import Sequence
from typing import Any

from PIL import Image

from bootcomp_models.files.hub import Model
from bootcomp_models.images import fitted_box

MODEL_TYPE = "bootcomp-parser"


class Trained:
    @staticmethod
    def label_names(model: Model, download: bool) -> dict[int, str]:
        config = json.loads((model.locate(download=download) / "config.json").read_bytes())
        return dict(enumerate(config["id2label"].values())) if config.get("model_type") == MODEL_TYPE else {}

    def __init__(self, model: Model, device: Any) -> None:
        from bootcomp_models.perception.parser.network import ParserNetwork
        from bootcomp_models.runtime.loading import pick_device

        with model.loading():
            self._network = ParserNetwork.load(model.locate())
        self._network.to(pick_device(device))

    def __call__(self, photos: Sequence[Image.Image]) -> list[Any]:
        from torch.nn.functional import interpolate

        network, maps = self._network, []
        for photo in photos:
            left, top, right, bottom = fitted_box(photo.size, network.height, network.width, "auto")
            chances = network.chances(photo)[None, :, top:bottom, left:right]
            labels = interpolate(chances, (photo.height, photo.width), mode="bilinear")[0].max(dim=0).indices
            maps.append(labels.byte().cpu().numpy())
        return maps
