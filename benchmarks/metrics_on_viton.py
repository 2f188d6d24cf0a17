"""How often each garment metric prefers a worn top's true product to a wrong one, on real photos.

python benchmarks/metrics_on_viton.py VITON_HD_FOLDER [--side 512] [--wrong 6] [--dino MODEL]
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from PIL import Image

from bootcomp_models.embedding import VisionModel
from bootcomp_models.images import fit_image, fit_labels, load_image
from bootcomp_models.metrics.fidelity import Fidelity
from bootcomp_models.metrics.mp_lpips import MpLpips
from bootcomp_models.perception.lpips import Lpips

TOP = (5, 6, 7)
_SMALL = "facebook/dinov2-small"


def wins(folder: Path, side: int, wrong: int, dino_model: str = _SMALL) -> dict[str, list[bool]]:
    photos, size = sorted(folder.glob("*/image/*.jpg")), (side, side * 3 // 4)
    products = [str(path.parents[1] / "cloth" / path.name) for path in photos]
    dino = VisionModel(dino_model)
    fidelity = Fidelity(dino, MpLpips(Lpips("timm/vgg16.tv_in1k"), dino.patches, side), load_image, size)
    results: dict[str, list[bool]] = {"mp_lpips": [], "dino": [], "dino_whole_image": []}
    for index, path in enumerate(photos):
        mask = np.isin(fit_labels(Image.open(path.parents[1] / "image-parse-v3" / f"{path.stem}.png"), *size), TOP)
        line_up = [("top", products[(index + n) % len(products)], mask) for n in range(wrong + 1)]
        true, *others = fidelity(fit_image(load_image(path), *size), line_up)
        for name, outcomes in results.items():
            sign = -1 if name == "mp_lpips" else 1
            outcomes += [sign * getattr(true, name) > sign * getattr(other, name) for other in others]
    return results


def main() -> None:
    command = ArgumentParser(description=__doc__)
    command.add_argument("folder", type=Path)
    command.add_argument("--side", type=int, default=512)
    command.add_argument("--wrong", type=int, default=6, help="products to compare each true one with")
    command.add_argument("--dino", default=_SMALL)
    options = command.parse_args()
    for name, outcomes in wins(options.folder, options.side, options.wrong, options.dino).items():
        print(f"{name}: {sum(outcomes)} of {len(outcomes)} ({np.mean(outcomes):.0%})")


if __name__ == "__main__":
    main()
