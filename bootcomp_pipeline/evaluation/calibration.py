"""`bootcomp calibrate`: what each tau means for the project's scorer, from real pairs of the training split."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from tqdm import tqdm

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet, passes
from bootcomp_pipeline.assets.parsed_segments import ParsedSegments
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.assets.single_pair_corpus import SinglePairCorpus
from bootcomp_pipeline.lineage.asset import View
from bootcomp_pipeline.lineage.status import NotMade
from bootcomp_pipeline.project.taus import NO_FILTERING, tau_key
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.tabulating import aligned

_MOST_PAIRS = 1000  # of a category
_LINE_UP = 16  # a worn garment is compared with its own product and up to 15 others of its category
_CANDIDATES = np.arange(1, 200) / 200
_ROWS = 10


def _training_pairs(view: View) -> pl.DataFrame:
    """Worn garments and their products. A product is used once, so that no wrong pairing is a true one."""
    pairs = view.of(SinglePairCorpus).complete_pairs().filter(split=tables.TRAIN)
    matched = view.of(SinglePairCorpus).as_worn(pairs)
    for column in ("product", "segment"):
        matched = matched.unique(column, keep="first", maintain_order=True)
    return matched.filter(pl.int_range(pl.len()).over("category") < _MOST_PAIRS)


def _distances(weights: Weights, pairs: pl.DataFrame) -> pl.DataFrame:
    with importing():
        from bootcomp_models.runtime.loading import tune_process
        from bootcomp_pipeline.assets.dreamsim_scores.worker import load_scorer

    tune_process()
    scorer, pictures = load_scorer(weights), Pictures(weights.project)
    size = weights.project.settings.decomposition.sampling
    groups = [group for same in pairs.partition_by("category") for group in same.iter_slices(_LINE_UP)]
    frames = []
    for group in tqdm(groups, "scoring pairs", unit="batch", delay=1):
        images = (pictures.load(group[name].to_list(), size.height, size.width) for name in ("segment", "product"))
        distance, true = scorer.table(*images).double().numpy().ravel(), np.eye(len(group), dtype=bool).ravel()
        frames.append(pl.DataFrame({"distance": distance, "true": true, "category": group["category"][0]}))
    return pl.concat(frames)


def error_rates(distances: pl.DataFrame, tau: float) -> dict[str, Any]:
    passing, true = passes("distance", tau), pl.col("true")
    rates = distances.select(wrong_pass=passing.filter(~true).mean(), true_fail=(~passing).filter(true).mean())
    return rates.row(0, named=True)


def suggest(distances: pl.DataFrame) -> float:
    """The tau at which the two shares of errors add up to the least. Of several, the middle one."""
    errors = np.array([sum(error_rates(distances, tau).values()) for tau in _CANDIDATES])
    best = _CANDIDATES[errors <= errors.min() + 1e-9]
    return float(best[len(best) // 2])


def _photos_kept(view: View, distances: pl.DataFrame, taus: list[float]) -> tuple[list[int], int, bool]:
    """The counts, their whole, and whether they are estimates: as if each view were as near as a real product."""
    unfiltered = view.of(FilteredMultiGarmentSet, tau_key(NO_FILTERING))
    with suppress(NotMade):
        judged = unfiltered.verdicts
        return [len(judged.filter(passes("worst", tau))) for tau in taus], len(judged), False
    true = distances.filter("true")
    worn = view.of(ParsedSegments).rows().join(unfiltered.training_photos(), on="photo", how="semi")
    counts = []
    for tau in taus:
        rates = true.group_by("category").agg(rate=passes("distance", tau).mean())
        chances = worn.join(rates, on="category").group_by("photo").agg(pl.col("rate").product())
        counts.append(round(float(chances["rate"].sum())))
    return counts, worn["photo"].n_unique(), True


def calibrate(weights: Weights) -> dict[str, Any]:
    pairs = _training_pairs(view := View(weights))
    if not pairs["category"].is_duplicated().any():
        raise BootCompError(
            f"Calibration needs at least two training pairs of the same category (pairs found in all: {len(pairs)}).\n"
            "Add a source with product photos, such as VITON-HD or your own catalogue."
        )
    distances = _distances(weights, pairs)
    suggested, top = suggest(distances), min(1.0, float(np.quantile(distances["distance"], 0.9)))
    step = max(0.01, math.ceil(100 * top / _ROWS) / 100)
    taus = sorted({suggested, weights.project.settings.tau, *(round(step * n, 2) for n in range(1, _ROWS + 1))})
    kept, photos, is_estimate = _photos_kept(view, distances, taus := [tau for tau in taus if tau < 1])
    categories = {name: rows for (name,), rows in sorted(distances.partition_by("category", as_dict=True).items())}
    return {
        "scorer": weights.scorer_name,
        "suggested_tau": suggested,
        "pairs": {name: int(rows["true"].sum()) for name, rows in categories.items()},
        "wrong_pairs": int((~distances["true"]).sum()),
        "photos": photos,
        "photos_kept_is_estimate": is_estimate,
        "taus": [
            {
                "tau": tau,
                **error_rates(distances, tau),
                "photos_kept": count,
                "by_category": {name: error_rates(rows, tau) for name, rows in categories.items()},
            }
            for tau, count in zip(taus, kept, strict=True)
        ],
    }


def describe(result: dict[str, Any]) -> Iterator[str]:
    def cell(rates: dict[str, Any]) -> str:
        return " / ".join("-" if rates[name] is None else f"{rates[name]:.0%}" for name in ("wrong_pass", "true_fail"))

    pairs = [("all", sum(result["pairs"].values())), *result["pairs"].items()]
    rows = [["tau", "photos kept", *(f"{name} ({count})" for name, count in pairs)]]
    for row in result["taus"]:
        tau = f"{row['tau']:g}{' *' * (row['tau'] == result['suggested_tau'])}"
        kept = f"{'~' * result['photos_kept_is_estimate']}{row['photos_kept']} of {result['photos']}"
        rows.append([tau, kept, cell(row), *map(cell, row["by_category"].values())])
    yield f"\nThe scorer '{result['scorer']}' compared worn garments with their own product photos and with others."
    yield "A cell shows: wrong matches that pass / correct matches that fail. A heading gives its number of pairs.\n"
    yield from aligned(rows)
    if result["photos_kept_is_estimate"]:
        yield "\n~ An estimate, as there are no product views yet. It assumes they score as well as real products."
    yield "\n* The suggested tau, where the sum of the two error rates is lowest."
    yield f"  To use it, set tau = {result['suggested_tau']:g} in bootcomp.toml."
