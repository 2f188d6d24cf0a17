"""What each row-wise stage makes of a batch of inputs. Models load on first use."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl
import torch
import torch.nn.functional as F
from PIL import Image

from bootcomp_models.embedding import VisionModel
from bootcomp_models.files.provenance import generated_png
from bootcomp_models.images import fit_image, load_image
from bootcomp_models.keys import seed_of
from bootcomp_models.perception.captioner import Captioner
from bootcomp_models.perception.classifier import Classifier
from bootcomp_models.perception.scorer import Scorer
from bootcomp_models.pixels import to_tensor
from bootcomp_pipeline.assets.decomposed_garments import decomposer_model, decomposer_sampling
from bootcomp_pipeline.assets.dreamsim_scores.scorers import load_scorer
from bootcomp_pipeline.assets.parsed_segments.worker import Parsing
from bootcomp_pipeline.assets.pictures import source_bytes
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.lineage.stage import row_key
from bootcomp_pipeline.project.settings import OTHER
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.workers.computation import Computation, Row, recipe_of


def _originals(jobs: Sequence[Row]) -> list[Image.Image]:
    """Reduced as they are read, so that a batch of 200-megapixel photos does not fill the memory."""
    images = []
    for job in jobs:
        images.append(image := load_image(source_bytes(job["path"], job["input"])))
        image.thumbnail((1024, 1024))
    return images


class Classifying(Computation):
    table = tables.CLASSIFICATIONS
    nothing = "the product is none of the categories"

    @cached_property
    def _classifier(self) -> Classifier:
        return Classifier(self.weights.model("models.classifier"), self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        labels = [Vocabulary(self.settings.categories).labels(job["choices"]) for job in jobs]
        words = self._classifier(_originals(jobs), [list(each) for each in labels])
        categories = [each[word] for each, word in zip(labels, words, strict=True)]
        return [[] if category == OTHER else [{"category": category}] for category in categories]


class Embedding:
    """The two embedding columns of `garments` and `products`."""

    def __init__(self, weights: Weights, device: torch.device) -> None:
        self._identity = weights.of("models.embedder")
        self._model = VisionModel(weights.model("models.embedder"), device)

    def __call__(self, images: Sequence[Image.Image]) -> list[Row]:
        return [{"embedder": self._identity, "embedding": each} for each in F.normalize(self._model(images)).tolist()]


class EmbeddingProducts(Computation):
    table = tables.PRODUCTS

    @cached_property
    def _embedding(self) -> Embedding:
        return Embedding(self.weights, self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        size = self.size  # that of the generated views, which they are compared with
        return [
            [row] for row in self._embedding([fit_image(each, size.height, size.width) for each in _originals(jobs)])
        ]


class Decomposing(Computation):
    table = tables.GARMENTS
    overlaps = True

    def expect(self, inputs: pl.DataFrame) -> None:
        with importing():
            from bootcomp_models.diffusion.decomposer import Decomposer  # the other stages need no diffusers

        weights = self.weights
        key = inputs["decomposer"][0]
        model, sampling = decomposer_model(weights, key), vars(decomposer_sampling(weights, key))
        self._decomposer = Decomposer.from_pretrained(
            model, weights.base, weights.vae, device=self.device, dtype=self.settings.compute.dtype, **sampling
        )
        self._decomposer.expect(len(inputs), self.settings.compute.compile)
        self._embedding = Embedding(weights, self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        seeds = [seed_of(row_key(job)) for job in jobs]
        views = self._decomposer.draw(
            to_tensor(self.stored(tables.SEGMENTS, jobs)), [job["category"] for job in jobs], seeds
        )
        return [
            [{**job, "seed": seed, "image": generated_png(view, recipe_of(job, "garment", seed)), **embedded}]
            for job, seed, view, embedded in zip(jobs, seeds, views, self._embedding(views), strict=True)
        ]


class Scoring(Computation):
    table = tables.SCORES

    @cached_property
    def _scorer(self) -> Scorer:
        return load_scorer(self.weights, self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        distances = self._scorer(self.stored(tables.SEGMENTS, jobs, "segment"), self.stored(tables.GARMENTS, jobs))
        return [
            [{"photo": job["photo"], "scorer": self.weights.scorer_name, "distance": distance}]
            for job, distance in zip(jobs, distances, strict=True)
        ]


class Captioning(Computation):
    table = tables.CAPTIONS

    @cached_property
    def _captioner(self) -> Captioner:
        return Captioner(self.weights.model("models.captioner"), self.settings.corpus.caption_instruction, self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        author = self.settings.models.captioner
        return [[{"author": author, "caption": caption}] for caption in self._captioner(_originals(jobs))]


_KINDS: tuple[type[Computation], ...] = (Classifying, EmbeddingProducts, Parsing, Decomposing, Scoring, Captioning)
COMPUTATIONS = {kind.table.name: kind for kind in _KINDS}
