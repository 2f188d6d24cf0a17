"""Bootstrap intervals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.floating]
"""How many times each sample is drawn."""


def estimate(statistic: Callable[[Counts], float], samples: int, resamples: int = 1000) -> dict[str, Any]:
    """The value and its 95% interval.

    Repeated samples inflate FID, so the interval is the resamples' spread about their own mean, set around the value.
    """
    value, rng = statistic(np.ones(samples)), np.random.default_rng(0)
    if samples < 3:
        return {"value": value, "interval": None}
    draws = (np.bincount(rng.integers(samples, size=samples), minlength=samples) for _ in range(resamples))
    values = np.array([statistic(counts.astype(float)) for counts in draws if counts.max() < samples])
    return {"value": value, "interval": (value + np.quantile(values - values.mean(), [0.025, 0.975])).tolist()}


def mean_of(values: Sequence[float]) -> dict[str, Any]:
    ordered = np.sort(values)  # so that the order in which they came does not move the interval
    return estimate(lambda counts: float(np.average(ordered, weights=counts)), len(ordered))
