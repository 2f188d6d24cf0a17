"""What sampling and training ask of a denoising network, whatever its family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from torch import Tensor, nn

from bootcomp_models.diffusion.acceleration import Choice, Predict, compile_blocks, earns_compilation
from bootcomp_models.diffusion.attention import Extension
from bootcomp_models.diffusion.backbones.text import Text
from bootcomp_models.diffusion.rows import Rows, in_groups
from bootcomp_models.errors import BootCompError
from bootcomp_models.settings import Sampling

References = Sequence[Sequence[Extension]]
"""For each self-attention layer, in execution order, the extensions that cover the batch."""


class Network(nn.Module, ABC):
    """Wraps a stock diffusers model, so that it can read references and attend to them while it denoises.

    Calling it with `(noisy latents, timesteps, text, references, **adapter inputs)` gives its prediction.
    """

    repeated_blocks: ClassVar[tuple[type[nn.Module], ...]]  # the kinds of block to compile
    pixels_per_latent: int  # the VAE's reduction along each side
    layer_widths: list[int]  # the channels of each self-attention layer
    is_inpainter = False  # whether it reads a mask and the masked picture as further channels

    @property
    def model(self) -> Any:
        """The diffusers model, whose weights and config make a checkpoint. It is the only submodule."""
        return next(self.children())

    @abstractmethod
    def features(self, latents: Tensor, text: Text) -> list[Tensor]:
        """The encoder's part: each self-attention layer's input, as [references, tokens, channels]."""

    def read(self, latents: Rows, text: Text) -> Sequence[Rows]:
        """`features` of references that may differ in size. Those of one size share a pass."""
        return in_groups(latents, lambda alike, places: self.features(alike, text[places]))

    @abstractmethod
    def attend_to(self, features: Sequence[Rows], counts: Sequence[int]) -> References:
        """The generator's part: its own keys and values of `features`, of which row i owns the next `counts[i]`."""

    @abstractmethod
    def reference_stream(self, latents: Tensor, like: Text) -> References:
        """The decomposer's keys and values of one reference a row, read with no text. `like` lends only its shape."""

    @abstractmethod
    def freeze_tail(self) -> None:
        """Freeze what runs after the last of `features`. It gets no gradient, which DDP does not allow."""

    @abstractmethod
    def checkpoint_gradients(self, enabled: bool = True) -> None: ...

    @abstractmethod
    def shard_units(self) -> list[nn.Module]:
        """The modules whose weights FSDP gathers one at a time."""

    def conditioned(self, text: Text, references: References, **inputs: Tensor) -> Predict:
        """The prediction at any sampling step. Override it to do only once the work that all steps share."""
        return partial(self, text=text, references=references, **inputs)

    def check_compatible(self, layer_widths: list[int], generator_name: str) -> None:
        if self.layer_widths != layer_widths:
            raise BootCompError(
                f"The garment encoder and the generator '{generator_name}' have different self-attention layers.\n"
                "Use a generator with the same architecture as the model that the encoder was trained from."
            )

    def expect(self, passes: float, size: Sampling, compile: Choice = "auto") -> None:
        """Compiles, if that many passes at that size earn it back."""
        latents = passes * size.height * size.width / self.pixels_per_latent**2
        if earns_compilation(self.model, self.model.device, latents) if compile == "auto" else compile:
            compile_blocks(self.model, self.repeated_blocks)
