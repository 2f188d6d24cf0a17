"""Measures scorers and taus against the drawn world's truth, on a demo project's training photos.

    python benchmarks/demo_filter.py [PROJECT]

A product view is good when the world's fixed measure picks out its true garment among ten.
"""

import sys

import numpy as np
import polars as pl
import torch

from bootcomp_models.embedding import VisionModel, cosine_distance
from bootcomp_models.world.likeness import picks_out, product_look
from bootcomp_pipeline import Library
from bootcomp_pipeline.pictures import Pictures
from bootcomp_pipeline.sources.world import truth_of

SCORERS = {"builtin:scorer": None, "facebook/dinov2-small": 126}
TAUS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 1)


def main() -> None:
    library = Library(sys.argv[1] if len(sys.argv) > 1 else None)
    rows = library.garments().join(library.photos().filter(split="train"), left_on="photo", right_on="key")
    segments, views = (Pictures(library.project).originals(rows[name].to_list()) for name in ("segment", "key"))
    truths = [
        {each.category: each for each in truth_of(path).outfit}.get(name)
        for path, name in rows.select("path", "category").rows()
    ]
    good = np.array(
        [truth is not None and picks_out(product_look(view), truth) for view, truth in zip(views, truths, strict=True)]
    )
    print(f"{good.sum()} good and {(~good).sum()} bad product views\n\n| Scorer | AUC |\n|---|---|")
    for name, size in SCORERS.items():
        embed = VisionModel(name, size=size)
        pairs = (torch.cat([embed(each[n : n + 64]) for n in range(0, len(each), 64)]) for each in (segments, views))
        distances = cosine_distance(*pairs).numpy()
        print(f"| `{name}` | {(distances[good, None] < distances[None, ~good]).mean():.2f} |")

    print("\n| Tau | Photos kept | Bad views among theirs | Bad views that pass | Good views that fail |")
    print("|---|---|---|---|---|")
    rows = rows.with_columns(good=good, worst=pl.col("distance").max().over("photo"))
    for tau in TAUS:
        limit = tau if tau < 1 else np.inf
        kept, passes = rows.filter(pl.col("worst") < limit), rows["distance"].to_numpy() < limit
        shares = 1 - np.mean(kept["good"].to_numpy()), passes[~good].mean(), 1 - passes[good].mean()
        print(f"| {tau} | {kept['photo'].n_unique()} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
