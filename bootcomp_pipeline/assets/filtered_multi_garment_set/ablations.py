"""How the paper's ablations vary a filtered set (Section 4.3)."""

from dataclasses import replace

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import seed_of
from bootcomp_models.settings import Training
from bootcomp_pipeline.assets.single_pair_corpus import SinglePairCorpus
from bootcomp_pipeline.lineage import View
from bootcomp_pipeline.project.taus import Arm


def training_of(view: View) -> Training:
    training, seed = view.settings.composition.training, Arm.of(view.tau).seed
    return training if seed is None else replace(training, seed=seed)


def _segmented(view: View, kept: pl.DataFrame) -> pl.DataFrame:
    """A garment is its real product photo if it has one, and otherwise its cut-out (Figure 8)."""
    products = (
        view.of(SinglePairCorpus).complete_pairs().group_by("photo", categories="category").agg(pl.min("product"))
    )
    worn = kept.select("photo", "categories", "segments").explode("categories", "segments")
    worn = worn.join(products, on=["photo", "categories"], how="left", maintain_order="left")
    return worn.group_by("photo", maintain_order=True).agg("categories", references=pl.coalesce("product", "segments"))


def varied(view: View, kept: pl.DataFrame) -> pl.DataFrame:
    if (arm := Arm.of(view.tau)).photos:
        if arm.photos > len(kept):
            raise BootCompError(f"{arm.key} asks for {arm.photos} photos, but that tau keeps only {len(kept)}.")
        # Each photo draws its own lot, so a smaller set lies within a larger one of the same seed.
        seed = training_of(view).seed
        lots = pl.Series([seed_of("size", seed, photo) for photo in kept["photo"]])
        kept = kept.filter(lots.rank("ordinal") <= arm.photos)
    return _segmented(view, kept) if arm.segmented else kept
