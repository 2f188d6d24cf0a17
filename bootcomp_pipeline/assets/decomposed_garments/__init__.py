"""From a photo to its segments, their product views, and the distance between the two."""

import json
from functools import cached_property

import polars as pl

from bootcomp_models.files import checkpoint
from bootcomp_models.files.hub import Model
from bootcomp_models.settings import DecomposerSampling
from bootcomp_models.text.categories import LabelIds, label_ids
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.lineage.stage import Stage
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.schemes import SCHEMES
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import not_made

PARSER = "parser"
GARMENTS_PER_PHOTO = 3.5  # for estimates, until some have been parsed


class Segments(Stage):
    asset = "parsed_segments"
    table = tables.SEGMENTS

    def label_ids(self, scheme: str) -> LabelIds:
        if scheme == PARSER:
            if not (parser := self.weights.named("models.parser")):
                return {}
            with parser.loading():
                config = json.loads((parser.locate(download=self.weights.download) / "config.json").read_bytes())
                names = {int(label): name for label, name in config["id2label"].items()}
        else:
            names = dict(enumerate(SCHEMES[scheme]))
        return label_ids(names, self.settings.categories.spellings)

    def _recipe(self, scheme: str) -> str:
        size, corpus = self.settings.decomposition.sampling, self.settings.corpus
        parser = self.weights.of("models.parser") if scheme == PARSER and self.settings.models.parser else None
        return self.recipe(
            labels=self.label_ids(scheme),
            parser=parser,
            height=size.height,
            width=size.width,
            fit=corpus.fit,
            least_area=corpus.least_area,
        )

    def list_inputs(self) -> pl.DataFrame:
        labels, file = pl.col("labels"), pl.element().struct
        files = labels.list.eval(pl.concat_str(pl.lit("+"), file["key"], file["category"], ignore_nulls=True))
        photos = self.store.read(tables.PHOTOS).filter(pl.col("split") != tables.HELD_OUT)
        photos = photos.select(
            "path",
            "labels",
            photo="key",
            input=pl.col("key") + files.list.join(""),
            scheme=labels.list.eval(file["scheme"]).list.first().fill_null(PARSER),
        )
        recipes = {scheme: self._recipe(scheme) for scheme in photos["scheme"].unique()}
        return photos.with_columns(recipe=pl.col("scheme").replace_strict(recipes, return_dtype=pl.String))


def decomposer_model(weights: Weights, key: str) -> Model:
    return weights.named("models.decomposer") or Model(str(weights.project.model_folder(key)), "decomposition_model")


def decomposer_sampling(weights: Weights, key: str) -> DecomposerSampling:
    """The settings, under those that this decomposer was trained with."""
    own = checkpoint.decomposer_sampling(decomposer_model(weights, key))
    return weights.project.settings.decomposition.sampling.trained_as(own)


class Garments(Stage):
    asset = "decomposed_garments"
    table = tables.GARMENTS

    @cached_property
    def segments(self) -> Segments:
        return Segments(self.weights)

    @cached_property
    def decomposer(self) -> str:
        """The key of the given decomposer, or else of the one that was last trained."""
        if given := self.weights.named("models.decomposer"):
            folder = given.locate([checkpoint.DECOMPOSER], download=self.weights.download).resolve()
            is_pinned = folder == self.project.model_folder(folder.name).resolve()  # it keeps its key, and its garments
            return folder.name if is_pinned else self.weights.identity(given, [checkpoint.DECOMPOSER])
        key = self.store.required_head("decomposition_model")
        if not (self.project.model_folder(key) / checkpoint.DECOMPOSER).exists():  # it was a given one, until now
            raise not_made("decomposition_model")
        return key

    @cached_property
    def _is_asked(self) -> pl.Expr:
        categories = checkpoint.learnt_categories(
            decomposer_model(self.weights, self.decomposer), checkpoint.DECOMPOSER
        )
        return pl.col("category").is_in(categories)

    def list_inputs(self) -> pl.DataFrame:
        sampling, backbone = (
            decomposer_sampling(self.weights, self.decomposer),
            self.weights.backbone(self.weights.base),
        )
        recipe = self.recipe(
            decomposer=self.decomposer, backbone=backbone, **sampling.outcome(), seed=self.settings.seed
        )
        asked = self.segments.rows().filter(self._is_asked)
        return asked.select("photo", "category", input="key").with_columns(
            recipe=pl.lit(recipe), decomposer=pl.lit(self.decomposer)
        )

    def require_fitting_decomposer(self) -> None:
        """A stale decomposer may draw, but not from pictures or latents of another kind than it learnt from."""
        if self.settings.models.decomposer:
            return
        size, trained = self.settings.decomposition.sampling, recipes.look_up(self.store, self.decomposer)
        now = {"height": size.height, "width": size.width, "backbone": self.weights.backbone(self.weights.base)}
        if changes := ", ".join(recipes.differences(trained, now)):
            raise not_made("decomposition_model", None, f"was trained for other settings ({changes})")

    def not_asked(self) -> dict[str, int]:
        """The number of segments in each category that the decomposer had no pairs of."""
        return dict(
            self.segments.rows().filter(~self._is_asked).group_by("category").len().sort("category").iter_rows()
        )

    def has_other_embeddings(self) -> bool:
        """Whether stored garments, current or not, were embedded by another model. The table has room for one."""
        return bool(
            {*self.store.read(self.table, ["embedder"])["embedder"].unique()} - {self.weights.of("models.embedder")}
        )


class Scores(Stage):
    asset = "dreamsim_scores"
    table = tables.SCORES

    @cached_property
    def garments(self) -> Garments:
        return Garments(self.weights)

    def list_inputs(self) -> pl.DataFrame:
        garments = self.garments.rows().select("photo", segment="input", input="key")
        return garments.with_columns(recipe=pl.lit(self.recipe(scorer=self.weights.scorer())))

    def training_photos(self) -> pl.DataFrame:
        return self.store.read(tables.PHOTOS, ["key", "split"]).filter(split=tables.TRAIN).select(photo="key")

    def scored_garments(self) -> pl.DataFrame:
        """The current garments, with their distance if they have one yet."""
        garments = self.garments.rows().select("key", "photo", "category", "decomposer", "seed", segment="input")
        return garments.join(self.rows().select("scorer", "distance", key="input"), on="key", how="left")

    def by_segment(self) -> pl.DataFrame:
        """Each segment that was asked for, with its garment and distance; both are null if either was rejected."""
        garments = self.garments.complete_rows().select(segment="input", garment="key")
        scores = self.complete_rows().select("distance", garment="input")
        asked = self.garments.inputs.select("photo", "category", segment="input")
        return asked.join(garments, on="segment", how="left").join(scores, on="garment", how="left")
