"""Finds the row that a user means by a key, or by the first digits of one."""

import re
from collections.abc import Sequence
from typing import Any

from lancedb.expr import col

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.store.schema import Table
from bootcomp_pipeline.store.store import Store
from bootcomp_pipeline.store.tables import LISTED_PAIRS


def find_key(store: Store, text: str, among: Sequence[Table]) -> tuple[Table, dict[str, Any]] | None:
    """In `LISTED_PAIRS` a product is looked for, and the row's `key` is then the product's."""
    if not re.fullmatch(r"[0-9a-f]{6,32}", text := text.lower()):
        return None
    for table in among:
        name = "product" if table is LISTED_PAIRS else "key"
        rows = store.read(table, where=(col(name) >= text) & (col(name) < f"{text}g")).unique(name)
        if len(rows) > 1:
            raise BootCompError(f"Several keys begin with {text}. Give more characters of the key.")
        if len(rows):
            return table, rows.with_columns(key=name).row(0, named=True)
    return None
