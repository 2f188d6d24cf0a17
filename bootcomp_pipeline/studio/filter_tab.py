"""The tab that shows what a tau keeps, and starts it."""

import html
import os
import sys
from pathlib import Path
from subprocess import DEVNULL, Popen

import gradio as gr
import polars as pl
from PIL import Image

from bootcomp_models.files.sheets import contact_sheet
from bootcomp_pipeline.assets.eval_report.page import histogram_svg
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet, passes
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.lineage.status import NotMade
from bootcomp_pipeline.project.project import VARIABLE
from bootcomp_pipeline.project.taus import NO_FILTERING, tau_key
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.studio.backend import Backend
from bootcomp_pipeline.studio.widgets import gallery, showing_errors

_PAIRS = 6  # on each side of tau

Shown = list[tuple[Image.Image, str]]


class FilterTab:
    def __init__(self, backend: Backend, tab: gr.Tab) -> None:
        self._backend, self._project = backend, backend.project
        self._runs: dict[str, Popen[bytes]] = {}
        settings = backend.project.settings
        with gr.Row():
            with gr.Column(scale=1):
                info = f"A photo is kept if all its {settings.scorer.name} distances are below tau. 1 keeps all."
                tau = gr.Slider(0.005, 1, settings.tau, step=0.005, label="Tau", info=info)
                start = gr.Button("Train and evaluate at this tau", variant="primary", size="lg")
                runs = gr.HTML(elem_id="runs")
            summary = gr.HTML(elem_id="kept")
        with gr.Row():
            kept = gallery("passing", "Barely kept: worn garment and product view", columns=3, allow_preview=False)
            dropped = gallery("failing", "Barely dropped", columns=3, allow_preview=False)
        review, outputs = showing_errors(self._review), [summary, kept, dropped]
        gr.on([tab.select, tau.change], review, tau, outputs, trigger_mode="always_last", show_progress="hidden")
        start.click(showing_errors(self._start), tau, runs)
        gr.Timer(3).tick(self._progress, None, runs, show_progress="hidden")

    def _worst_garments(self) -> pl.DataFrame:
        """Each training photo's, nearest first."""
        judged = FilteredMultiGarmentSet(Weights(self._project), tau_key(NO_FILTERING)).verdicts
        place = pl.col("distances").list.arg_max()
        garments = (pl.col(name).list.get(place) for name in ("segments", "references", "categories"))
        return judged.select("worst", *garments).sort("worst", nulls_last=True)

    def _pairs(self, rows: pl.DataFrame) -> Shown:
        pictures = Pictures(self._project)
        pictures.locations = {}  # these are all in the store, so the sources need not be listed
        worn, drawn = (pictures.originals(rows[name].to_list()) for name in ("segments", "references"))
        captions = [f"{category}, {distance:.3f}" for category, distance in rows.select("categories", "worst").rows()]
        return [(contact_sheet([pair]), caption) for *pair, caption in zip(worn, drawn, captions, strict=True)]

    def _review(self, tau: float) -> tuple[str, Shown, Shown]:
        tau_key(tau)
        try:
            photos = self._backend.cached("worst garments", self._worst_garments, self._backend.library)
        except NotMade as error:
            return f"<p>{html.escape(str(error))}</p>", [], []
        passing, scored = passes("worst", tau), photos.drop_nulls("worst")
        kept, chances = scored.filter(passing), self._project.settings.decomposition.second_chances
        retries = ", before failed garments are retried" if chances else ""
        count = f"<b>{len(kept):,}</b> of {len(photos):,} photos kept{retries}"
        chart = histogram_svg(scored["worst"], tau) if len(scored) else ""
        dropped = scored.filter(~passing).head(_PAIRS)
        return f"<h2>{count}</h2>{chart}", self._pairs(kept.tail(_PAIRS).reverse()), self._pairs(dropped)

    def _log(self, key: str) -> Path:
        return self._project.data / "logs" / f"tau-{key}.log"

    def _start(self, tau: float) -> str:
        """As `bootcomp run --tau`, which outlives the studio."""
        if (key := tau_key(tau)) not in self._runs or self._runs[key].poll() is not None:
            self._log(key).parent.mkdir(exist_ok=True)
            command = [sys.executable, "-m", "bootcomp_pipeline", "run", "--tau", key]
            env = os.environ | {VARIABLE: str(self._project.root)}
            with self._log(key).open("wb") as log:
                self._runs[key] = Popen(command, env=env, stdin=DEVNULL, stdout=log, stderr=log, start_new_session=True)
        return self._progress()

    def _progress(self) -> str:
        lines = []
        for key, run in [*self._runs.items()]:
            state = {None: "is running", 0: "is done"}.get(run.poll(), "failed")
            said = self._log(key).read_text(encoding="utf-8", errors="replace").splitlines()[-2 if run.poll() else -1 :]
            lines.append(f"<p><b>Tau {key} {state}.</b> <small>{html.escape(' '.join(said))}</small></p>")
        return "".join(lines)
