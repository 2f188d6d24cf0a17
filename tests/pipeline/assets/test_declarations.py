"""An asset is declared once, and all else follows from that."""

import ast
import re
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from bootcomp_pipeline.assets.catalog import ASSETS
from tests.commands import asset_nodes, bootcomp, graphql, serving, staleness
from tests.pictures import put

CHECKOUT = Path(__file__).parents[3]
PACKAGE = CHECKOUT / "bootcomp_pipeline"


def test_each_table_has_one_owner_and_each_asset_comes_after_its_inputs():
    assert max(Counter(table.name for kind in ASSETS.values() for table in kind.tables).values()) == 1
    order = [*ASSETS.values()]
    assert all(order.index(each) < order.index(kind) for kind in order for each in kind.upstream)


def test_few_files_spell_a_row_wise_assets_name():
    names = {name for name, kind in ASSETS.items() if kind.by == "shard" or kind.stages == (kind,)}
    spelling = [
        path.name
        for path in PACKAGE.rglob("*.py")
        if any(
            isinstance(node, ast.Constant) and node.value in names for node in ast.walk(ast.parse(path.read_bytes()))
        )
    ]
    assert 1 <= len(spelling) <= 5, spelling


@pytest.mark.long
def test_the_documented_new_stage_appears_everywhere(shop, tmp_path):
    """docs/adding-a-stage.md, followed in a copy of the package."""
    page = (CHECKOUT / "docs/adding-a-stage.md").read_text()
    copy = shutil.copytree(PACKAGE, tmp_path / "source/bootcomp_pipeline")
    put(stage := copy / "assets/garment_brightness.py", re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    catalog = copy / "assets/catalog.py"
    catalog.write_text(
        catalog.read_text().replace('    "dreamsim_scores",\n', '    "dreamsim_scores",\n    "garment_brightness",\n')
    )

    def command(*arguments):
        return bootcomp(shop.root, *arguments, PYTHONPATH=str(copy.parent))

    garments = shop.library.garments()
    assert command("status", "--json")["garment_brightness"] == {"rows": 0, "rejected": 0}
    assert command("run", "--dry-run", "--json")["garment_brightness"]["computed"] == len(garments)
    assert command("run", "--json")["garment_brightness"]["computed"] == len(garments)

    with serving(shop.root, f"env PYTHONPATH={copy.parent} dagster-webserver -w workspace.yaml") as (address, _):
        assert asset_nodes(address, "dependencyKeys {path}")["garment_brightness"]["dependencyKeys"] == [
            {"path": ["decomposed_garments"]}
        ]
        assert staleness(partial(graphql, address))["garment_brightness", "0002"] == "FRESH"

    garment = garments.row(0, named=True)
    (row,) = command("trace", garment["key"], "--json")["made from it"]["brightness"]
    assert 0 < row["mean"] <= 1
    assert command("trace", row["key"], "--json")["made from"]["input"]["key"] == garment["key"]

    its = len(garments.filter(photo=garment["photo"]))
    assert f"{its} rows of brightness" in command("forget", garment["photo"], "--yes")
    stage.write_text(stage.read_text().replace("version = 1", "version = 2"))
    assert command("run", "--until", "garment_brightness", "--json")["garment_brightness"]["reused"] == 0
    assert f"{len(garments) - its} rows of brightness" in command("prune", "--yes")
