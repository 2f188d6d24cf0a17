"""The filter (BootComp, Eq. 2 and Appendix B): a photo is kept when every one of its garments is nearer than tau."""

from collections.abc import Callable

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.decomposed_garments import Scores
from bootcomp_pipeline.assets.filtered_multi_garment_set.ablations import varied
from bootcomp_pipeline.assets.filtered_multi_garment_set.retries import best_attempts
from bootcomp_pipeline.assets.filtered_multi_garment_set.threshold import passes
from bootcomp_pipeline.project.taus import Arm
from bootcomp_pipeline.project.weights import Weights

ASSET = "filtered_multi_garment_set"
_NEARLY_ALL = 0.8


def judge(by_segment: pl.DataFrame, tau: float) -> pl.DataFrame:
    """A row for each photo. `worst` is null if one of its garments could not be drawn or scored, and it is not kept."""
    distance = pl.col("distance")
    photos = (
        by_segment.sort("photo", "category")
        .group_by("photo", maintain_order=True)
        .agg(
            segments="segment",
            references="garment",
            categories="category",
            distances=distance,
            worst=pl.when(distance.null_count() == 0).then(distance.max()),
        )
    )
    return photos.with_columns(kept=passes("worst", tau))


def verdicts(scores: Scores, tau: str, fill: Callable[[Scores], None] | None = None) -> pl.DataFrame:
    """The training photos that have any garment, judged. `fill` computes the second chances that are lacking."""
    return judge(best_attempts(scores, tau, fill), Arm.of(tau).tau)


def kept_rows(weights: Weights, judged: pl.DataFrame, tau: str) -> pl.DataFrame:
    """The encoder's training set."""
    if judged["kept"].any():
        return varied(weights, judged.filter("kept"), Arm.of(tau)).select(
            "photo", "references", "categories", target="photo"
        )
    if (worst := judged["worst"].drop_nulls()).is_empty():
        raise BootCompError(
            "No training photo has a garment that the decomposer can draw, so there is nothing to filter.\n"
            "See `bootcomp status`: the photos may all be test photos, or the parser may have found nobody."
        )
    shares = {"least": 0, "25%": 0.25, "median": 0.5, "75%": 0.75, "greatest": 1}
    spread = ", ".join(f"{name} {worst.quantile(share):.3f}" for name, share in shares.items())
    raise BootCompError(
        f"Tau {tau} keeps none of the {len(judged)} photos. "
        f"Their worst garments' distances ({weights.scorer_name}): {spread}.\n"
        "Choose a tau above the least with --tau or in bootcomp.toml; 1 keeps every photo."
    )


def single_garment_warning(kept: pl.DataFrame) -> str | None:
    singles = int((kept["references"].list.len() == 1).sum())
    if not singles or singles < _NEARLY_ALL * len(kept):
        return None
    return (
        f"{singles} of the {len(kept)} kept outfits have only one garment, so the encoder will not learn to combine "
        "several. A garment is used only if its category has product pairs and is found in the photo. Add pairs or "
        "masks for more categories, or set models.decomposer to a checkpoint that knows them."
    )
