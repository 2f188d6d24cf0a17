"""The models and sources that a model or a set descends from, with their licences."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.lineage.sets import load_set, set_size
from bootcomp_pipeline.project.licences import UNKNOWN, flag_of, licence_of_model, licence_of_source
from bootcomp_pipeline.project.locations import path_text
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store.schema import stage_table
from bootcomp_pipeline.store.tables import PHOTOS, RECIPES, TRAINING_SETS

Origins = dict[str, str]
"""Each licence, by the name of a model or the path of a source."""

_ABOUT_PICTURES = {"captioner", "classifier"}  # their rows describe a set's pictures, rather than being among them


def source_record(source: str) -> str:
    """The key of its record among the recipes."""
    return f"source/{source}"


class _Walk:
    def __init__(self, project: Project) -> None:
        self._project, self._store, self._seen, self.found = project, project.store, set[str](), Origins()
        self._known = {key: json.loads(text) for key, text in self._store.read(RECIPES).iter_rows()}

    def visit_sources(self, sources: Iterable[str]) -> None:
        for source in sources:
            layouts = self._known.get(source_record(source), {}).get("layouts", ())
            self.found[source] = licence_of_source(self._project, Path(path_text(source)), layouts)

    def visit_set(self, key: str) -> None:
        rows = load_set(self._store, TRAINING_SETS, key)
        pictures = pl.concat([rows["photo"], rows["target"], rows["references"].explode()]).unique()
        photos = self._store.read(PHOTOS, ["key", "source"]).filter(pl.col("key").is_in(rows["photo"].implode()))
        self.visit_sources(photos["source"].unique())
        stages = {
            each["stage"]: bool(each.keys() & _ABOUT_PICTURES) for each in self._known.values() if "stage" in each
        }
        tables = [self._store.read(stage_table(name, ""), ["key", "recipe", "input"]) for name in stages]
        for is_about, table in zip(stages.values(), tables, strict=True):
            self.visit(table.filter(pl.col("input").is_in(pictures.implode()))["recipe"].unique() if is_about else ())
        while len(
            made := pl.concat(
                [each.filter(pl.col("key").is_in(pictures.implode())) for each in tables] or [pl.DataFrame()]
            )
        ):
            self.visit(made["recipe"].unique())
            pictures = made["input"]

    def _weights(self, facts: Mapping[str, Any]) -> None:
        for name in facts["weights"].split(" with "):  # a base and its VAE
            if own := [part for part in Path(name).parts if "training_set" in self._known.get(part, {})]:
                self.visit(own)
            elif (licence := licence_of_model(self._project, name)) != UNKNOWN or name not in self.found:
                self.found[name] = facts.get("licences", {}).get(name, UNKNOWN) if licence == UNKNOWN else licence

    def visit(self, keys: Iterable[object]) -> None:
        for key in keys:
            if isinstance(key, str) and key not in self._seen:
                self._seen.add(key)
                # As they were at training, since photos may have left the sources, and rows may have been pruned.
                self.found = self._known.get(f"{key}/origins", {}) | self.found
                if "weights" in (recipe := self._known.get(key, {})):
                    self._weights(recipe)
                else:
                    self.visit(recipe.values())
                    if "training_set" in recipe:
                        self.visit_set(recipe["training_set"])


def origins_of(project: Project, *keys: str, sources: Iterable[str] = ()) -> Origins:
    """Of these models and sets, and of any further sources."""
    (walk := _Walk(project)).visit(keys)
    walk.visit_sources(sources)
    for key in keys:
        if set_size(project.store, TRAINING_SETS, key):
            walk.visit_set(key)
    return dict(sorted(walk.found.items()))


def record_origins(project: Project, key: str) -> None:
    recipes.record(project.store, {f"{key}/origins": origins_of(project, key)})


def flagged(origins: Origins) -> Iterator[tuple[str, str, str]]:
    """Each name, its licence and its flag, those with a flag first."""
    return iter(sorted(((name, each, flag_of(each)) for name, each in origins.items()), key=lambda row: not row[2]))
