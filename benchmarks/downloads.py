"""Times the download of a feed's pictures from a local server that takes 100 ms to answer.

    python -m benchmarks.downloads [PICTURES]

The baseline is a plain script: httpx, with the default pool of threads.
"""

import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from PIL import Image

from bootcomp_pipeline.sources.downloading import download_missing
from bootcomp_pipeline.sources.reading import read_source
from tests.web import website


def main(count: int) -> None:
    Image.effect_noise((384, 512), 40).convert("RGB").save(picture := io.BytesIO(), "JPEG")
    with website(latency=0.1) as site, TemporaryDirectory() as name:
        links = [site.link(f"/{n}.jpg", picture.getvalue()) for n in range(count)]
        (feed := Path(name, "feed.csv")).write_text("\n".join(["image_link", *links]))
        for label in ("BootComp", "BootComp again"):
            started = time.monotonic()
            failures = download_missing(read_source(feed, project=Path(name)).links, ["127.0.0.1"])
            print(f"{label}: {time.monotonic() - started:.1f} s, {len(failures)} failed, {site.asked.total()} requests")
        started = time.monotonic()
        with httpx.Client() as client, ThreadPoolExecutor() as pool:
            list(pool.map(lambda link: Path(name, Path(link).name).write_bytes(client.get(link).content), links))
        print(f"Baseline: {time.monotonic() - started:.1f} s. Each picture has {picture.tell() / 1e3:.0f} kB.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
