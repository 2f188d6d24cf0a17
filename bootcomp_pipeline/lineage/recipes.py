"""What the hashes in rows and models stand for: settings, and the names of weights."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from lancedb.expr import col

from bootcomp_pipeline.store.store import Store, frame
from bootcomp_pipeline.store.tables import RECIPES

Recipe = Mapping[str, Any]


def record(store: Store, recipes: Mapping[str, Recipe]) -> None:
    rows = frame(RECIPES, ({"key": key, "recipe": json.dumps(recipe)} for key, recipe in recipes.items()))
    store.write(RECIPES, rows.join(store.read(RECIPES), on=["key", "recipe"], how="anti"))


def look_up(store: Store, key: str) -> dict[str, Any]:
    found = store.read(RECIPES, ["recipe"], col("key") == key)["recipe"]
    return json.loads(found[0]) if len(found) else {}


def with_names(store: Store, recipe: Recipe) -> dict[str, Any]:
    """The recipe, with each hash of weights followed by the name that they had."""
    known = {key: json.loads(text) for key, text in store.read(RECIPES).iter_rows()}
    names = {key: f"{facts['weights']} ({key[:12]})" for key, facts in known.items() if "weights" in facts}
    return {name: names.get(value, value) if isinstance(value, str) else value for name, value in recipe.items()}


def differences(old: Recipe, new: Recipe) -> Iterator[str]:
    for name, value in json.loads(json.dumps(new)).items():
        if isinstance(value, dict) and isinstance(old.get(name), dict):
            yield from differences(old[name], value)
        elif (was := old.get(name)) != value:
            is_short = max(len(str(was)), len(str(value))) < 16
            yield f"{name} {was} -> {value}" if is_short else f"{name.replace('_', ' ')} changed"
