"""The assets of BootComp's Section 3.1: from worn garments to filtered outfits of product views."""

import dagster as dg
import numpy as np
import polars as pl

from bootcomp_models.files.checkpoint import DECOMPOSER
from bootcomp_pipeline.assets import filtered_multi_garment_set as filtering
from bootcomp_pipeline.assets.decomposed_garments import Garments, Scores, Segments
from bootcomp_pipeline.assets.filtered_multi_garment_set import tau_scorer as ownership
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.lineage.run import Work, result
from bootcomp_pipeline.lineage.sets import save_set
from bootcomp_pipeline.lineage.training import decomposer_examples, decomposer_plan, publish
from bootcomp_pipeline.orchestration.definitions import asset
from bootcomp_pipeline.store import tables


def _histogram(distances: pl.Series) -> dg.MetadataValue:
    counts, edges = np.histogram(distances.drop_nulls().to_numpy(), bins=16)
    bars = ["█" * int(np.ceil(30 * count / counts.max(initial=1))) for count in counts]
    rows = [f"| {edges[n]:.3f} to {edges[n + 1]:.3f} | {count} | {bars[n]} |" for n, count in enumerate(counts)]
    return dg.MetadataValue.md("\n".join(["| Distance | Count | |", "|---|--:|---|", *rows]))


@asset(devices=True)
def decomposition_model(work: Work) -> dg.MaterializeResult:
    """The decomposer (Eq. 1): trained on the pairs, or the checkpoint that `models.decomposer` names."""
    if given := work.weights.named("models.decomposer"):
        key = Garments(work.weights).decomposer
        publish(work.project, given.locate([DECOMPOSER]) / DECOMPOSER)
        recipes.record(work.store, work.weights.names)
        work.store.set_head("decomposition_model", None, key)
        return result(key, 0, 1, given=given.name)
    examples, unmatched = decomposer_examples(Segments(work.weights))
    save_set(work.store, tables.TRAINING_SETS, examples)
    plan = decomposer_plan(work.weights, examples)
    trained = work.train(plan, examples, **{"pairs whose garment was not found": unmatched})
    work.store.set_head("decomposition_model", None, plan.key)
    publish(work.project, plan.folder(work.project))
    return trained


@asset(tables.GARMENTS, devices=True)
def decomposed_garments(work: Work) -> dg.MaterializeResult:
    """The product view generated for a segment. Categories that the decomposer had no pairs of are not asked for."""
    (garments := Garments(work.weights)).require_fitting_decomposer()
    if garments.has_other_embeddings():
        work.launch("embedding")
    made = work.compute(garments, None, **{"segments not asked for": garments.not_asked()})
    work.store.index_embeddings(tables.GARMENTS)
    return made


@asset(tables.SCORES, devices=True)
def dreamsim_scores(work: Work) -> dg.MaterializeResult:
    """The distance between a segment and its product view, with the scorer that measured it."""
    made = work.compute(scores := Scores(work.weights), scorer=work.weights.scorer_name)
    return made._replace(metadata={**(made.metadata or {}), "distances": _histogram(scores.rows()["distance"])})


@asset(tables.TRAINING_SETS, devices=lambda settings: settings.decomposition.second_chances > 0)
def filtered_multi_garment_set(work: Work) -> dg.MaterializeResult:
    """A training photo with all its garments, each nearer to its segment than tau, if need be at a later attempt."""
    ownership.require_own(work.weights, work.tau)
    scores, redrawn = Scores(work.weights), list[int]()

    def redraw(again: Scores) -> None:
        redrawn.append(len(again.garments.pending()))
        work.fill(again.garments)
        work.fill(again)

    judged = filtering.verdicts(scores, work.tau, redraw)
    kept = filtering.kept_rows(work.weights, judged, work.tau)
    key, is_new = save_set(work.store, tables.TRAINING_SETS, kept)
    made = {"tau": work.tau, "scorer": work.weights.scorer_name, "scores": next(iter(scores.recipes))}
    recipes.record(work.store, {key: made})
    work.store.set_head(filtering.ASSET, work.tau, key)
    ownership.choose(work.weights, work.tau)
    counts = {
        "dropped": len(judged) - len(kept),
        "garments redrawn": sum(redrawn),
        "dagster/row_count": len(kept),
        "worst distances": _histogram(judged["worst"]),
    }
    if warning := filtering.single_garment_warning(kept):
        work.context.log.warning(warning)
        counts["warning"] = warning
    return result(key, is_new * len(kept), (not is_new) * len(kept), **counts)
