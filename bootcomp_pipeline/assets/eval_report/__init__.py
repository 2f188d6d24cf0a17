"""The people that an encoder draws in the eval set's outfits, and the report on them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import polars as pl

from bootcomp_models.files.checkpoint import ENCODER, composer_sampling
from bootcomp_models.files.hub import Model
from bootcomp_models.keys import key_of
from bootcomp_models.settings import ComposerSampling
from bootcomp_pipeline.assets.eval_set import OUTFITS, EvalSet
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet, single_garment_warning
from bootcomp_pipeline.assets.report import Report
from bootcomp_pipeline.assets.trained_encoder import TrainedEncoder
from bootcomp_pipeline.lineage import Result, Run, Stage, Status, rates, recipes
from bootcomp_pipeline.lineage.sets import column_key, load_set
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.sources.listing import Entry
from bootcomp_pipeline.store.schema import PNG, Column, stage_table
from bootcomp_pipeline.store.tables import PHOTOS, TEST, TRAIN

_VERSION = 2
_PNG_BYTES_PER_PIXEL = 1.5  # of a photograph
EVALUATION = "evaluation"  # its job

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


class EvalReport(Report):
    """One HTML page of metrics and pictures for a tau, with the figures also in `report.json`."""

    group, by, upstream = "evaluation", "tau", (TrainedEncoder, EvalSet)
    tables, stages, page_name = (PEOPLE,), (People,), "report"
    models = ("models.parser", "models.lpips", "evaluation.dino_model", "evaluation.fid_model")

    def ingredients(self) -> dict[str, Any]:
        sizes = self.settings.evaluation.model_dump(include={"feature_size", "real_photos"})
        return {"judges": self.weights.judges(), **sizes, **self.settings.composition.sampling.outcome()}

    def preflight(self, entries: Sequence[Entry]) -> Iterator[Callable[[], object]]:
        yield partial(self.weights.judges, with_parser=not self.weights.trains_parser)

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

    def compare(self) -> Status:
        def wanted() -> str:
            (people := People(self.weights, self.tau)).encoder = self.of(TrainedEncoder).key
            return self.key_for(people)

        return self.compare_page(wanted)

    def make(self, run: Run) -> Result:
        key = self.key_for(people := self.of(People))
        with self.store.lock(f"stage-{PEOPLE.name}"):
            if is_new := not self.page_of(key).exists():
                pending = people.pending()
                recipes.record(self.store, people.recipes)
                arguments = {"encoder": people.encoder, "outfits": people.outfits, "tau": self.tau, "key": key}
                done = run.launch(self.job, f"{__name__}.worker:run", pending, **arguments)
                rates.record(self.store, self.job, len(pending), done["seconds"])
        return self.finish(key, is_new)

    @property
    def job(self) -> str:
        return EVALUATION

    def units(self, computed: int) -> int:
        return computed * (self.of(EvalSet).status.rows or self.settings.evaluation.outfits)

    def bytes_for(self, computed: int) -> float:
        size = self.settings.composition.sampling
        return self.units(computed) * size.height * size.width * _PNG_BYTES_PER_PIXEL
