"""Runs each job's models on a few blank inputs, and records their speed and memory. A script, given a task's folder."""

import gc
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import psutil
import torch
from accelerate.state import AcceleratorState
from PIL import Image

from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.composer import Composer, Outfit
from bootcomp_models.diffusion.decomposer import Decomposer
from bootcomp_models.errors import BootCompError, CannotFit
from bootcomp_models.files.checkpoint import DECOMPOSER, ENCODER, PARSER
from bootcomp_models.perception.captioner import Captioner
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.batching import Shrinking, full_batch
from bootcomp_models.runtime.loading import pick_device, tune_process
from bootcomp_models.settings import Sampling
from bootcomp_models.text.categories import BAG, HAT, PANTS, SHOES, UPPER
from bootcomp_models.training.examples import Example
from bootcomp_models.training.loop import prepare_data
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_models.training.stepping import Stepper
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS
from bootcomp_pipeline.assets.decomposition_report import DecompositionReport
from bootcomp_pipeline.assets.decomposition_report.worker import Comparer
from bootcomp_pipeline.assets.dreamsim_scores import SCORES
from bootcomp_pipeline.assets.dreamsim_scores.worker import load_scorer
from bootcomp_pipeline.assets.eval_report import EVALUATION
from bootcomp_pipeline.assets.eval_report.benchmark import Benchmark, Case
from bootcomp_pipeline.assets.eval_report.metrics import Judge
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS
from bootcomp_pipeline.assets.parsed_segments.worker import load_parser
from bootcomp_pipeline.assets.parser_model.worker import new_parser
from bootcomp_pipeline.assets.training import objective_for
from bootcomp_pipeline.lineage import rates
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.workers.embedder import Embedder
from bootcomp_pipeline.workers.lifeline import follow_parent, tell_parent

Work = tuple[Callable[[], object], int]
"""Something to time, and how many units of work it does."""

_WORN = (UPPER, PANTS, SHOES, BAG, HAT)
_OUTFIT_SIZES = (3, 3, 3, 5)  # 3.5 on average, and the largest that is common
_LEAST_SECONDS = 1.5


def _blank(size: Sampling) -> Image.Image:
    return Image.new("RGB", (size.width, size.height), "grey")


class _Jobs:
    def __init__(self, task: Task, folder: Path) -> None:
        self._weights, self._settings = Weights(task.project, download=False), task.project.settings
        self._folder, self._device, self._ranks = folder, pick_device(), task.arguments["training_ranks"]
        self._small = self._settings.decomposition.sampling

    def _batch(self, size: Sampling) -> list[Image.Image]:
        return [_blank(size)] * (self._settings.compute.batch_size or full_batch(self._device, size.height, size.width))

    def training(self, part: str) -> Work:
        training = (self._settings.decomposition if part == DECOMPOSER else self._settings.composition).training
        if self._ranks > 1 and training.method == "full" and self._device.type == "cuda":
            raise BootCompError("One GPU cannot show how the weights will be split among several.")
        training = replace(training, steps=1000, batch_size=min(training.batch_size, 2 * training.micro_batch_size))
        objective = objective_for(
            part, self._weights, training, accelerator := start_accelerator(training.mixed_precision)
        )
        sizes = (1,) if part == DECOMPOSER else _OUTFIT_SIZES
        examples = [Example("blank", "A model", tuple((kind, "blank") for kind in _WORN[:size])) for size in sizes]
        blank, numbers = _blank(objective.sampling), count()
        steps = prepare_data(
            accelerator, objective, examples, lambda keys: [blank] * len(keys), training, self._folder / part
        )
        stepper = Stepper(accelerator, objective, steps)
        return lambda: stepper((number := next(numbers)) + 1, stepper.steps[number]), training.batch_size

    def garments(self) -> Work:
        weights, batch, given = self._weights, self._batch(self._small), self._weights.named("models.decomposer")
        backbone = Backbone.load(weights.base, weights.vae, self._device, self._settings.compute.dtype)
        decomposer = Decomposer(backbone, backbone.network(given, DECOMPOSER if given else ""), self._small)
        embed, pixels = Embedder(weights, self._device), to_tensor(batch)
        return lambda: embed(decomposer.draw(pixels, [UPPER] * len(batch), range(len(batch)))), len(batch)

    def people(self) -> Work:
        weights, compute, sampling = self._weights, self._settings.compute, self._weights.composer_sampling()
        backbone = Backbone.load(weights.generator, weights.vae, self._device, compute.dtype, compute.offload)
        composer = Composer(backbone, backbone.network(may_offload=True), backbone.network(), sampling)
        outfits = [Outfit([(kind, each) for kind in _WORN[:3]]) for each in self._batch(sampling)]
        cases = [Case(str(n), [(kind, "blank") for kind in _WORN[:3]], None) for n in range(len(outfits))]
        judge = Judge(weights, Benchmark(cases, [], [], lambda _: _blank(sampling)), self._device)
        return lambda: (composer(outfits), judge({case.name: "blank" for case in cases})), len(outfits)

    def segments(self) -> Work:
        parser, batch = load_parser(self._weights, self._device, self._small, "pad"), self._batch(self._small)
        if self._settings.models.detector:  # it finds nobody in a blank picture, which would spare the parser
            return lambda: (Shrinking()(parser, batch), Shrinking()(parser.parser, batch)), len(batch)
        return partial(Shrinking(), parser, batch), len(batch)

    def parser(self) -> Work:
        """A unit is one sample, with its share of the encoding."""
        training, model = self._settings.parser_training, self._weights.model("models.parser_backbone")
        model.locate(download=False)
        network, samples = new_parser(model, ["background", *_WORN], training, self._device), training.EPOCHS

        def work() -> None:
            features, pixels = (
                each.float().expand(samples, *each.shape[1:]) for each in network.encode([_blank(self._small)])
            )
            for head in network.heads:
                head(features, pixels)[0].log_softmax(dim=1).mean().backward()

        return work, samples

    def scores(self) -> Work:
        self._weights.scorer()  # it raises rather than download
        scorer, batch = load_scorer(self._weights, self._device), self._batch(self._small)
        return partial(Shrinking(), lambda some: scorer(some, some), batch), len(batch)

    def captions(self) -> Work:
        model, batch = self._weights.model("models.captioner"), self._batch(self._small)
        captioner = Captioner(model, self._settings.corpus.caption_instruction, self._device)
        return partial(Shrinking(), captioner, batch), len(batch)

    def comparing(self) -> Work:
        return partial(Comparer(self._weights, self._device), [_blank(self._small)] * 3), 1


def _measure(prepare: Callable[[], Work], import_seconds: float, ranks: int) -> rates.Trial:
    is_gpu, started = torch.cuda.is_available(), time.monotonic()
    work, units = prepare()
    if is_gpu:
        torch.cuda.reset_peak_memory_stats()  # choosing the micro-batch fills the card on purpose
    loaded = time.monotonic()
    work()  # the first call is slower
    warm, calls = time.monotonic(), 0
    while not calls or time.monotonic() - warm < _LEAST_SECONDS:
        work()
        calls += 1
    each = (time.monotonic() - warm) / calls / units / ranks
    return rates.Trial(import_seconds + loaded - started, each, torch.cuda.max_memory_allocated() if is_gpu else None)


def main(folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # there is nothing to save
    follow_parent(folder)
    tune_process()
    task, import_seconds = Task.load(folder), time.time() - psutil.Process().create_time()
    found = rates.trials(task.project)
    try:
        jobs = _Jobs(task, folder)
    except BootCompError as error:
        return tell_parent(folder, error)
    if torch.cuda.is_available() and (free := torch.cuda.mem_get_info())[0] < 0.8 * free[1]:
        return print("The GPU is in use, so nothing was tried.", file=sys.stderr)
    works: dict[str, Callable[[], Work]] = {
        **{part: partial(jobs.training, part) for part in (DECOMPOSER, ENCODER)},
        PARSER: jobs.parser,
        SEGMENTS.name: jobs.segments,
        GARMENTS.name: jobs.garments,
        SCORES.name: jobs.scores,
        Captions.table.name: jobs.captions,
        EVALUATION: jobs.people,
        DecompositionReport.name: jobs.comparing,
    }
    for job in (job for job in works if job in task.arguments["jobs"]):
        ranks = task.arguments["training_ranks" if job in (DECOMPOSER, ENCODER) else "ranks"]
        try:
            found[job] = _measure(works[job], import_seconds, ranks if torch.cuda.is_available() else 1)
        except CannotFit as error:
            return tell_parent(folder, error)
        except torch.OutOfMemoryError:
            return tell_parent(folder, CannotFit(f"The models of the job '{job}' do not fit in the GPU's memory."))
        except BootCompError:
            pass  # a model has not been downloaded, say. The job has no estimate, and `check` says what is wrong.
        rates.record_trials(task.project, found)
        AcceleratorState._reset_state(reset_partial_state=True)
        gc.collect()
        torch.cuda.empty_cache()
    return None


if __name__ == "__main__":
    main(Path(sys.argv[1]))
