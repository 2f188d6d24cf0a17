"""The people that an encoder draws in the eval set's outfits, and the report on them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import polars as pl

from bootcomp_models.files.checkpoint import ENCODER, composer_sampling
from bootcomp_models.files.hub import Model
from bootcomp_models.keys import key_of
from bootcomp_models.metrics.inception_weights import inception_file
from bootcomp_models.settings import ComposerSampling
from bootcomp_pipeline.assets.eval_set import OUTFITS, EvalSet
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet, single_garment_warning
from bootcomp_pipeline.assets.trained_encoder import TrainedEncoder
from bootcomp_pipeline.lineage import Asset, Result, Run, Stage, Status, rates, recipes
from bootcomp_pipeline.lineage.sets import column_key, load_set
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.settings import INCEPTION
from bootcomp_pipeline.sources.listing import Entry
from bootcomp_pipeline.store.schema import PNG, Column, stage_table
from bootcomp_pipeline.store.tables import PHOTOS, TEST, TRAIN

_VERSION = 2

PEOPLE = stage_table("people", "The outfit's key", encoder=Column("The encoder's key"), image=PNG)


def real_photos(project: Project, split: str = TEST) -> list[str]:
    """The reference for FID: test photos of people, never products. Keys are hashes, so the first are a fair sample."""
    photos = project.store.read(PHOTOS, ["key", "split"]).filter(split=split)
    return photos["key"].sort().head(project.settings.evaluation.real_photos).to_list()


class People(Stage):
    """The person generated for each outfit. By default, by the encoder that was last trained at this tau."""

    by, table = "tau", PEOPLE

    @cached_property
    def encoder(self) -> str:
        return self.of(TrainedEncoder).required_head()

    @cached_property
    def outfits(self) -> str:
        return self.of(EvalSet).required_head()

    @cached_property
    def sampling(self) -> ComposerSampling:
        """The settings, under those that this encoder was trained with, or will be."""
        if not ((folder := self.project.model_folder(self.encoder)) / ENCODER).exists():
            return self.weights.composer_sampling()
        return self.settings.composition.sampling.trained_as(composer_sampling(Model(str(folder), TrainedEncoder.name)))

    def list_inputs(self) -> pl.DataFrame:
        generator, fit = self.of(TrainedEncoder).generator(), self.settings.corpus.fit
        recipe = self.recipe(encoder=self.encoder, **generator, **self.sampling.outcome(), fit=fit)
        outfits = load_set(self.store, OUTFITS, self.outfits).drop("key", "set").rename({"outfit": "input"})
        return outfits.with_columns(recipe=pl.lit(recipe), encoder=pl.lit(self.encoder))

    def kept_by_prune(self, needed: pl.Series) -> pl.Expr:
        return pl.col("encoder").is_in(needed.implode())


class EvalReport(Asset):
    """One HTML page of metrics and pictures for a tau, with the figures also in `report.json`."""

    group, by, upstream = "evaluation", "tau", (TrainedEncoder, EvalSet)
    tables, stages = (PEOPLE,), (People,)
    models = ("models.parser", "models.lpips", "evaluation.dino_model", "evaluation.fid_model")

    def ingredients(self) -> dict[str, Any]:
        sizes = self.settings.evaluation.model_dump(include={"feature_size", "real_photos"})
        return {"judges": self.weights.judges(), **sizes, **self.settings.composition.sampling.outcome()}

    def needs(self, model: str, entries: Sequence[Entry]) -> bool:
        return (named := self.weights.named(model)) is not None and named.name != INCEPTION

    def preflight(self, entries: Sequence[Entry]) -> Iterator[Callable[[], object]]:
        yield from super().preflight(entries)
        if self.settings.evaluation.fid_model == INCEPTION:
            yield Model(INCEPTION, "evaluation.fid_model").loading()(inception_file)

    def key_for(self, people: People) -> str:
        judges = self.weights.judges(), self.settings.evaluation.feature_size
        verdicts = self.of(FilteredMultiGarmentSet).verdicts
        judged = [column_key(column) for column in verdicts.select("references", "worst")]
        judged += ["single garments"] * bool(single_garment_warning(verdicts.filter("kept")))
        if people.inputs.is_empty():
            raise self.of(EvalSet).not_made()
        made = people.inputs["recipe"][0], people.outfits
        real = real_photos(self.project), real_photos(self.project, TRAIN)[: len(people.inputs)]
        return key_of(_VERSION, self.tau, made, judges, real, judged, self.weights.scorer_name)

    @property
    def page(self) -> Path:
        return self.project.report_page(self.required_head())

    def compare(self) -> Status:
        def wanted() -> tuple[str, int]:
            (people := People(self.weights, self.tau)).encoder = self.of(TrainedEncoder).key
            return (key := self.key_for(people)), int(not self.project.report_page(key).exists())

        status = self.compare_head(wanted)
        status.costly, status.notes = bool(status.left), [str(self.page)] if self.head else []
        return status

    def make(self, run: Run) -> Result:
        key = self.key_for(people := self.of(People))
        with self.store.lock(f"stage-{PEOPLE.name}"):
            if is_new := not self.project.report_page(key).exists():
                pending = people.pending()
                recipes.record(self.store, people.recipes)
                arguments = {"encoder": people.encoder, "outfits": people.outfits, "tau": self.tau, "key": key}
                seconds = run.launch("evaluation", f"{__name__}.worker:run", pending, **arguments)
                rates.record(self.store, "evaluation", len(pending), seconds)
        self.head = key
        metrics = {metric["label"]: metric["value"] for metric in self.project.report_figures(key)["metrics"].values()}
        url = f"http://127.0.0.1:{self.settings.automation.report_port}/{key}/report.html"
        return Result(key, is_new, not is_new, metadata={"report": urlsplit(url), "page": self.page, **metrics})

    def seconds_for(self, computed: int) -> float | None:
        outfits = self.of(EvalSet).status.rows or self.settings.evaluation.outfits
        return rates.seconds_for(self.store, "evaluation", computed * outfits)
