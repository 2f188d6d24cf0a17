"""The taus that are kept fresh, which are Dagster's dynamic partitions."""

from collections.abc import Collection
from contextlib import suppress

import dagster as dg

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.taus import PARTITIONS, Arm, tau_key


def tau_partitions(instance: dg.DagsterInstance, project: Project) -> dict[str, str]:
    """The tau of each partition that is one, in order. The project's own is always among them.

    The UI takes any text as a key. One such as `0.50` gains its proper spelling beside it. It stays, as does nonsense,
    until a run of it has ended, since the user may be about to launch that.
    """
    registered, taus = instance.get_dynamic_partitions(PARTITIONS), {project.tau: project.tau}
    for text in registered:
        with suppress(BootCompError):
            taus |= dict.fromkeys((tau := tau_key(text), text), tau)
        if taus.get(text) != text:
            runs = instance.get_runs(dg.RunsFilter(tags={"dagster/partition": text}), limit=1)
            if runs and runs[0].is_finished:
                instance.delete_dynamic_partition(PARTITIONS, text)
                taus.pop(text, None)
    if new := taus.keys() - {*registered}:
        instance.add_dynamic_partitions(PARTITIONS, sorted(new))
    return dict(sorted(taus.items(), key=lambda item: (Arm.of(item[1]).tau, item[1])))


def taus_of(instance: dg.DagsterInstance, project: Project) -> list[str]:
    return [*dict.fromkeys(tau_partitions(instance, project).values())]


def remove_tau(instance: dg.DagsterInstance, project: Project, text: str) -> None:
    """It stops refreshing. Its encoder and report stay on disk until `bootcomp prune`."""
    taus = tau_partitions(instance, project)
    if text not in taus and instance.has_dynamic_partition(PARTITIONS, text):  # nonsense, typed into the UI
        return instance.delete_dynamic_partition(PARTITIONS, text)
    if (tau := tau_key(text)) == project.tau:
        raise BootCompError(f"{tau} is the project's own tau. Set another in bootcomp.toml first.")
    if tau not in taus:
        raise BootCompError(f"There is no tau {tau}. The taus are: {', '.join(taus)}.")
    for key in (key for key in taus if taus[key] == tau):
        instance.delete_dynamic_partition(PARTITIONS, key)
    return drop_heads_of_other_taus(project, {*taus.values()} - {tau})


def drop_heads_of_other_taus(project: Project, kept: Collection[str]) -> None:
    """So that a tau which is added again counts as new."""
    for asset, tau, _ in project.store.heads():
        if tau and tau not in kept:
            project.store.set_head(asset, tau, None)
