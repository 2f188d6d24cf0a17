"""Imports run one way, and the quick commands stay clear of torch."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
EVERY_MODEL_MODULE = """
import importlib, pkgutil, bootcomp_models
for module in pkgutil.walk_packages(bootcomp_models.__path__, "bootcomp_models."):
    importlib.import_module(module.name)
"""


@pytest.mark.parametrize(
    ("code", "forbidden"),
    [
        (
            EVERY_MODEL_MODULE,
            {"bootcomp_pipeline", "dagster", "polars", "lancedb", "pandera", "dreamsim", "lpips", "torch_fidelity"},
        ),
        (
            "import bootcomp_pipeline.definitions, bootcomp_pipeline.orchestration.materialising",
            {"torch"},
        ),
        ("import bootcomp_pipeline.orchestration.run", {"torch", "dagster", "pandera"}),
        (
            "from bootcomp_pipeline.cli import app; app(['--help'], standalone_mode=False)",
            {"torch", "dagster", "polars"},
        ),
    ],
    ids=["models", "definitions", "idle run", "help"],
)
def test_what_is_not_imported(code, forbidden):
    script = f"{code}\nimport sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT, capture_output=True, text=True, check=True)
    assert not forbidden & set(loaded.stdout.splitlines()[-1].split())
