"""The assets' names, partitions and dependencies, in running order. Dagster's definitions are built from this."""

from typing import Literal, NamedTuple

from bootcomp_models.errors import BootCompError


class Node(NamedTuple):
    group: str
    by: Literal["shard", "tau"] | None
    deps: tuple[str, ...] = ()


GRAPH = {
    "human_photos": Node("corpus", "shard"),
    "single_pair_corpus": Node("corpus", "shard"),
    "parsed_segments": Node("corpus", "shard", ("human_photos",)),
    "decomposition_model": Node("decomposition", None, ("single_pair_corpus", "parsed_segments")),
    "decomposed_garments": Node("decomposition", "shard", ("parsed_segments", "decomposition_model")),
    "dreamsim_scores": Node("decomposition", "shard", ("decomposed_garments", "parsed_segments")),
    "filtered_multi_garment_set": Node("decomposition", "tau", ("dreamsim_scores",)),
    "captions": Node("composition", "tau", ("filtered_multi_garment_set",)),
    "eval_set": Node("evaluation", None, ("human_photos", "single_pair_corpus", "decomposed_garments")),
    "trained_encoder": Node("composition", "tau", ("filtered_multi_garment_set", "captions")),
    "composition_encoder": Node("composition", None, ("trained_encoder",)),
    "eval_report": Node("evaluation", "tau", ("trained_encoder", "eval_set")),
}

Step = tuple[str, str | None]
"""An asset, and its tau if it has one."""


def assets_until(last: str | None) -> list[str]:
    """That asset and what it needs, in running order."""
    if last is None:
        return list(GRAPH)
    if last not in GRAPH:
        raise BootCompError(f"There is no asset '{last}'. The assets are: {', '.join(GRAPH)}.")
    needed = {last}
    for name in reversed(GRAPH):
        if name in needed:
            needed |= {*GRAPH[name].deps}
    return [name for name in GRAPH if name in needed]


def steps_of(assets: list[str], taus: list[str], own_tau: str) -> list[Step]:
    """Every tau is filtered before any is trained, so that one which keeps nothing stops a run early."""
    return [
        (name, tau)
        for name in assets
        if name != "composition_encoder" or own_tau in taus
        for tau in (taus if GRAPH[name].by == "tau" else [None])
    ]


def label_of(step: Step) -> str:
    return step[0] if step[1] is None else f"{step[0]} [{step[1]}]"
