import re
from pathlib import Path

from accelerate.state import AcceleratorState

CHECKOUT = Path(__file__).parents[3]


def test_the_examples_run_in_order(shop, monkeypatch, request):
    request.addfinalizer(lambda: AcceleratorState._reset_state(reset_partial_state=True))
    (shop.root / "bootcomp_models").symlink_to(CHECKOUT / "bootcomp_models")
    monkeypatch.chdir(shop.root)
    monkeypatch.setattr("tempfile.tempdir", str(shop.root))
    names = {}
    for example in re.findall(r"(?s)```python\n(.*?)```", (CHECKOUT / "docs/python.md").read_text()):
        exec(example, names)
    assert len({names[name].tobytes() for name in ("tried_on", "posed", "first", "second")}) == 4
    assert (names["out"] / "checkpoint/decomp/SHA256SUMS").exists()
