"""What the daemon may run by itself.

- A new tau runs through, from its filter to its report.
- Anything else is refreshed only if it has been made before, so that opening the UI never starts a first run.
- Unless `automation.retrain` is on, nothing costly is: no training, no report, and no replacing of every row.
- Work that fails is tried again only while that gets further. Then it waits for new inputs, or for the user.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from bootcomp_pipeline.assets import filtered_multi_garment_set as filtering
from bootcomp_pipeline.assets.graph import GRAPH, Step, assets_until, label_of, steps_of
from bootcomp_pipeline.lineage.survey import CURRENT, Survey
from bootcomp_pipeline.project.project import Project


@dataclass
class Memory:
    """Kept between ticks, in the sensor's cursor."""

    new_taus: list[str] = field(default_factory=list)  # until their reports are made
    tried: dict[str, str] = field(default_factory=dict)  # what each step was last asked for
    waiting: list[str] = field(default_factory=list)  # why stale assets are left alone
    surveyed: str = ""


def next_step(project: Project, taus: list[str], was_made: Callable[[Step], bool], memory: Memory) -> Step | None:
    survey, own_tau, store = Survey(project), project.tau, project.store
    unfiltered = [tau for tau in taus if store.head(filtering.ASSET, tau) is None]
    # A project's first tau is no news: it is there from the start.
    has_filtered = len(unfiltered) < len(taus) or store.head("composition_encoder") is not None
    arrived = [tau for tau in unfiltered if tau != own_tau or has_filtered]
    memory.new_taus = [tau for tau in taus if tau in (*memory.new_taus, *arrived)]
    memory.waiting = []
    for step in steps_of(list(GRAPH), taus, own_tau):
        name, tau = step
        is_new = {"eval_set": bool(memory.new_taus), "composition_encoder": own_tau in memory.new_taus}.get(
            name, tau in memory.new_taus
        )
        if not (is_new or was_made(step)):
            continue
        standing, label = survey.of(name, tau), label_of(step)
        if standing.state == CURRENT and was_made(step):
            memory.tried.pop(label, None)
            if name == "eval_report" and is_new:
                memory.new_taus.remove(str(tau))
        elif _lacks_inputs(survey, step, own_tau):
            continue
        elif standing.costly and not (is_new or project.settings.automation.retrain):
            memory.waiting.append(f"{label} is stale ({standing.why}) until you run it.")
        elif memory.tried.get(label) == standing.wanted:
            memory.waiting.append(f"{label} was tried and is not up to date ({standing.why or 'see its last run'}).")
        else:
            memory.tried[label] = standing.wanted
            return step
    return None


def _lacks_inputs(survey: Survey, step: Step, own_tau: str) -> bool:
    """Whether a step after the filter must wait. The filter itself is run, to fail in the UI with what holds it up."""
    name, tau = step
    needed = [dep for dep in assets_until(name) if dep != name and GRAPH[dep].by == "tau"]
    return any(survey.of(dep, tau or own_tau).state != CURRENT for dep in needed)
