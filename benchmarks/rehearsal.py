"""Rehearses the `released` preset at full size, on random weights: one photo to its scores, and then one picture.

    python -m benchmarks.rehearsal PHOTO GARMENT FOLDER

The folder needs 20 GB. SDXL is in bfloat16 and takes two steps, and DreamSim is its ViT-B/32 variant. It also compares
each stage's first estimate with its real time. `--float32` is for a processor without bf16, and generates no person.
"""

import os
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from bootcomp_pipeline.orchestration.dry_run import forecast
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.orchestration.trial import try_models
from bootcomp_pipeline.project.project import VARIABLE, Project


def write_models(folder: Path) -> None:
    import torch
    from diffusers import EulerDiscreteScheduler
    from transformers import SegformerConfig, SegformerForSemanticSegmentation, SegformerImageProcessor

    from benchmarks.speed.models import SCHEDULE, SDXL, Models
    from bootcomp_models.text.categories import ATR_NAMES
    from tests.tiny_models import dreamsim

    torch.manual_seed(0)
    models = Models(SDXL, torch.device("cpu"), torch.bfloat16)
    backbone, unet = models.backbone(), models.unet()
    for suffix, tokenizer, encoder in zip(("", "_2"), backbone.text.tokenizers, backbone.text.encoders, strict=True):
        tokenizer.save_pretrained(folder / f"base/tokenizer{suffix}")
        encoder.save_pretrained(folder / f"base/text_encoder{suffix}")
    EulerDiscreteScheduler(**SCHEDULE).save_pretrained(folder / "base/scheduler")
    backbone.vae.save_pretrained(folder / "vae")
    for name in ("base/unet", "checkpoint/decomp", "checkpoint/comp"):
        unet.save_pretrained(folder / name)
    b2 = {"hidden_sizes": [64, 128, 320, 512], "depths": [3, 4, 6, 3], "decoder_hidden_size": 768}
    parser = SegformerForSemanticSegmentation(SegformerConfig(**b2, id2label=dict(enumerate(ATR_NAMES))))
    parser.save_pretrained(folder / "parser")
    SegformerImageProcessor().save_pretrained(folder / "parser")
    dreamsim(folder / "dreamsim")


def measured(project: Path, *arguments: object) -> None:
    """The peak is that of the command's processes together, sampled ten times a second, with mapped files."""
    command, started, peak = [sys.executable, "-m", "bootcomp_pipeline", *map(str, arguments)], time.monotonic(), 0
    with subprocess.Popen(command, env=os.environ | {VARIABLE: str(project)}) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(run.pid)
                peak = max(peak, sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True))))
            time.sleep(0.1)
    print(f"{arguments[0]}: status {run.returncode}, {time.monotonic() - started:.0f} s, peak {peak / 1e9:.1f} GB")


def print_estimates(project: Project) -> None:
    """`check` tries models of this size only on a GPU."""
    try_models(project, {"garments", "scores"}, print)
    for asset, each in forecast(project, Request(project, "dreamsim_scores")).items():
        if each.seconds:
            print(f"Estimate for {asset.name}: {each.computed} rows in {each.seconds:.0f} s", flush=True)


def main() -> None:
    command = ArgumentParser(description=__doc__)
    for name in ("photo", "garment", "folder"):
        command.add_argument(name, type=Path)
    command.add_argument("--float32", action="store_true")
    options = command.parse_args()
    (photos := (folder := options.folder.resolve()) / "photos").mkdir(parents=True)
    shutil.copy(options.photo, photos)
    with ProcessPoolExecutor(1) as pool:  # which gives its memory back
        pool.submit(write_models, folder).result()
    settings = {
        **{f"models.{name}": folder / "base" for name in ("base", "generator")},
        **{f"models.{name}": folder / "checkpoint" for name in ("decomposer", "encoder")},
        **{f"models.{name}": folder / name for name in ("vae", "parser")},
        **{f"{module}.sampling.steps": 2 for module in ("decomposition", "composition")},
        "scorer.dreamsim_folder": folder / "dreamsim",
        "scorer.dreamsim_variant": "open_clip_vitb32",
        "compute.dtype": "bfloat16",
        "models.detector": "",
    }
    if options.float32:  # which has memory for one garment at a time, and patience for a few
        settings |= {"compute.dtype": "float32", "compute.batch_size": 1, "corpus.least_area": 0.002}
    project, changes = folder / "project", (f"--set={name}={value}" for name, value in settings.items())
    measured(project, "init", project, "--preset=released", f"--source={photos}", *changes)
    measured(project, "run", "--until=parsed_segments")
    measured(project, "run", "--until=decomposition_model")
    print_estimates(Project.open(project))
    measured(project, "run", "--until=dreamsim_scores")
    if not options.float32:
        measured(project, "generate", f"--garment=top={options.garment}", f"--out={folder / 'generated'}")


if __name__ == "__main__":
    main()
