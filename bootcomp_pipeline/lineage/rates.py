"""How fast each job ran, for the estimates of `bootcomp run --dry-run`."""

import json

from bootcomp_pipeline.store.store import Store
from bootcomp_pipeline.store.tables import RATES


def _last(store: Store, job: str) -> tuple[int, float]:
    return tuple(json.loads(store.get(RATES, job) or "[0, 0]"))


def record(store: Store, job: str, units: int, seconds: float) -> float:
    """Returns the rate. A much smaller job is mostly model loading, so it does not replace a larger one's figures."""
    if 2 * units >= _last(store, job)[0]:
        store.put(RATES, job, json.dumps([units, seconds]))
    return round(units / seconds, 2)


def seconds_for(store: Store, job: str, units: int) -> float | None:
    """None until the job has run once."""
    known, seconds = _last(store, job)
    return 0.0 if not units else units * seconds / known if known else None
