"""Writes `report.html`, which needs no other file, and `report.json` and `sheet.png` beside it."""

import base64
import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from bootcomp_models.atomic import written_aside
from bootcomp_models.images import fit_image, load_image, png_bytes
from bootcomp_models.sheets import contact_sheet
from bootcomp_pipeline.lineage import filtering
from bootcomp_pipeline.lineage.evaluation import People
from bootcomp_pipeline.lineage.garments import Garments, Scores
from bootcomp_pipeline.pictures import Pictures
from bootcomp_pipeline.report.truth import Truth

_SHOWN = 8
_ON_THE_SHEET = 10
_THUMBNAIL_HEIGHT = 256
_BINS = 40


def _data_uri(image: Image.Image) -> str:
    """Photographs go in as JPEG, to keep the page small; small drawings stay sharp as PNG."""
    if image.height < _THUMBNAIL_HEIGHT:
        return f"data:image/png;base64,{base64.b64encode(png_bytes(image)).decode()}"
    buffer = io.BytesIO()
    fit_image(image, _THUMBNAIL_HEIGHT, _THUMBNAIL_HEIGHT * image.width // image.height).save(
        buffer, "JPEG", quality=88
    )
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _spread_over(rows: pl.DataFrame) -> pl.DataFrame:
    """A few rows from the first to the last, so that the page shows the range and not just the best."""
    return (
        rows[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _SHOWN)).round().astype(int))]
        if len(rows)
        else rows
    )


def _histogram(worst: pl.Series, tau: float) -> dict[str, Any]:
    values = worst.drop_nulls().to_numpy()
    top = float(max(values.max(), tau if tau < 1 else 0, 1e-6)) * 1.05
    counts, edges = np.histogram(values, _BINS, (0, top))
    bars = [
        {"left": edge / top, "height": count / counts.max(), "count": count}
        for count, edge in zip(counts, edges, strict=False)
    ]
    return {"bars": bars, "width": 1 / _BINS, "top": top, "tau": tau / top if tau < 1 else None}


def _summary(people: People, tau: str, judged: pl.DataFrame, outfits: pl.DataFrame) -> dict[str, Any]:
    weights, settings, garments = people.weights, people.settings, Garments(people.weights)
    categories = sorted({name for names in outfits["categories"] for name in names})
    return {
        "preset": settings.preset,
        "tau": float(tau),
        "filter": {
            "scorer": weights.scorer_name,
            "photos": len(judged),
            "kept": int(judged["kept"].sum()),
            "segments_not_decomposed": garments.not_asked(),
        },
        "eval_set": {
            "key": people.outfits,
            "outfits": len(outfits),
            "origin": outfits["origin"][0],
            "categories": categories,
            "empty_slots": [slot for slot, names in settings.evaluation.slots.items() if not {*names} & {*categories}],
        },
        "models": {"decomposer": garments.decomposer, "encoder": people.encoder, "generator": weights.generator.name},
        "sampling": asdict(weights.composer_sampling()),
    }


def write_report(people: People, tau: str, key: str, metrics: dict[str, Any], truth: Truth | None) -> None:
    project, sampling = people.project, people.settings.composition.sampling
    judged = filtering.verdicts(Scores(people.weights), tau).sort("worst", nulls_last=True)
    outfits = people.inputs.join(people.rows().select("input", person="key"), on="input").sort("input")
    report = {
        **_summary(people, tau, judged, outfits),
        "metrics": metrics,
        **({"truth": truth.figures} if truth else {}),
    }

    pictures = Pictures(project)

    showing = {*(truth.photos[:_SHOWN] if truth else ())}  # so that `bootcomp forget` can find this page

    def picture(picture_key: str) -> Image.Image:
        showing.add(picture_key)
        return pictures.load([picture_key], sampling.height, sampling.width)[0]

    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    templates.filters["uri"] = lambda image: _data_uri(picture(image) if isinstance(image, str) else load_image(image))
    templates.globals["zip"] = zip
    shown = outfits.head(2 * _SHOWN).to_dicts()
    page = templates.get_template("report.html").render(
        report=report,
        histogram=_histogram(judged["worst"], float(tau)),
        kept=_spread_over(judged.filter("kept")).to_dicts(),
        dropped=_spread_over(judged.filter(~pl.col("kept"))).to_dicts(),
        outfits=shown,
        truth=truth,
        shown=_SHOWN,
    )
    columns = [[*map(picture, (*row["references"], row["person"]))] for row in shown[:_ON_THE_SHEET]]
    sheet = contact_sheet(list(zip(*columns, strict=True)))
    with written_aside(project.report_page(key).parent) as folder:
        folder.mkdir()
        (folder / "report.html").write_text(page, encoding="utf-8")
        (folder / "report.json").write_text(
            json.dumps({**report, "pictures": sorted(showing)}, indent=2) + "\n", encoding="utf-8"
        )
        sheet.save(folder / "sheet.png")
