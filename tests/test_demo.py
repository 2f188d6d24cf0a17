import pytest

from benchmarks.demo_applications import measure
from tests.commands import bootcomp, init, report_of


@pytest.mark.long
def test_the_demo_learns(tmp_path):
    project = init(tmp_path / "demo", "demo")
    bootcomp(project, "run", timeout=2400)  # twice what one core with no bf16 takes
    report, _ = report_of(project)
    assert 0 < report["filter"]["kept"] < report["filter"]["photos"]
    for part, target in ("product_views", 0.90), ("people", 0.85):
        trained, untrained = (report["truth"][part][state]["share"] for state in ("trained", "untrained"))
        assert trained >= target, report["truth"]
        assert untrained <= trained - 0.25, report["truth"]

    figures, _ = measure(project / "data/checkpoint", people=16)
    assert figures["text: the backdrop, named"] >= 0.9 > 0.5 > figures["text: the backdrop, not named"]
    assert figures["try-on: the new garment, after"] >= 0.8 > 0.4 > figures["try-on: the new garment, before"]
    for way in ("from a map", "from a photo"):
        assert figures[f"pose: silhouette IoU, {way}"] >= figures["pose: silhouette IoU, none"] + 0.1
