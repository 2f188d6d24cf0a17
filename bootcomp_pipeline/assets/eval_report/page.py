"""Writes `report.html`, which needs no other file, and `report.json`, `sheet.png` and `dropped.csv` beside it."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from bootcomp_models.files.atomic import written_aside
from bootcomp_models.files.checkpoint import ENCODER
from bootcomp_models.files.sheets import contact_sheet
from bootcomp_pipeline.assets.decomposed_garments import DecomposedGarments
from bootcomp_pipeline.assets.decomposition_model import DecompositionModel
from bootcomp_pipeline.assets.eval_report import People
from bootcomp_pipeline.assets.eval_report.advice import next_steps
from bootcomp_pipeline.assets.eval_report.rendering import Page, templates, training_summary
from bootcomp_pipeline.assets.eval_report.truth import Truth
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet, single_garment_warning
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.project.taus import Arm
from bootcomp_pipeline.store import tables

_SHOWN = 8
_ON_THE_SHEET = 10
_BINS = 40


def _spread_over(rows: pl.DataFrame) -> pl.DataFrame:
    """A few rows from the first to the last, so that the page shows the range and not just the best."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _SHOWN)).round().astype(int)]


def histogram_svg(worst: pl.Series, tau: float) -> Markup:
    values = worst.drop_nulls().to_numpy()
    top = float(max(values.max(), tau if tau < 1 else 0, 1e-6)) * 1.05
    counts, edges = np.histogram(values, _BINS, (0, top))
    bars = [
        {"left": edge / top, "height": count / counts.max(), "count": count}
        for count, edge in zip(counts, edges, strict=False)
    ]
    chart = templates().get_template("histogram.html")
    return Markup(chart.render(bars=bars, width=1 / _BINS, top=top, tau=tau / top if tau < 1 else None))


def _dropped_list(judged: pl.DataFrame) -> pl.DataFrame:
    """A garment with no distance is the worst. A spreadsheet must take no category for a formula."""
    place = pl.col("distances").list.eval(pl.element().fill_null(math.inf)).list.arg_max()
    category = pl.col("categories").list.get(place).str.replace(r"^([=+\-@\t\r])", "'$1")
    return judged.filter(~pl.col("kept")).select("path", worst_garment=category, distance="worst", key="photo")


def _summary(people: People, judged: pl.DataFrame, outfits: pl.DataFrame) -> dict[str, Any]:
    weights, settings, tau = people.weights, people.settings, people.tau
    categories = sorted({name for names in outfits["categories"] for name in names})
    return {
        "preset": settings.preset,
        "tau": Arm.of(tau).tau,
        "partition": tau,
        "warnings": [*filter(None, [single_garment_warning(judged.filter("kept"))])],
        "filter": {
            "scorer": weights.scorer_name,
            "photos": len(judged),
            "kept": int(judged["kept"].sum()),
            "trained_on": len(people.of(FilteredMultiGarmentSet).last_made),
            "second_chances": settings.decomposition.second_chances,
            "segments_not_decomposed": people.of(DecomposedGarments).skipped(),
        },
        "eval_set": {
            "key": people.outfits,
            "outfits": len(outfits),
            "origin": outfits["origin"][0],
            "categories": categories,
            "empty_slots": [slot for slot, names in settings.evaluation.slots.items() if not {*names} & {*categories}],
        },
        "models": {
            "decomposer": people.of(DecompositionModel).key_in_use,
            "encoder": people.encoder,
            "generator": weights.generator.name,
        },
        "sampling": asdict(people.sampling),
        "training": training_summary(people.project, people.encoder, ENCODER),
    }


def write_report(people: People, key: str, metrics: dict[str, Any], truth: Truth | None) -> None:
    project = people.project
    paths = project.store.read(tables.PHOTOS, ["key", "path"]).rename({"key": "photo"})
    judged = people.of(FilteredMultiGarmentSet).verdicts.join(paths, on="photo").sort("worst", "photo", nulls_last=True)
    outfits = people.inputs.join(people.rows().select("input", person="key"), on="input").sort("input")
    report = _summary(people, judged, outfits) | {"metrics": metrics} | ({"truth": truth.figures} if truth else {})

    page, shown = Page(project, "report", truth.photos[:_SHOWN] if truth else ()), outfits.head(2 * _SHOWN).to_dicts()
    columns = [[*map(page.picture, (*row["references"], row["person"]))] for row in shown[:_ON_THE_SHEET]]
    with written_aside(project.report_page(key).parent) as folder:
        folder.mkdir()
        contact_sheet(list(zip(*columns, strict=True))).save(folder / "sheet.png")
        _dropped_list(judged).write_csv(folder / "dropped.csv", include_bom=True)
        page.save(
            folder,
            report,
            histogram=histogram_svg(judged["worst"], Arm.of(people.tau).tau),
            kept=_spread_over(judged.filter("kept")).to_dicts(),
            dropped=_spread_over(judged.filter(~pl.col("kept"))).to_dicts(),
            outfits=shown,
            truth=truth,
            steps=recipes.look_up(people.store, people.encoder).get("steps"),
            advice=[*next_steps(report)],
            shown=_SHOWN,
        )
