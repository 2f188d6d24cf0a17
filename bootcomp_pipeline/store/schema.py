"""How a table is declared. docs/store.md explains how the tables fit together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

TEXTS = pl.List(pl.String)


@dataclass(frozen=True)
class Column:
    description: str
    dtype: Any = pl.String  # None for a vector of any length
    nullable: bool = False
    check: Callable[[Any], Any] | None = None  # is given `pandera.Check`


PHOTO = Column("The photo's key")
CATEGORY = Column("A category of the project's vocabulary")
PNG = Column("The picture, as PNG", pl.Binary)
EMBEDDING = {
    "embedder": Column("Hash of the model that gave the embedding"),
    "embedding": Column("A unit vector, as long as the embedder makes it", None),
}


def one_of(*values: str) -> Column:
    return Column(" | ".join(values), check=lambda check: check.isin(values))


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: Mapping[str, Column]
    links: tuple[str, ...]  # the columns that begin with the key of what a row was made from

    @cached_property
    def schema(self) -> Any:
        """The pandera schema that guards every write. Commands that only read are spared its import."""
        import pandera.polars as pa

        columns = {
            name: pa.Column(each.dtype, each.check and each.check(pa.Check), each.nullable, unique=name == "key")
            for name, each in self.columns.items()
        }
        return pa.DataFrameSchema(columns, strict=True, name=self.name)


def table(name: str, key: str, *, links: tuple[str, ...] = (), **columns: Column) -> Table:
    return Table(name, {"key": Column(key), **columns}, links)


def stage_table(name: str, made_from: str, **columns: Column) -> Table:
    """For a stage's rows. `made_from` describes a row's input."""
    return table(
        name,
        "Hash of the recipe and the input",
        links=("input", "photo") if "photo" in columns else ("input",),
        recipe=Column("Hash of the stage's version, settings and weights"),
        input=Column(made_from),
        **columns,
    )


def set_table(name: str, **columns: Column) -> Table:
    """For sets of rows that never change, each named by its hash."""
    return table(name, "The set and the row's place in it", links=(), set=Column("Hash of the set's rows"), **columns)
