"""A tau belongs to the scorer that it was chosen for. Another scorer does not inherit it."""

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.project.taus import NO_FILTERING, Arm
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store.store import Store

_HEAD = "dreamsim_scores"  # with a tau, the scorer that it is meant for


def choose(weights: Weights, tau: str) -> None:
    """The user has said that this tau is for the present scorer."""
    identity = weights.scorer()
    recipes.record(weights.project.store, weights.names)
    weights.project.store.set_head(_HEAD, tau, identity)


def _filtered_with(store: Store, tau: str) -> str | None:
    filtered = recipes.look_up(store, store.head("filtered_multi_garment_set", tau) or "")
    return recipes.look_up(store, filtered.get("scores", "")).get("scorer")


def _other_owner(weights: Weights, tau: str) -> str | None:
    store = weights.project.store
    if owner := store.head(_HEAD, tau) or _filtered_with(store, tau):
        return None if owner == weights.scorer() else recipes.look_up(store, owner).get("weights", owner)
    preset = settings_file.settings_from({"preset": weights.project.settings.preset})
    is_inherited = Arm.of(tau).tau == preset.tau and weights.scorer_name != preset.scorer.name
    return preset.scorer.name if is_inherited else None


def require_own(weights: Weights, tau: str) -> None:
    if Arm.of(tau).tau != NO_FILTERING and (owner := _other_owner(weights, tau)):
        raise BootCompError(
            f"Tau {tau} was chosen for the scorer '{owner}', and means something else for '{weights.scorer_name}'.\n"
            f"`bootcomp calibrate` suggests one. To keep this one, confirm it with `bootcomp run --tau {tau}`."
        )
