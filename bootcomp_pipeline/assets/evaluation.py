"""The assets of BootComp's Section 4.1."""

import dagster as dg

from bootcomp_pipeline.assets.decomposed_garments import Scores
from bootcomp_pipeline.assets.eval_report import People, eval_outfits, report_key
from bootcomp_pipeline.lineage import rates, recipes
from bootcomp_pipeline.lineage.run import Work, result
from bootcomp_pipeline.lineage.sets import save_set
from bootcomp_pipeline.orchestration.definitions import asset
from bootcomp_pipeline.orchestration.report_server import report_url
from bootcomp_pipeline.store import tables


@asset(tables.OUTFITS)
def eval_set(work: Work) -> dg.MaterializeResult:
    """An outfit to generate, from the test split's products or, if it has none, from its generated garments."""
    outfits = eval_outfits(work.weights)
    key, is_new = save_set(work.store, tables.OUTFITS, outfits)
    work.store.set_head("eval_set", None, key)
    facts = {"origin": outfits["origin"][0], "dagster/row_count": len(outfits)}
    return result(key, is_new * len(outfits), (not is_new) * len(outfits), **facts)


@asset(devices=True)
def eval_report(work: Work) -> dg.MaterializeResult:
    """One HTML page of metrics and pictures for a tau, with the figures also in `report.json`."""
    heads = work.store.required_head("trained_encoder", work.tau), work.store.required_head("eval_set")
    people = People(work.weights, *heads)
    page = work.project.report_page(key := report_key(people, Scores(work.weights), work.tau))
    with work.store.lock("stage-people"):
        if is_new := not page.exists():
            pending = people.pending()
            recipes.record(work.store, people.recipes)
            seconds = work.launch("evaluation", pending, encoder=heads[0], outfits=heads[1], tau=work.tau, key=key)
            rates.record(work.store, "evaluation", len(pending), seconds)
    work.store.set_head("eval_report", work.tau, key)
    metrics = work.project.report_figures(key)["metrics"].values()
    links = {"report": dg.MetadataValue.url(report_url(work.project, key)), "page": dg.MetadataValue.path(page)}
    return result(key, is_new, not is_new, **links, **{metric["label"]: metric["value"] for metric in metrics})
