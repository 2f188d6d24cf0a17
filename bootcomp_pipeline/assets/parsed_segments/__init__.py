"""From a photo to its worn garments: S(y, m) in BootComp, Section 3.1."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from bootcomp_models.perception.parser import label_names
from bootcomp_models.text.categories import OUTERWEAR, LabelIds, label_ids
from bootcomp_pipeline.assets.human_photos import HumanPhotos
from bootcomp_pipeline.assets.parser_model import ParserModel
from bootcomp_pipeline.lineage import Before, Forecast, Result, RowAsset, Run, Status
from bootcomp_pipeline.sources.listing import Entry
from bootcomp_pipeline.sources.schemes import names_in, spellings_for
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.schema import CATEGORY, PHOTO, PNG, Column, stage_table

PARSER = "parser"
GARMENTS_PER_PHOTO = 3.5  # for estimates, until some have been parsed
PNG_BYTES_PER_PIXEL = 0.525  # the mean of a segment and a product view; docs/operations.md has the method

SEGMENTS = stage_table(
    "segments",
    "Hash of the photo and its label files",
    photo=PHOTO,
    category=CATEGORY,
    area=Column("Its share of the photo", pl.Float64, check=lambda check: check.in_range(0, 1, include_min=False)),
    box=Column("Left, top, right and bottom, at the working size", pl.List(pl.Int64)),
    image=PNG,
)


class ParsedSegments(RowAsset):
    """A worn garment, cut out on grey, by the source's own label map or else by the parser."""

    group, by, upstream = "corpus", "shard", (HumanPhotos, ParserModel)
    table, parts, worker = SEGMENTS, ("category",), f"{__name__}.worker:SegmentWorker"
    models = ("models.parser", "models.detector", "models.classifier")

    def ingredients(self) -> dict[str, Any]:
        size, corpus = self.settings.decomposition.sampling, self.settings.corpus
        return {"height": size.height, "width": size.width, "fit": corpus.fit, "least_area": corpus.least_area}

    def needs(self, model: str, entries: Sequence[Entry]) -> bool:
        is_named = self.settings.models.parser and (model == "models.parser" or self.settings.models.detector)
        return bool(is_named) and any(entry.photo and not (entry.labels and entry.scheme) for entry in entries)

    def label_ids(self, scheme: str) -> LabelIds:
        if scheme != PARSER:
            names = dict(enumerate(names_in(scheme)))
        elif parser := self.weights.named("models.parser"):
            names = label_names(parser, download=self.weights.download)
        else:
            return {}
        return label_ids(names, spellings_for(scheme, self.settings.categories))

    def photos_with_layers(self) -> pl.Series:
        """Those whose labels, or whose parser, can tell outerwear from an upper garment."""
        schemes = [each for each in self.inputs["scheme"].unique() if OUTERWEAR in self.label_ids(each)]
        has_mask = pl.col("labels").list.eval(pl.element().struct["category"]).list.contains(OUTERWEAR)
        return self.inputs.filter(pl.col("scheme").is_in(schemes) | has_mask)["photo"]

    def _recipe(self, scheme: str) -> str:
        parser = self.weights.of("models.parser") if scheme == PARSER and self.settings.models.parser else None
        detector = {}
        if parser and self.settings.models.detector:
            detector = {"detector": self.weights.of("models.detector"), "sorter": self.weights.of("models.classifier")}
        return self.recipe(labels=self.label_ids(scheme), parser=parser, **self.ingredients(), **detector)

    def list_inputs(self) -> pl.DataFrame:
        labels, file = pl.col("labels"), pl.element().struct
        files = labels.list.eval(pl.concat_str(pl.lit("+"), file["key"], file["category"], ignore_nulls=True))
        photos = self.store.read(tables.PHOTOS).filter(pl.col("split").is_in([tables.TRAIN, tables.TEST]))
        photos = photos.select(
            "path",
            "labels",
            photo="key",
            input=pl.col("key") + files.list.join(""),
            scheme=labels.list.eval(file["scheme"]).list.first().fill_null(PARSER),
        )
        recipes = {scheme: self._recipe(scheme) for scheme in photos["scheme"].unique()}
        return photos.with_columns(recipe=pl.col("scheme").replace_strict(recipes, return_dtype=pl.String))

    def make(self, run: Run) -> Result:
        self.of(HumanPhotos).require()
        return super().make(run)

    def _per_photo(self) -> float:
        return self.status.rows / max(1, self.of(HumanPhotos).status.rows - self.status.left) or GARMENTS_PER_PHOTO

    def forecast(self, status: Status, before: Before) -> Forecast:
        photos = status.left + before(HumanPhotos).computed
        if before(ParserModel).computed and not status.left:  # a new parser sees every unlabelled photo again
            photos += len(self.store.read(tables.PHOTOS, ["labels"]).filter(pl.col("labels").list.len() == 0))
        return Forecast(round(photos * self._per_photo()), status.rows, self.after(before))

    def units(self, computed: int) -> int:
        return round(computed / self._per_photo())

    def bytes_for(self, computed: int) -> float:
        size = self.settings.decomposition.sampling
        return computed * size.height * size.width * PNG_BYTES_PER_PIXEL
