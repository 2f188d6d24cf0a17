"""Pairs of a person and a real product photo, each with one category."""

from collections.abc import Sequence

import polars as pl

from bootcomp_models.keys import bytes_key, key_of
from bootcomp_models.text.categories import OUTERWEAR, UPPER
from bootcomp_pipeline.assets.human_photos import HumanPhotos, listed_forecast, listed_result, listed_status
from bootcomp_pipeline.assets.parsed_segments import ParsedSegments
from bootcomp_pipeline.corpus.file_outcomes import HEAD
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.lineage import MISSING, STALE, Asset, Before, Forecast, Result, Run, Stage, Status
from bootcomp_pipeline.lineage.stage import JOB
from bootcomp_pipeline.project.categories import OTHER
from bootcomp_pipeline.sources.listing import Entry
from bootcomp_pipeline.store.schema import CATEGORY, EMBEDDING, stage_table, table
from bootcomp_pipeline.store.store import Store
from bootcomp_pipeline.store.tables import FOR_PARSER, LISTED_PAIRS, LISTED_PRODUCTS, PAIR, PHOTOS, SPLIT

PAIRS = table(
    "pairs",
    "Hash of the photo, the product and the category",
    links=("photo", "product"),
    **PAIR,
    split=SPLIT,
    category=CATEGORY,
)
CLASSIFICATIONS = stage_table("classifications", "The product's key", category=CATEGORY)
PRODUCTS = stage_table("products", "The product's key", **EMBEDDING)

_CHOICES = pl.col("choices").list.join("\n").alias("choice_list")


def listed(store: Store) -> pl.DataFrame:
    """The pairs, and the products that are in none. Those have no split, and their own key as their `photo`."""
    alone = store.read(LISTED_PRODUCTS).with_columns(photo="key", product="key")
    return pl.concat([store.read(LISTED_PAIRS).filter(pl.col("split") != FOR_PARSER), alone], how="diagonal")


class Classifications(Stage):
    """The category of each product whose source leaves a choice."""

    table, worker = CLASSIFICATIONS, f"{__name__}.worker:ClassificationWorker"

    def list_inputs(self) -> pl.DataFrame:
        vocabulary = Vocabulary(self.settings.categories)
        unsure = listed(self.store).filter(pl.col("choices").list.len() > 1)
        recipes = {
            choices: self.recipe(
                classifier=self.weights.of("models.classifier"), labels=vocabulary.labels(choices.split("\n"))
            )
            for choices in unsure.select(_CHOICES).to_series().unique()
        }
        return unsure.with_columns(recipe=_CHOICES.replace_strict(recipes, return_dtype=pl.String), input="product")


class Products(Stage):
    """The embedding of each real product photo, for search."""

    table, worker = PRODUCTS, f"{__name__}.worker:ProductWorker"

    def list_inputs(self) -> pl.DataFrame:
        pairs = self.of(SinglePairCorpus).products()
        recipe = self.recipe(embedder=self.weights.of("models.embedder")) if len(pairs) else ""
        return pairs.select("photo", "path", "category", input="product").with_columns(recipe=pl.lit(recipe))


class SinglePairCorpus(Asset):
    """A person and one real product photo. Products with no category, or a vague one, are classified zero-shot."""

    group, by, upstream = "corpus", "shard", (HumanPhotos,)
    tables, stages = (PAIRS, CLASSIFICATIONS, PRODUCTS), (Classifications, Products)
    models = ("models.classifier", "models.embedder")

    @property
    def has_output(self) -> bool:
        return self.store.open(PAIRS) is not None

    def needs(self, model: str, entries: Sequence[Entry]) -> bool:
        choices, least = Vocabulary(self.settings.categories).choices, 2 if model == "models.classifier" else 0
        # A picture that may be either a photo or a product is still to be sorted, by the same classifier.
        return any(
            each.product and (len(choices(each.category)) >= least or each.product == each.photo) for each in entries
        )

    def products(self) -> pl.DataFrame:
        """What is listed, if its category is known so far."""
        columns, classifications = ["photo", "product", "path", "split", "category"], self.of(Classifications)
        sure = listed(self.store).filter(pl.col("choices").list.len() == 1)
        named = sure.with_columns(category=pl.col("choices").list.first()).filter(pl.col("category") != OTHER)
        classified = classifications.inputs.join(classifications.rows(), on=JOB)
        return pl.concat([named.select(columns), classified.select(columns)]).sort("photo", "product")

    def pairs(self) -> pl.DataFrame:
        pairs = self.products().drop_nulls("split")
        keys = [
            bytes_key(text.encode()) for text in pairs.select(pl.concat_str("photo", "product", "category")).to_series()
        ]
        return pairs.with_columns(key=pl.Series(keys, dtype=pl.String)).sort("key")

    def complete_pairs(self) -> pl.DataFrame:
        """Where the product is itself a masked photo, as another view of an object is, its cut-out stands for it."""
        self.of(HumanPhotos).require()
        self.of(Classifications).complete_rows()
        pairs, photos = self.pairs(), self.store.read(PHOTOS, ["key", "labels"])
        if self.settings.categories.has_layers and OUTERWEAR in pairs["category"]:
            layered = self.of(ParsedSegments).photos_with_layers().implode()  # elsewhere a coat is cut as a top
            is_merged = (pl.col("category") == OUTERWEAR) & ~pl.col("photo").is_in(layered)
            pairs = pairs.with_columns(category=pl.when(is_merged).then(pl.lit(UPPER)).otherwise("category"))
        masked = photos.join(pairs, left_on="key", right_on="product", how="semi").explode("labels")
        masked = masked.select(photo="key", category=pl.col("labels").struct["category"]).drop_nulls()
        if masked.is_empty():
            return pairs
        cut = self.of(ParsedSegments).complete_rows().join(masked, on=["photo", "category"], how="semi")
        cut = cut.select("category", product="photo", cut="key")
        pairs = pairs.join(cut, on=["product", "category"], how="left", maintain_order="left")
        return pairs.with_columns(product=pl.coalesce("cut", "product")).drop("cut")

    def as_worn(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Those whose photo has a `segment` of the product's category."""
        worn = self.of(ParsedSegments).complete_rows().select("photo", "category", segment="key")
        return pairs.join(worn, on=["photo", "category"]).sort("key")

    def compare(self) -> Status:
        status, stages = listed_status(self.store, PAIRS, "product"), [self.of(each).compare() for each in self.stages]
        status.notes += [note for stage in stages for note in stage.notes]
        pairs, stored = self.pairs(), self.store.read(PAIRS)
        status.left = len(pairs.join(stored, on="key", how="anti")) + stages[0].left
        status.retry = any(stage.retry for stage in stages)
        if any(stage.left for stage in stages) or not stored.equals(pairs.select(stored.columns)):
            status.state = STALE if status.rows else MISSING
            status.why = next((stage.why for stage in stages if stage.left), "the sources changed")
            status.wanted = key_of(self.store.head(HEAD), [stage.wanted for stage in stages])
        return status

    def make(self, run: Run) -> Result:
        self.of(HumanPhotos).require()
        run.fill(self.of(Classifications))
        before, pairs, products = self.store.read(PAIRS), self.pairs(), self.of(Products)
        if not before.equals(pairs.select(before.columns)):
            self.store.replace(PAIRS, pairs)
        if len(products.inputs) and {*self.store.read(PRODUCTS, ["recipe"])["recipe"]} - products.recipes.keys():
            self.store.drop(PRODUCTS)  # it has room for one embedder's vectors, since their lengths differ
        run.fill(products)
        return listed_result(run, before, run.mine(pairs), "product", pairs)

    def forecast(self, status: Status, before: Before) -> Forecast:
        return listed_forecast(status, *self.of(HumanPhotos).changes[1])
