"""Times ingesting 768x1024 JPEGs beside a plain full decode and hash on the same cores, and measures its memory.

    python benchmarks/ingest.py [--photos 2000 20000] [--like FOLDER]

Ingesting is all that `human_photos` does: listing, reading, finding copies, splitting and writing the tables.
"""

import hashlib
import io
import os
import time
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageChops

from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_person

SIZE = (768, 1024)
CORES = len(os.sched_getaffinity(0))
COPY_EVERY = 50
REPEATS = 2


@cache
def grain() -> Image.Image:
    """Enough texture to give a drawing the file size of a studio photo."""
    noise = np.random.default_rng(0).normal(16, 3, (SIZE[1] // 2, SIZE[0] // 2)).clip(0, 32).astype(np.uint8)
    return Image.fromarray(noise).resize(SIZE, Image.Resampling.BICUBIC).convert("RGB")


def make_photo(folder: Path, real: list[Path], number: int) -> None:
    is_copy = number % COPY_EVERY == COPY_EVERY - 1
    rng = Random(original := number - is_copy)
    if real:
        whole = Image.open(rng.choice(real)).convert("RGB").resize(SIZE)
        left, top, right, bottom = (rng.uniform(0, 0.15) * side for side in SIZE * 2)
        photo = whole.resize(SIZE, Image.Resampling.BICUBIC, (left, top, SIZE[0] - right, SIZE[1] - bottom))
        photo = ImageChops.multiply(photo, Image.new("RGB", SIZE, tuple(rng.randint(170, 255) for _ in "rgb")))
    else:
        drawn = draw_person(resident(str(original))).image.resize(SIZE, Image.Resampling.BICUBIC)
        photo = ImageChops.add(drawn, grain(), offset=-16)
    photo.save(folder / f"{number:06}.jpg", quality=70 if is_copy else 85)


def decode_and_hash(to_array: bool, path: Path) -> None:
    hashlib.sha256(data := path.read_bytes()).digest()
    image = Image.open(io.BytesIO(data))
    np.asarray(image.convert("RGB")) if to_array else image.load()


def baseline(to_array: bool, photos: Path) -> dict[str, float]:
    started = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(partial(decode_and_hash, to_array), photos.iterdir()))
    return {"seconds": time.perf_counter() - started}


def product(photos: Path) -> dict[str, float]:
    from bootcomp_pipeline.corpus.ingest import ingest
    from bootcomp_pipeline.project.project import Project
    from bootcomp_pipeline.project.settings_file import settings_from
    from bootcomp_pipeline.store.tables import PHOTOS

    with TemporaryDirectory() as root:
        project = Project(Path(root), settings_from({"preset": "sdxl", "sources": [str(photos)]}))
        times = [time.perf_counter()]
        for _ in range(2):
            ingest(project)
            times.append(time.perf_counter())
        peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
        kept = len(project.store.read(PHOTOS))
    return {
        "seconds": times[1] - times[0],
        "again": times[2] - times[1],
        "mb": int(peak.split()[1]) / 1024,
        "kept": kept,
    }


def time_duplicate_search(count: int) -> float:
    """The search for candidates alone, over thumbnails of drawn people, who are far more alike than real ones."""
    from bootcomp_pipeline.corpus.duplicates import candidates
    from bootcomp_pipeline.corpus.fingerprints import SIGNATURE_SIZE, Fingerprint

    images = (draw_person(resident(str(number))).image for number in range(count))
    signatures = (image.resize(SIGNATURE_SIZE, Image.Resampling.BILINEAR).tobytes() for image in images)
    pictures = [Fingerprint("", 1, *SIZE, 1, signature) for signature in signatures]
    started = time.perf_counter()
    candidates(pictures)
    return time.perf_counter() - started


def in_new_process(function: Callable[[Path], dict[str, float]], photos: Path) -> dict[str, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, photos).result()


def main() -> None:
    command = ArgumentParser(description=__doc__)
    command.add_argument("--photos", type=int, nargs="+", default=[2000, 20000])
    command.add_argument("--like", type=Path, help="make the photos by cropping and tinting the JPEGs in this folder")
    options = command.parse_args()
    real, made = sorted(options.like.glob("*.jpg")) if options.like else [], 0
    print(f"{CORES} cores, best of {REPEATS}; every {COPY_EVERY}th photo is a re-saved copy\n")
    print("| Photos | kB each | Ingest | Decode to RGB array | Bare decode | Rerun | Peak memory | Copies found |")
    print("|---|---|---|---|---|---|---|---|")
    contenders = (partial(baseline, True), partial(baseline, False), product)
    with TemporaryDirectory() as name:
        for count in sorted(options.photos):
            with ProcessPoolExecutor(CORES) as pool:
                list(pool.map(partial(make_photo, Path(name), real), range(made, count), chunksize=50))
            made, size = count, np.mean([path.stat().st_size for path in Path(name).iterdir()])
            runs = [[in_new_process(each, Path(name)) for each in contenders] for _ in range(REPEATS)]
            plain, bare, ours = (min(side, key=lambda run: run["seconds"]) for side in zip(*runs, strict=True))
            others = " | ".join(
                f"{run['seconds']:.1f} s ({run['seconds'] / ours['seconds']:.2f}x)" for run in (plain, bare)
            )
            print(
                f"| {count} | {size / 1000:.0f} | {ours['seconds']:.1f} s | {others} | {ours['again']:.2f} s "
                f"| {ours['mb']:.0f} MB | {count - ours['kept']} of {count // COPY_EVERY} |",
                flush=True,
            )
    for count in sorted(options.photos):
        print(f"\nDuplicate search over {count} photos: {time_duplicate_search(count):.3f} s")


if __name__ == "__main__":
    main()
