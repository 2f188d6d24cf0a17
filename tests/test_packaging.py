import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.commands import bootcomp

CHECKOUT = Path(__file__).parents[1]
PACKAGES = ("bootcomp_models", "bootcomp_pipeline")


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for package in PACKAGES:
        shutil.copytree(CHECKOUT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    files = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith(PACKAGES)} == files
        wheel.extractall(site)

    installed = {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": ""}
    bootcomp(tmp_path, "init", "project", "--preset", "smoke", **installed)
    counts = bootcomp(tmp_path / "project", "run", "--until", "parsed_segments", "--json", **installed)
    assert counts["parsed_segments"]["computed"] > 3 * 32
    assert any(site.glob("bootcomp_pipeline/workers/__pycache__/rows.*"))  # the worker ran this copy too
