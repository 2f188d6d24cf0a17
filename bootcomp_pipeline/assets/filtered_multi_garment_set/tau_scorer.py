"""A tau belongs to the scorer that it was chosen for. Another scorer does not inherit it."""

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.lineage import Asset, recipes
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.project.taus import NO_FILTERING, Arm
from bootcomp_pipeline.store.tables import TAU_SCORERS


def choose(filtered: Asset) -> None:
    """The user has said that this tau is for the present scorer."""
    identity = filtered.weights.scorer()
    recipes.record(filtered.store, filtered.weights.names)
    filtered.store.put(TAU_SCORERS, filtered.tau, identity)


def _other_scorer(filtered: Asset) -> str | None:
    store, weights = filtered.store, filtered.weights
    scores = recipes.look_up(store, filtered.head or "").get("scores", "")
    if scorer := store.get(TAU_SCORERS, filtered.tau) or recipes.look_up(store, scores).get("scorer"):
        return None if scorer == weights.scorer() else recipes.look_up(store, scorer).get("weights", scorer)
    preset = settings_file.settings_from({"preset": filtered.settings.preset})
    is_inherited = Arm.of(filtered.tau).tau == preset.tau and weights.scorer_name != preset.scorer.name
    return preset.scorer.name if is_inherited else None


def require_chosen(filtered: Asset) -> None:
    if Arm.of(tau := filtered.tau).tau != NO_FILTERING and (other := _other_scorer(filtered)):
        raise BootCompError(
            f"Tau {tau} was chosen for the scorer '{other}', and means something else for "
            f"'{filtered.weights.scorer_name}'.\n"
            f"`bootcomp calibrate` suggests one. To keep this one, confirm it with `bootcomp run --tau {tau}`."
        )
