"""Low-rank adapters (Hu et al., 2021) as a way to train the decomposer and the encoder, in peft's layout."""

import json
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.hub import ADAPTER, Model, format_in

_FILE = "adapter_model.safetensors"
_PEFT_PREFIX, _DOWN, _UP = "base_model.model.", ".lora_A.weight", ".lora_B.weight"
_SAMPLED = 16  # values of each layer, by which an adapter knows the weights that it was trained on
_ROUNDING = 2**-8  # more than bfloat16 changes them by


def with_lora[Module: nn.Module](network: Module, rank: int, seed: int = 0) -> Module:
    """A second network around the same weights, now frozen, with a new adapter on each linear and convolutional layer.

    The first is left as it is. So no adapter is ever switched off, which gradient checkpointing would not notice.
    """
    from peft import LoraConfig, inject_adapter_in_model

    shared = {id(each): each for each in (*network.requires_grad_(False).parameters(), *network.buffers())}
    model = next((twin := deepcopy(network, shared)).children())
    layers = [name for name, layer in model.named_modules() if type(layer) in (nn.Linear, nn.Conv2d)]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=layers), model)
    for name, layer in model.named_modules():
        if name.endswith(("lora_A", "lora_B")):
            layer.float()
        elif hasattr(layer, "lora_A"):
            layer.cast_input_dtype_enabled = False  # autocast would only cast it back
    return twin


def lora_weights(model: nn.Module) -> dict[str, Tensor]:
    """Empty if it has no adapter."""
    return {name.replace(".default.", "."): each for name, each in model.state_dict().items() if ".lora_" in name}


def _frozen_weights(model: nn.Module) -> dict[str, Tensor]:
    """Under the names that they have with no adapter."""
    return {
        name.replace(".base_layer.", "."): each for name, each in model.state_dict().items() if ".lora_" not in name
    }


def _layers(lora: Mapping[str, Tensor]) -> list[str]:
    return sorted(name.removesuffix(_DOWN) for name in lora if name.endswith(_DOWN))


def _merged(frozen: Mapping[str, Tensor], lora: Mapping[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
    """Each adapted weight with its adapter's change, in float32."""
    for layer in _layers(lora):
        weight = frozen[name := f"{layer}.weight"].float()
        up, down = (lora[layer + factor].to(weight).flatten(1) for factor in (_UP, _DOWN))
        yield name, weight + (up @ down).view_as(weight)


def _sample(frozen: Mapping[str, Tensor], lora: Mapping[str, Tensor]) -> Tensor:
    return torch.cat([frozen[f"{layer}.weight"].flatten()[:_SAMPLED].float().cpu() for layer in _layers(lora)])


def merged_weights(model: nn.Module) -> dict[str, Tensor]:
    """Those of a stock model that computes the same, in float32 on the host."""
    frozen = {name: each.to("cpu", torch.float32) for name, each in _frozen_weights(model).items()}
    frozen.update(_merged(frozen, lora_weights(model)))
    return frozen


def save_adapter(model: Any, folder: Path, base: Model) -> None:
    """It records the base's name, unless that is a folder of this machine."""
    lora, config = lora_weights(model), model.peft_config["default"]
    facts = {
        "base": "" if Path(base.name).expanduser().exists() else base.name,
        "base_sample": _sample(_frozen_weights(model), lora).tolist(),
    }
    # One entry, since safetensors writes several in an order that changes from run to run.
    save_file(
        {_PEFT_PREFIX + name: lora[name].contiguous() for name in lora}, folder / _FILE, {"bootcomp": json.dumps(facts)}
    )
    settings = {"peft_type": "LORA", "r": config.r, "lora_alpha": config.r, "target_modules": _layers(lora)}
    (folder / "adapter_config.json").write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


@dataclass(frozen=True)
class Adapter:
    checkpoint: Model
    weights: dict[str, Tensor]
    base: Model | None  # that it was trained on, if that has a public name
    base_sample: Tensor

    @staticmethod
    def find(checkpoint: Model, part: str) -> "Adapter | None":
        """None if that part of the checkpoint is a whole model."""
        if format_in(folder := checkpoint.locate([part]) / part) != ADAPTER:
            return None
        with checkpoint.loading(), safe_open(folder / _FILE, "pt") as file:
            if not (facts := json.loads((file.metadata() or {}).get("bootcomp", "{}"))):
                raise checkpoint.error(f"its '{part}' folder holds an adapter that BootComp did not train")
            weights = {name.removeprefix(_PEFT_PREFIX): file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            base = Model(facts["base"], f"the adapter in {checkpoint.name}") if facts["base"] else None
            return Adapter(checkpoint, weights, base, torch.tensor(facts["base_sample"]))

    def fits(self, model: nn.Module) -> bool:
        """Whether these are the weights that it was trained on, at any precision."""
        frozen = model.state_dict()
        if any(f"{layer}.weight" not in frozen for layer in _layers(self.weights)):
            return False
        found, wanted = _sample(frozen, self.weights), self.base_sample
        return found.shape == wanted.shape and bool((found - wanted).norm() <= _ROUNDING * wanted.norm())

    def wrong_base(self, base: Model) -> BootCompError:
        return BootCompError(
            f"'{self.checkpoint.name}' is a LoRA adapter, and was trained on other weights than '{base.name}'.\n"
            "Use the base model that it was trained on. To use another, first merge the two with "
            "`bootcomp export encoder`, in the project that trained it."
        )

    def merge_into(self, model: nn.Module) -> None:
        frozen = model.state_dict()
        for name, weight in _merged(frozen, self.weights):
            frozen[name].copy_(weight)

    def beside[Module: nn.Module](self, network: Module) -> Module:
        """A second network that shares this one's weights, and so takes only the adapter's memory."""
        rank = len(self.weights[_layers(self.weights)[0] + _DOWN])
        twin = with_lora(network, rank).to(next(network.parameters()).dtype).requires_grad_(False)
        with self.checkpoint.loading():
            for name, weight in lora_weights(next(twin.children())).items():
                weight.copy_(self.weights[name])
        return twin
