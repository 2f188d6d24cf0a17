import os

import pytest

from tests.commands import bootcomp, init, report_of


@pytest.mark.long
def test_the_demo_learns(tmp_path):
    project = init(tmp_path / "demo", "demo")
    bootcomp(project, "run", OMP_NUM_THREADS=str(os.cpu_count()))
    report, _ = report_of(project)
    assert 0 < report["filter"]["kept"] < report["filter"]["photos"]
    for part, target in ("product_views", 0.90), ("people", 0.85):
        trained, untrained = (report["truth"][part][state]["share"] for state in ("trained", "untrained"))
        assert trained >= target, report["truth"]
        assert untrained <= trained - 0.25, report["truth"]
