"""Every asset, in running order."""

from importlib import import_module

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.lineage import Asset
from bootcomp_pipeline.store import tables

_NAMES = (
    "human_photos",
    "single_pair_corpus",
    "parser_model",
    "parsed_segments",
    "decomposition_model",
    "decomposed_garments",
    "dreamsim_scores",
    "decomposition_report",
    "filtered_multi_garment_set",
    "captions",
    "eval_set",
    "trained_encoder",
    "composition_encoder",
    "eval_report",
)

ASSETS: dict[str, type[Asset]] = {
    name: getattr(import_module(f"{__package__}.{name}"), name.title().replace("_", "")) for name in _NAMES
}
STAGES = [stage for kind in ASSETS.values() for stage in kind.stages]
TABLES = [*dict.fromkeys([*(table for kind in ASSETS.values() for table in kind.tables), *tables.ALL])]
"""A table comes after those that its rows are made from."""


def assets_until(last: str | None) -> list[type[Asset]]:
    """That asset and what it needs, in running order."""
    if last and last not in ASSETS:
        raise BootCompError(f"There is no asset '{last}'. The assets are: {', '.join(ASSETS)}.")
    needed = {ASSETS[last]} if last else {*ASSETS.values()}
    for kind in reversed(ASSETS.values()):
        if kind in needed:
            needed |= {*kind.upstream}
    return [kind for kind in ASSETS.values() if kind in needed]
