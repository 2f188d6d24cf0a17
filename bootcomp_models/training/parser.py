"""Trains a parser's heads on cached features. Every rank takes the same steps, as they are too small to share out.

Sources label different things, so a pixel's label is a set: all that it may be, given what its source could have said.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from bootcomp_models.errors import BootCompError, Stopped
from bootcomp_models.files.atomic import written_aside
from bootcomp_models.files.checksums import write_checksums
from bootcomp_models.files.history import History
from bootcomp_models.images import fit_labels
from bootcomp_models.keys import seed_of
from bootcomp_models.perception.parser.network import SCALE, ParserNetwork
from bootcomp_models.runtime.signals import on_sigterm
from bootcomp_models.settings import ParserTraining
from bootcomp_models.text.categories import OUTERWEAR, UPPER
from bootcomp_models.training.batches import epoch_order
from bootcomp_models.training.muon import Muon
from bootcomp_models.training.resuming import Progress
from bootcomp_models.training.shards import written_together

REPORT = "report.json"

_DROPOUT, _WEIGHT_DECAY, _PRESENCE_WEIGHT = 0.3, 0.05, 0.3
_WARMUP_STEPS, _DECAY_SHARE, _STATISTICS_PHOTOS = 20, 0.7, 32


@dataclass(frozen=True)
class Labelled:
    photo: Image.Image
    regions: Image.Image  # a grey picture in the photo's proportions. 0 is also what padding gets.
    allowed: NDArray[np.bool_]  # [regions, labels]: what a pixel of each region may be


def loss_of(logits: Tensor, presence: Tensor, allowed: Tensor) -> Tensor:
    """Cross-entropy, Dice, which makes small garments count, and whether each label is in the photo."""
    chances, is_clear = logits.softmax(dim=1), allowed.sum(dim=1, keepdim=True) == 1
    truth, is_open = allowed * is_clear, allowed * ~is_clear
    entropy = -(chances * allowed).sum(dim=1).clamp(min=1e-12).log().mean()
    areas, found = truth.sum(dim=(2, 3)), (chances * (1 - is_open)).sum(dim=(0, 2, 3))
    dice = 1 - (2 * (chances * truth).sum(dim=(0, 2, 3)) + 1) / (found + areas.sum(dim=0) + 1)
    is_seen, is_known = areas.sum(dim=0) > 0, (areas > 0) | (is_open.sum(dim=(2, 3)) == 0)
    absence = F.binary_cross_entropy_with_logits(presence, (areas > 0).float(), is_known.float())
    return entropy + (dice * is_seen).sum() / is_seen.sum().clamp(min=1) + _PRESENCE_WEIGHT * absence


class _Cache:
    def __init__(self, network: ParserNetwork, folder: Path) -> None:
        self._network, self._folder = network, folder

    def _file(self, key: str) -> Path:
        return self._folder / f"{key}.safetensors"

    def fill(self, keys: Sequence[str], load: Callable[[str], Labelled]) -> None:
        network = self._network
        for key in tqdm(
            [each for each in keys if not self._file(each).exists()], "encoding photos", unit="photo", delay=1
        ):
            features, pixels = network.encode([(each := load(key)).photo])
            regions = torch.from_numpy(fit_labels(each.regions, network.height, network.width, "auto").copy())
            tensors = {
                "features": features[0],
                "pixels": pixels[0],
                "regions": regions,
                "allowed": torch.from_numpy(each.allowed),
            }
            with written_aside(self._file(key)) as aside:
                save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, aside)

    def batch(self, keys: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """Features, pixels, and the labels that each pixel may have, at the size of the head's output."""
        files, device = [load_file(self._file(key)) for key in keys], self._network.backbone.device
        features, pixels = (
            torch.stack([file[name] for file in files]).to(device).float() for name in ("features", "pixels")
        )
        regions = torch.stack([file["regions"] for file in files])[:, None]
        regions = F.interpolate(regions, pixels.shape[2:], mode="nearest-exact")[:, 0].long()
        allowed = torch.stack([file["allowed"].T.float()[:, each] for file, each in zip(files, regions, strict=True)])
        return features, pixels, allowed.to(device)


def _mirrored(features: Tensor, pixels: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Mirroring the patches stands in for encoding each photo a second time."""
    order = torch.arange(1, features.shape[1]).view(pixels.shape[2] // SCALE, -1).flip(1).flatten()
    return features.index_select(1, F.pad(order, (1, 0)).to(features.device)), pixels.flip(-1), allowed.flip(-1)


def measure(network: ParserNetwork, photos: Iterable[Labelled]) -> dict[str, float]:
    """Each label's IoU, summed over the photos, wherever their labels say whether a pixel has it."""
    groups = {name: [place] for place, name in enumerate(network.labels) if place}
    if {UPPER, OUTERWEAR} <= groups.keys():
        groups[f"{UPPER} or {OUTERWEAR}"] = groups[UPPER] + groups[OUTERWEAR]
    sums = {name: np.zeros(3) for name in groups}
    for each in photos:
        found = network.chances(each.photo).max(dim=0).indices.cpu().numpy()
        regions = fit_labels(each.regions, network.height, network.width, "auto")
        for name, places in groups.items():
            inside, guess = each.allowed[:, places].sum(axis=1), np.isin(found, places)
            truth, is_other = (inside == each.allowed.sum(axis=1))[regions], (inside == 0)[regions]
            sums[name] += (truth & guess).sum(), (truth | (guess & is_other)).sum(), truth.sum()
    return {name: float(both / either) for name, (both, either, truth) in sums.items() if truth}


def _backward(head: Any, cache: _Cache, photos: Sequence[str], training: ParserTraining, step: int, seed: int) -> float:
    samples = (divmod(step * training.batch_size + n, len(photos)) for n in range(training.batch_size))
    batch = cache.batch([photos[epoch_order(seed, epoch, len(photos))[n]] for epoch, n in samples])
    features, pixels, allowed = _mirrored(*batch) if step % 2 else batch
    chance = torch.rand(features.shape[::2], generator=torch.Generator().manual_seed(seed_of(seed, step)))
    logits, presence = head(features, pixels, (chance > _DROPOUT).to(features) / (1 - _DROPOUT))
    (loss := loss_of(logits, presence, allowed)).backward()
    if not torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0).isfinite():
        raise BootCompError(f"Training diverged at step {step + 1}. Lower parser_training.learning_rate.")
    return loss.item()


def train_parser(
    accelerator: Accelerator,
    network: ParserNetwork,
    photos: Sequence[str],
    held_out: Sequence[str],
    load: Callable[[str], Labelled],
    training: ParserTraining,
    progress_folder: Path,
    folder: Path,
) -> int:
    """Trains, from the newest checkpoint if there is one, and saves the parser. Returns the steps that it ran."""
    cache, heads = _Cache(network.to(accelerator.device), progress_folder / "features"), network.heads
    cache.fill(photos[accelerator.process_index :: accelerator.num_processes], load)
    accelerator.wait_for_everyone()
    deviation, mean = torch.std_mean(cache.batch(photos[:_STATISTICS_PHOTOS])[0], dim=(0, 1))
    for head in heads:
        head.load_state_dict({"mean": mean, "deviation": deviation.clamp(min=1e-3)}, strict=False)
    optimizer, last = Muon(heads.parameters(), training.learning_rate), training.step_count(len(photos))
    history = (progress := Progress(accelerator, progress_folder, heads, optimizer)).resume() or History()
    done, signals = len(history.losses), list[bool]()
    steps = tqdm(
        range(done, last), "training parser", last, initial=done, unit="step", disable=not accelerator.is_main_process
    )
    with on_sigterm(lambda: signals.append(True)), steps:
        for step in steps:
            losses = [
                _backward(head, cache, photos, training, step, seed_of(training.seed, n))
                for n, head in enumerate(heads)
            ]
            rate = training.learning_rate * min(1, (step + 1) / _WARMUP_STEPS, (1 - step / last) / _DECAY_SHARE)
            optimizer.param_groups[0]["lr"] = rate
            torch._foreach_mul_([each.data for each in heads.parameters() if each.ndim > 1], 1 - rate * _WEIGHT_DECAY)
            optimizer.step()
            optimizer.zero_grad()
            history.losses.append(fmean(losses))
            must_stop = bool(accelerator.reduce(torch.tensor(len(signals), device=accelerator.device), "sum"))
            if must_stop or (step + 1) % training.checkpoint_every == 0:
                progress.save(history)
            if must_stop:
                raise Stopped(f"Training saved its progress at step {step + 1}")
    history.published_step, history.examples, history.held_out = last, len(photos), len(held_out)
    with written_together(accelerator, folder) as aside:
        if accelerator.is_main_process:
            (aside / REPORT).write_text(
                json.dumps(
                    {"iou": measure(network.eval(), map(load, tqdm(held_out, "measuring", unit="photo", delay=1)))},
                    indent=2,
                )
                + "\n"
            )
            network.save(aside)
            history.write(aside)
            write_checksums(aside)
    return last - done
