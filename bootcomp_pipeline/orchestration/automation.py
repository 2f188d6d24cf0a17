"""What the daemon may run by itself.

- A new tau runs through, from its filter to its report.
- Anything else is refreshed only if it has been made before, so that opening the UI never starts a first run.
- Unless `automation.retrain` is on, nothing costly is: no training, no report, and no replacing of every row.
- Work that fails is tried again only while that gets further. Then it waits for new inputs, or for the user.

Dagster's automation conditions cannot say this, since what is costly is known only from the store's contents.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from bootcomp_pipeline.assets.catalog import ASSETS, assets_until
from bootcomp_pipeline.assets.composition_encoder import CompositionEncoder
from bootcomp_pipeline.assets.eval_report import EvalReport
from bootcomp_pipeline.assets.eval_set import EvalSet
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
from bootcomp_pipeline.lineage import CURRENT, Asset
from bootcomp_pipeline.orchestration.statuses import Statuses


@dataclass
class Memory:
    """Kept between ticks, in the sensor's cursor."""

    new_taus: list[str] = field(default_factory=list)  # until their reports are made
    tried: dict[str, str] = field(default_factory=dict)  # what each step was last asked for
    waiting: list[str] = field(default_factory=list)  # why stale assets are left alone
    surveyed: str = ""  # what there was when nothing was last found to do


def next_step(statuses: Statuses, taus: list[str], was_made: Callable[[Asset], bool], memory: Memory) -> Asset | None:
    unfiltered = [tau for tau in taus if statuses.of(FilteredMultiGarmentSet, tau).head is None]
    # A project's first tau is no news: it is there from the start.
    has_filtered = len(unfiltered) < len(taus) or statuses.of(CompositionEncoder).head is not None
    arrived = [tau for tau in unfiltered if tau != statuses.tau or has_filtered]
    memory.new_taus, memory.waiting = [tau for tau in taus if tau in (*memory.new_taus, *arrived)], []
    for asset in statuses.steps(ASSETS.values(), taus):
        # The filter itself is run whatever it lacks, to fail in the UI with what holds it up.
        needed = [kind for kind in assets_until(asset.name)[:-1] if kind.by == "tau"]
        is_new = asset.tau in memory.new_taus and bool(needed or asset.partition)
        if not ((is_new := is_new or (isinstance(asset, EvalSet) and bool(memory.new_taus))) or was_made(asset)):
            continue
        if (status := statuses(type(asset), asset.tau)).state == CURRENT:
            memory.tried.pop(asset.label, None)
            if isinstance(asset, EvalReport) and is_new:
                memory.new_taus.remove(asset.tau)
        elif any(statuses(kind, asset.tau).state != CURRENT for kind in needed):
            continue
        elif status.costly and not (is_new or statuses.settings.automation.retrain):
            memory.waiting.append(f"{asset.label} is stale ({status.why}) until you run it.")
        elif memory.tried.get(asset.label) == status.wanted:
            why = status.why or "see its last run"
            memory.waiting.append(f"{asset.label} was tried and is not up to date ({why}).")
        else:
            memory.tried[asset.label] = status.wanted
            return asset
    return None
