"""Pairs of a person and a real product photo, each with one category."""

from functools import cached_property

import polars as pl

from bootcomp_models.keys import bytes_key
from bootcomp_pipeline.assets.decomposed_garments import Segments
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.lineage.stage import JOB, Stage
from bootcomp_pipeline.project.settings import OTHER
from bootcomp_pipeline.store import tables

_CHOICES = pl.col("choices").list.join("\n").alias("choice_list")


class Classifications(Stage):
    """The category of each product whose source leaves a choice."""

    asset = "single_pair_corpus"
    table = tables.CLASSIFICATIONS

    def list_inputs(self) -> pl.DataFrame:
        vocabulary = Vocabulary(self.settings.categories)
        unsure = self.store.read(tables.LISTED_PAIRS).filter(pl.col("choices").list.len() > 1)
        recipes = {
            choices: self.recipe(
                classifier=self.weights.of("models.classifier"), labels=vocabulary.labels(choices.split("\n"))
            )
            for choices in unsure.select(_CHOICES).to_series().unique()
        }
        return unsure.with_columns(recipe=_CHOICES.replace_strict(recipes, return_dtype=pl.String), input="product")

    def pairs(self) -> pl.DataFrame:
        """The pairs whose category is known so far."""
        columns = ["photo", "product", "path", "split", "category"]
        sure = self.store.read(tables.LISTED_PAIRS).filter(pl.col("choices").list.len() == 1)
        named = sure.with_columns(category=pl.col("choices").list.first()).filter(pl.col("category") != OTHER)
        classified = self.inputs.join(self.rows(), on=JOB)
        pairs = pl.concat([named.select(columns), classified.select(columns)])
        keys = [
            bytes_key(text.encode()) for text in pairs.select(pl.concat_str("photo", "product", "category")).to_series()
        ]
        return pairs.with_columns(key=pl.Series(keys, dtype=pl.String)).sort("key")

    def complete_pairs(self) -> pl.DataFrame:
        """Where the product is itself a masked photo, as another view of an object is, its cut-out stands for it."""
        self.complete_rows()
        pairs, photos = self.pairs(), self.store.read(tables.PHOTOS, ["key", "labels"])
        masked = photos.join(pairs, left_on="key", right_on="product", how="semi").explode("labels")
        masked = masked.select(photo="key", category=pl.col("labels").struct["category"]).drop_nulls()
        if masked.is_empty():
            return pairs
        cut = Segments(self.weights).complete_rows().join(masked, on=["photo", "category"], how="semi")
        pairs = pairs.join(
            cut.select("category", product="photo", cut="key"),
            on=["product", "category"],
            how="left",
            maintain_order="left",
        )
        return pairs.with_columns(product=pl.coalesce("cut", "product")).drop("cut")


def as_worn(pairs: pl.DataFrame, segments: Segments) -> pl.DataFrame:
    """The pairs whose photo has a `segment` of the product's category."""
    worn = segments.complete_rows().select("photo", "category", segment="key")
    return pairs.join(worn, on=["photo", "category"]).sort("key")


class Products(Stage):
    """The embedding of each real product photo, for search."""

    asset = "single_pair_corpus"
    table = tables.PRODUCTS

    @cached_property
    def classifications(self) -> Classifications:
        return Classifications(self.weights)

    def list_inputs(self) -> pl.DataFrame:
        pairs = self.classifications.pairs()
        recipe = self.recipe(embedder=self.weights.of("models.embedder")) if len(pairs) else ""
        return pairs.select("photo", "path", "category", input="product").with_columns(recipe=pl.lit(recipe))

    def drop_other_embeddings(self) -> None:
        """The table has room for one embedder's, since their lengths differ."""
        if len(self.inputs) and {*self.store.read(self.table, ["recipe"])["recipe"]} - self.recipes.keys():
            self.store.drop(self.table)
