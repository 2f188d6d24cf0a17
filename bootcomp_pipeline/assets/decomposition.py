"""The assets of BootComp's Section 3.1: from worn garments to filtered outfits of product views."""

import dagster as dg

from bootcomp_models.checkpoint import DECOMPOSER
from bootcomp_pipeline.assets.corpus import parsed_segments, single_pair_corpus
from bootcomp_pipeline.assets.graph import asset
from bootcomp_pipeline.assets.work import Work, result
from bootcomp_pipeline.lineage import filtering
from bootcomp_pipeline.lineage.garments import Garments, Scores
from bootcomp_pipeline.lineage.sets import save_set
from bootcomp_pipeline.lineage.training import decomposer_examples, decomposer_plan, publish
from bootcomp_pipeline.store import tables


@asset("decomposition", single_pair_corpus, parsed_segments, devices=True)
def decomposition_model(work: Work) -> dg.MaterializeResult:
    """The decomposer (Eq. 1): trained on the pairs, or the checkpoint that `models.decomposer` names."""
    if given := work.weights.named("models.decomposer"):
        key = Garments(work.weights).decomposer
        publish(work.project, given.locate([DECOMPOSER]) / DECOMPOSER)
        return result(key, computed=0, reused=1, given=given.name)
    examples, unmatched = decomposer_examples(work.weights)
    save_set(work.store, tables.TRAINING_SETS, examples)
    plan = decomposer_plan(work.weights, examples)
    trained = work.train(plan, examples, **{"pairs whose garment was not found": unmatched})
    work.store.set_head("decomposition_model", None, plan.key)
    publish(work.project, plan.folder(work.project))
    return trained


@asset("decomposition", parsed_segments, decomposition_model, by="shard", table=tables.GARMENTS, devices=True)
def decomposed_garments(work: Work) -> dg.MaterializeResult:
    """The product view generated for a segment. Categories that the decomposer had no pairs of are not asked for."""
    garments = Garments(work.weights)
    if garments.has_other_embeddings():
        work.launch("embedding")
    return work.compute(garments, None, **{"segments not asked for": garments.not_asked()})


@asset("decomposition", decomposed_garments, parsed_segments, by="shard", table=tables.SCORES, devices=True)
def dreamsim_scores(work: Work) -> dg.MaterializeResult:
    """The distance between a segment and its product view, with the scorer that measured it."""
    return work.compute(Scores(work.weights), scorer=work.weights.scorer_name)


@asset("decomposition", dreamsim_scores, by="tau", table=tables.TRAINING_SETS)
def filtered_multi_garment_set(work: Work) -> dg.MaterializeResult:
    """A training photo with all its garments, every one of which is nearer to its segment than tau."""
    judged = filtering.verdicts(work.weights, work.tau)
    kept = filtering.kept_rows(work.weights, judged, work.tau)
    key, is_new = save_set(work.store, tables.TRAINING_SETS, kept)
    work.store.set_head(filtering.ASSET, work.tau, key)
    counts = {"dropped": len(judged) - len(kept), "dagster/row_count": len(kept)}
    return result(key, is_new * len(kept), (not is_new) * len(kept), **counts)
