"""Gives rows the SKUs and the other columns that the user's own tables have for them."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.text.prompts import well_formed
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.assets.single_pair_corpus import PAIRS
from bootcomp_pipeline.project.locations import path_text
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store.tables import DETAILS

_FACTS = ("skus", "columns")


def _merged(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Every SKU, and the columns of the first row."""
    skus = pl.col("skus").explode().drop_nulls().unique(maintain_order=True)
    return rows.drop_nulls(by).group_by(by, maintain_order=True).agg(skus, pl.col("columns").first())


class UserColumns:
    """It adds `sku`, `skus` and `columns`, unless the sources have none of them."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def _rows(self) -> pl.DataFrame:
        return self._project.store.read(DETAILS).sort(pl.col("photo").is_not_null(), maintain_order=True)

    def __bool__(self) -> bool:
        return not self._rows.is_empty()

    @cached_property
    def _products(self) -> pl.DataFrame:
        return _merged(self._rows, "product")

    @cached_property
    def _worn(self) -> pl.DataFrame:
        """A photo's other garments are not the product that it sells."""
        pairs = self._project.store.read(PAIRS, ["photo", "product", "category"])
        paired = self._rows.drop("category").join(pairs, on=["photo", "product"], maintain_order="left")
        return _merged(pl.concat([paired, self._rows], how="diagonal"), "photo", "category")

    @cached_property
    def _struct(self) -> pl.Struct | None:
        headings = dict.fromkeys(
            name for text in self._rows["columns"].unique(maintain_order=True) for name in json.loads(text)
        )
        return pl.Struct(dict.fromkeys(headings, pl.String)) if headings else None

    def _joined(self, rows: pl.DataFrame, facts: pl.DataFrame, on: Sequence[str]) -> pl.DataFrame:
        if not self:
            return rows
        found = rows.join(facts, left_on=on, right_on=facts.columns[: len(on)], how="left", maintain_order="left")
        columns = [pl.col("columns").str.json_decode(self._struct)] if self._struct else []
        return found.select(*rows.columns, pl.col("skus").list.first().alias("sku"), "skus", *columns)

    def of_photos(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._joined(rows, _merged(self._rows, "photo"), ["key"])

    def of_pairs(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._joined(rows, _merged(self._rows, "photo", "product"), ["photo", "product"])

    def of_products(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._joined(rows, self._products, ["key"])

    def of_garments(self, rows: pl.DataFrame) -> pl.DataFrame:
        """For segments too."""
        return self._joined(rows, self._worn, ["photo", "category"])

    def of_one(self, kind: str, **keys: str) -> dict[str, Any]:
        """Without what is blank. `kind` is "photos", "products" or "garments"."""
        row = getattr(self, f"of_{kind}")(pl.DataFrame([keys])).row(0, named=True)
        columns = {name: text for name, text in (row.get("columns") or {}).items() if text is not None}
        return {name: value for name, value in zip(_FACTS, (row.get("skus"), columns), strict=True) if value}

    def _with_sku(self, sku: str) -> pl.DataFrame:
        rows = self._rows.filter(pl.col("skus").list.contains(well_formed(sku)))
        return rows.sort(pl.col("skus").list.len(), maintain_order=True)  # its own colour's pictures first

    def key_of(self, sku: str) -> str | None:
        """That of its first product photo, or else of a photo in which it is worn."""
        rows = self._with_sku(sku)
        return next(iter(pl.concat([rows["product"], rows["photo"]]).drop_nulls()), None)

    def file_of(self, sku: str) -> Path | None:
        """Its first product photo, if the project knows that SKU."""
        if (rows := self._with_sku(sku)).is_empty():
            return None
        locations = Pictures(self._project).locations
        if not (key := next((each for each in rows["product"] if each in locations), None)):
            raise BootCompError(f"The SKU '{sku}' has no picture of the product alone. Give a picture's path instead.")
        return Path(path_text(locations[key]))
