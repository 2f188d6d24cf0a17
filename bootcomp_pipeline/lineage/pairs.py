"""Pairs of a person and a real product photo, each with one category."""

import polars as pl

from bootcomp_models.keys import key_of
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.lineage.stage import Stage
from bootcomp_pipeline.settings import OTHER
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
            choices: self.recipe(self.weights.of("models.classifier"), vocabulary.labels(choices.split("\n")))
            for choices in unsure.select(_CHOICES).to_series().unique()
        }
        return unsure.with_columns(recipe=_CHOICES.replace_strict(recipes, return_dtype=pl.String), input="product")

    def pairs(self) -> pl.DataFrame:
        """The pairs whose category is known so far."""
        columns = ["photo", "product", "path", "split", "category"]
        sure = self.store.read(tables.LISTED_PAIRS).filter(pl.col("choices").list.len() == 1)
        named = sure.with_columns(category=pl.col("choices").list.first()).filter(pl.col("category") != OTHER)
        classified = self.inputs.join(self.rows(), on=["recipe", "input"])
        pairs = pl.concat([named.select(columns), classified.select(columns)])
        keys = [key_of(*pair) for pair in pairs.select("photo", "product", "category").iter_rows()]
        return pairs.with_columns(key=pl.Series(keys, dtype=pl.String)).sort("key")

    def complete_pairs(self) -> pl.DataFrame:
        self.complete_rows()
        return self.pairs()
