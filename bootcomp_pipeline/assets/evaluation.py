"""The assets of BootComp's Section 4.1."""

import dagster as dg

from bootcomp_pipeline.assets.composition import trained_encoder
from bootcomp_pipeline.assets.corpus import human_photos, single_pair_corpus
from bootcomp_pipeline.assets.decomposition import decomposed_garments
from bootcomp_pipeline.assets.graph import asset
from bootcomp_pipeline.assets.work import Work, result
from bootcomp_pipeline.lineage.evaluation import People, eval_outfits, report_key
from bootcomp_pipeline.lineage.sets import save_set
from bootcomp_pipeline.store import tables


@asset("evaluation", human_photos, single_pair_corpus, decomposed_garments, table=tables.OUTFITS)
def eval_set(work: Work) -> dg.MaterializeResult:
    """An outfit to generate, from the test split's products or, if it has none, from its generated garments."""
    outfits = eval_outfits(work.weights)
    key, is_new = save_set(work.store, tables.OUTFITS, outfits)
    work.store.set_head("eval_set", None, key)
    facts = {"origin": outfits["origin"][0], "dagster/row_count": len(outfits)}
    return result(key, is_new * len(outfits), (not is_new) * len(outfits), **facts)


@asset("evaluation", trained_encoder, eval_set, by="tau", devices=True)
def eval_report(work: Work) -> dg.MaterializeResult:
    """One HTML page of metrics and pictures for a tau, with the figures also in `report.json`."""
    heads = work.store.required_head("trained_encoder", work.tau), work.store.required_head("eval_set")
    people = People(work.weights, *heads)
    page = work.project.report_page(key := report_key(people, work.tau))
    with work.store.lock("stage-people"):
        if is_new := not page.exists():
            work.launch(
                "evaluation", people.pending(), encoder=people.encoder, outfits=people.outfits, tau=work.tau, key=key
            )
    work.store.set_head("eval_report", work.tau, key)
    return result(key, is_new, not is_new, report=dg.MetadataValue.path(page))
