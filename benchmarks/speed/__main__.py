"""`python -m benchmarks.speed [WORK...]` times the product beside the baseline, on a GPU if there is one."""

import platform
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace

import torch

from benchmarks.speed import contests, counting
from benchmarks.speed.contests import Result, Sampled
from benchmarks.speed.models import NARROW, SDXL, TINY, Models
from bootcomp_models.runtime.loading import fastest_precision, pick_device, pick_dtype, tune_process
from bootcomp_models.settings import RELEASED_DECOMPOSER, Sampling, Training

WORKS = ("decompose", "compose", "train", "train-encoder", "train-decomposer", "count")
BUDGETS = dict.fromkeys(("shoes", "bag", "hat"), 0.25)
DECOMPOSER, COMPOSER = replace(RELEASED_DECOMPOSER, zero_snr=False), counting.PAPER_COMPOSER


def agreement(device: torch.device) -> dict[str, float]:
    """How far apart the two sides are on a tiny model in float32, where rounding cannot hide a mistake."""
    models, size = Models(TINY, device, torch.float32), {"height": 64, "width": 48, "steps": 3}
    sampled, settings = Sampled(models, 3), Training(steps=3, batch_size=5, condition_dropout=0)

    def trained(sampling: Sampling) -> float:
        variants = ((replace(sampling, **size), replace(settings, method=method)) for method in ("full", "lora"))
        return max(each.difference for each in contests.training(models, *variants))

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return {
            "decompose": sampled.decomposing(replace(DECOMPOSER, **size), 4).difference,
            "compose": max(each.difference for each in sampled.composing(replace(COMPOSER, **size), 2)),
            "train the decomposer": trained(DECOMPOSER),
            "train the encoder": trained(COMPOSER),
        }


def native_dtype(device: torch.device) -> torch.dtype:
    """Emulated bf16 would take days."""
    return torch.bfloat16 if device.type == "cpu" and fastest_precision(device) == "bf16" else pick_dtype(device)


def results(works: list[str], device: torch.device) -> Iterator[tuple[str, Result, float | None]]:
    """With the product's TFLOP for each unit of work, the VAE's included, where the models are full-size."""
    is_gpu, counter = device.type == "cuda", counting.Counter()
    models = Models(SDXL, device, native_dtype(device))
    if {"decompose", "compose"} & {*works}:
        sampled = Sampled(models, None if is_gpu else 2)
        if "compose" in works:  # first, so that its single picture finds nothing compiled
            names, work = ("Compose one picture", "Compose in batches"), counter.composing(3) + 3 * 1.92 + 4.28
            yield from ((name, result, work) for name, result in zip(names, sampled.composing(COMPOSER), strict=True))
        if "decompose" in works:
            yield "Decompose", sampled.decomposing(DECOMPOSER), counter.decomposing() + 0.83 + 1.88
        del sampled
    for name, size, batch, micro, garments in ("encoder", COMPOSER, 10, 2, 3), ("decomposer", DECOMPOSER, 16, 8, 0):
        if "train" in works or f"train-{name}" in works:
            full = Training(
                steps=5 if is_gpu else 3,
                batch_size=batch if is_gpu else batch // 2,
                micro_batch_size=micro,
                condition_dropout=0,
            )
            lora, halved = replace(full, method="lora"), replace(size, height=size.height // 2, width=size.width // 2)
            trained, sampling = (models, size) if is_gpu else (replace(models, shape=NARROW), halved)
            variants = {
                ", LoRA with checkpointing": (sampling, replace(lora, gradient_checkpointing=True)),
                ", LoRA": (sampling, lora),
            }
            if garments:
                variants[", LoRA with smaller references"] = replace(sampling, reference_tokens=BUDGETS), lora
            variants[""] = sampling, full
            for label, result in zip(variants, contests.training(trained, *variants.values()), strict=True):
                yield f"Train the {name}{label}", result, counter.training(garments) if is_gpu and not label else None


def main() -> None:
    command = ArgumentParser(description=__doc__)
    command.add_argument("works", nargs="*", metavar="WORK", help=f"{', '.join(WORKS)}; by default, the first three")
    works, device = command.parse_args().works or WORKS[:3], pick_device()
    if unknown := {*works} - {*WORKS}:
        command.error(f"there is no work '{unknown.pop()}'")
    tune_process()  # for both sides
    if "count" in works:
        print(*(f"{name:<62}{value:7.1f} TFLOP" for name, value in counting.operations().items()), sep="\n")
        print(*(f"{name:<62}{value:7.1f} GB" for name, value in counting.memory().items()), sep="\n")
    if not {*works} - {"count"}:
        return
    print(
        torch.cuda.get_device_name()
        if device.type == "cuda"
        else f"{platform.machine()}, {torch.get_num_threads()} threads"
    )
    if max((differences := agreement(device)).values()) > 0.01:
        raise SystemExit(f"The product and the baseline disagree: {differences}")
    print(f"Both sides agree to {max(differences.values()):.1e} in float32.")
    ceiling = contests.matrix_ceiling(device, dtype := native_dtype(device))
    print(f"In {dtype}, a matrix product runs at {ceiling:.2f} TFLOP/s.\n")
    print(
        "| Work | Baseline, s each | Product, s each | Ratio | Share of that ceiling | Difference | Peak GB |\n"
        + "|---" * 7
        + "|"
    )
    for name, each, work in results([*works], device):
        cells = [f"{each.baseline:.3g}", f"{each.product:.3g}", f"{each.baseline / each.product:.2f}x"]
        cells += [
            f"{work / each.product / ceiling:.0%}" if work else "",
            f"{each.difference:.2g}",
            f"{each.peak:.1f}" if each.peak else "",
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
