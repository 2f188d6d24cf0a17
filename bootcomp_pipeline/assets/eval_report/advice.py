"""What a report suggests trying next, the most pressing first."""

from collections.abc import Iterator
from typing import Any

_FEW_PHOTOS = 5000  # the smallest training set in the paper's Table 3, whose results improve from there on
_MANY_ABSENT = 0.1


def next_steps(report: dict[str, Any]) -> Iterator[str]:
    kept, dino = report["filter"], report["metrics"]["dino"]
    if (training := report["training"]) and training["published_step"] < training["steps"]:
        yield "Add photos. The validation loss stopped improving, so more steps on these would not help."
    elif dino["absent"] > _MANY_ABSENT * dino["garments"]:
        yield (
            f"{dino['absent']} of {dino['garments']} garments are missing from the generated people. "
            "Train for longer, by raising composition.training.steps."
        )
    if skipped := kept["segments_not_decomposed"]:
        yield f"Add product photos of these categories, which had none and were skipped: {', '.join(skipped)}."
    if 2 * kept["kept"] < kept["photos"]:
        yield (
            "Most photos were dropped. Look at them below: if their product views are right, choose a higher tau with "
            "`bootcomp calibrate`. If they are wrong, the decomposer needs more pairs or more steps."
        )
    elif report["tau"] == 1:
        yield "Nothing was filtered out. `bootcomp calibrate` suggests a tau that drops the wrong product views."
    if kept["trained_on"] < _FEW_PHOTOS:
        yield f"Add photos with `bootcomp add`. The paper's smallest training set has {_FEW_PHOTOS:,}."
    yield "Dress someone in garments of your own, with `bootcomp generate` or `bootcomp studio`."
