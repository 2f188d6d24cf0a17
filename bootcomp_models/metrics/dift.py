"""Diffusion features (Tang et al., DIFT), which MP-LPIPS was first defined with."""

from typing import Any

import torch
from PIL import Image
from torch import Tensor

from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.files.hub import Model
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.loading import Device

_TIMESTEP, _UP_BLOCK, _DRAWS = 41, 2, 8


class Dift:
    """A `Matcher` on any Stable Diffusion base: an up block's output for the slightly noised picture."""

    def __init__(self, base: Model, device: Device = None) -> None:
        backbone: Any = Backbone.load(base, device=device)  # of the UNet family
        self._network, self._scheduler = backbone.network(), backbone.scheduler(zero_snr=False)
        self._encode, self._text = backbone.encode, backbone.text([""] * _DRAWS)

    @torch.no_grad()
    def __call__(self, image: Image.Image) -> Tensor:
        clean = self._encode(to_tensor([image]))
        noise = torch.randn(_DRAWS, *clean.shape[1:], generator=torch.Generator().manual_seed(0)).to(clean)
        timesteps, outputs = torch.full((_DRAWS,), _TIMESTEP, device=clean.device), list[Tensor]()
        blocks = self._network.model.up_blocks
        with blocks[min(_UP_BLOCK, len(blocks) - 2)].register_forward_hook(lambda *call: outputs.append(call[-1])):
            self._network(self._scheduler.add_noise(clean, noise, timesteps), timesteps, self._text)
        return outputs[0].float().mean(dim=0)
