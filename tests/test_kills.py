import pytest

from benchmarks.kills import compare


@pytest.mark.long
def test_reruns_after_random_kills_end_bit_for_bit_as_an_unbroken_run(tmp_path, tiny):
    judges = [
        f"models.lpips={tiny('alexnet')}",
        *(f"evaluation.{name}_model={tiny('dinov2')}" for name in ("dino", "fid")),
    ]
    settings = [*judges, "evaluation.feature_size=0", "composition.training.method=lora"]  # one model of each method
    ((landed, differences),) = compare(tmp_path, range(100, 101), 5, settings)
    assert landed.total() >= 3
    assert differences == []
