"""What each job costs, for estimates: as it last ran or, before that, as it ran in a short trial."""

import json
import platform
from contextlib import suppress
from typing import NamedTuple

from bootcomp_models.files.atomic import write_whole
from bootcomp_models.keys import key_of
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store.store import Store
from bootcomp_pipeline.store.tables import RATES

_COSTED = {"models", "scorer", "compute", "evaluation", "decomposition", "composition"}
_COSTED_TRAINING = (
    "method",
    "lora_rank",
    "optimizer",
    "batch_size",
    "micro_batch_size",
    "mixed_precision",
    "gradient_checkpointing",
    "sharding",
)


class Trial(NamedTuple):
    start_seconds: float  # to import the libraries and load the models
    seconds_each: float
    memory: int | None  # the GPU's peak, in bytes


def _last(store: Store, job: str) -> tuple[int, float]:
    return tuple(json.loads(store.get(RATES, job) or "[0, 0]"))


def record(store: Store, job: str, units: int, seconds: float) -> float:
    """Returns the rate. A much smaller job is mostly model loading, so it does not replace a larger one's figures."""
    if 2 * units >= _last(store, job)[0]:
        store.put(RATES, job, json.dumps([units, seconds]))
    return round(units / seconds, 2)


def _trial_key(project: Project) -> str:
    """Of the machine, and of the settings that the cost of one unit of work depends on."""
    settings = project.settings.model_dump(include=_COSTED)
    for module in ("decomposition", "composition"):
        settings[module]["training"] = [settings[module]["training"][name] for name in _COSTED_TRAINING]
    return key_of(platform.node(), settings)


def record_trials(project: Project, found: dict[str, Trial]) -> None:
    write_whole(project.data / "cache" / "trials.json", json.dumps({_trial_key(project): found}))


def trials(project: Project) -> dict[str, Trial]:
    with suppress(OSError, ValueError):
        stored = json.loads((project.data / "cache" / "trials.json").read_bytes()).get(_trial_key(project), {})
        return {job: Trial(*figures) for job, figures in stored.items()}
    return {}


def seconds_for(project: Project, job: str, units: int) -> float | None:
    """None until the job has been run or tried."""
    known, seconds = _last(project.store, job)
    if known or not units:
        return units * seconds / known if units else 0.0
    return trial.start_seconds + units * trial.seconds_each if (trial := trials(project).get(job)) else None
