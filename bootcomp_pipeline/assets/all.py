"""Every asset, each after those that it needs."""

import dagster as dg

from bootcomp_pipeline.assets import composition, corpus, decomposition, evaluation
from bootcomp_pipeline.assets.work import ProjectResource
from bootcomp_pipeline.project import Project

ASSETS = {
    each.name: each
    for each in (
        corpus.human_photos,
        corpus.single_pair_corpus,
        corpus.parsed_segments,
        decomposition.decomposition_model,
        decomposition.decomposed_garments,
        decomposition.dreamsim_scores,
        decomposition.filtered_multi_garment_set,
        composition.captions,
        evaluation.eval_set,
        composition.trained_encoder,
        composition.composition_encoder,
        evaluation.eval_report,
    )
}


def definitions_for(project: Project) -> dg.Definitions:
    return dg.Definitions(
        assets=[each.define(project.settings.corpus.shards) for each in ASSETS.values()],
        asset_checks=[corpus.few_files_are_rejected],
        resources={"project": ProjectResource(root=str(project.root))},
        executor=dg.in_process_executor,  # the heavy work is in workers; a process for each step costs seconds
    )
