"""Generates the eval set's people on every rank, then measures them and writes the report on the first."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl
import torch

from bootcomp_models.diffusion.composer import Composer, Outfit
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.hub import Model
from bootcomp_models.keys import seed_of
from bootcomp_models.settings import Sampling
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.assets.eval_report import PEOPLE, People
from bootcomp_pipeline.assets.eval_report.benchmark import project_benchmark, project_cases
from bootcomp_pipeline.assets.eval_report.metrics import Judge
from bootcomp_pipeline.assets.eval_report.page import write_report
from bootcomp_pipeline.assets.eval_report.truth import against_truth
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.assets.trained_encoder import TrainedEncoder
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.project.taus import Arm
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.workers.rows import compute_rows
from bootcomp_pipeline.workers.worker import Row, Worker, png_of


class PersonWorker(Worker):
    table = PEOPLE
    overlaps = True

    def __init__(self, weights: Weights, device: torch.device, people: People) -> None:
        super().__init__(weights, device)
        self._encoder = Model(str(self.project.model_folder(people.encoder)), TrainedEncoder.name)
        self._sampling = people.sampling
        self._pictures = Pictures(self.project)

    @cached_property
    def composer(self) -> Composer:
        weights, compute = self.weights, self.settings.compute
        options = {"device": self.device, "dtype": compute.dtype, "offload": compute.offload, **vars(self._sampling)}
        return Composer.from_pretrained(self._encoder, weights.generator, weights.vae, **options)

    @property
    def size(self) -> Sampling:
        return self.settings.composition.sampling

    def expect(self, inputs: pl.DataFrame) -> None:
        self.composer.expect(len(inputs), self.settings.compute.compile)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        size = self.composer.sampling.height, self.composer.sampling.width
        keys = [key for job in jobs for key in job["references"]]
        pictures = iter(self._pictures.load(keys, *size))
        outfits = [
            Outfit([(category, next(pictures)) for category in job["categories"]], job["prompt"], seed_of(job["input"]))
            for job in jobs
        ]
        people = self.composer(outfits)
        return [
            [{"encoder": job["encoder"], "image": png_of(person, job, "person", outfit.seed)}]
            for job, outfit, person in zip(jobs, outfits, people, strict=True)
        ]


def run(task: Task) -> None:
    accelerator, weights, arguments = start_accelerator(), Weights(task.project), task.arguments
    people = People(weights, arguments["tau"])
    people.encoder, people.outfits = arguments["encoder"], arguments["outfits"]
    composing = PersonWorker(weights, accelerator.device, people)
    compute_rows(accelerator, composing, task.inputs)
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        if not (drawn := dict(people.complete_rows().select("input", "key").rows())):
            raise BootCompError(f"No outfit could be generated: {people.outcomes()['reason'][0]}")
        with_baselines = not Arm.of(arguments["tau"]).is_ablation  # they are the same for every arm
        truth = against_truth(weights, composing.composer, with_baselines) if task.project.has_drawn_world else None
        del composing  # the judges need its memory
        benchmark = project_benchmark(weights, project_cases(weights, people.outfits))
        metrics = Judge(weights, benchmark, accelerator.device)(drawn)
        write_report(people, arguments["key"], metrics, truth)
