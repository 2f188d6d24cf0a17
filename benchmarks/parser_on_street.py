"""Measures a project's trained parser on its test photos from Clothing Co-Parsing, and draws 30 of them.

python -m benchmarks.parser_on_street PROJECT SHEET.png
"""

import sys
from itertools import batched

import numpy as np
from PIL import Image

from bootcomp_models import Parser, cut_segments, load_image
from bootcomp_models.files.sheets import captioned, contact_sheet
from bootcomp_models.images import fit_image
from bootcomp_models.text.categories import WIDER_SPELLINGS, label_ids, without_outerwear
from bootcomp_pipeline import Library
from bootcomp_pipeline.sources.schemes import names_in

LEFT_OUT = ("suit", "bodysuit", "bra", "intimate", "panties", "swimwear", "tights", "stockings", "socks", "wallet")
MERGED = {name: words for name, words in without_outerwear(WIDER_SPELLINGS).items() if name != "sunglasses"}


def main(project: str, sheet: str) -> None:
    library, sums, rows = Library(project), {name: np.zeros(2) for name in MERGED}, []
    parser = Parser(library.project.checkpoint / "parser")
    own = label_ids(parser.names, MERGED)
    for row in (photos := library.photos().filter(split="test").sort("key")).to_dicts():
        photo, (file,) = load_image(row["path"]), row["labels"]
        names, truth, (found,) = names_in(file["scheme"]), np.asarray(Image.open(file["path"])), parser([photo])
        counted = ~np.isin(truth, [*map(names.index, LEFT_OUT)])
        for name, values in label_ids(dict(enumerate(names)), MERGED).items():
            true, guess = np.isin(truth, values), np.isin(found, own[name]) & counted
            sums[name] += (true & guess).sum(), (true | guess).sum()
        cells = [(each.image, each.category) for each in cut_segments(photo, found, parser.ids, 0.0005)]
        cells = [(photo, ""), *cells, *[(Image.new("RGB", (3, 4), "white"), "")] * 6][:7]
        rows.append([captioned(fit_image(image, 120, 80), name) for image, name in cells])
    ious = {name: both / either for name, (both, either) in sums.items()}
    print(f"{len(photos)} photos: mean {np.mean([*ious.values()]):.3f};", *(f"{k} {v:.2f}," for k, v in ious.items()))
    contact_sheet([[cell for row in three for cell in row] for three in batched(rows[:30], 3)]).save(sheet)


if __name__ == "__main__":
    main(*sys.argv[1:])
