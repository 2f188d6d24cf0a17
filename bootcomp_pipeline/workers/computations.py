"""What each row-wise stage makes of a batch of inputs. Models load on first use."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image

from bootcomp_models.captioner import Captioner
from bootcomp_models.classifier import Classifier
from bootcomp_models.dreamsim_scorer import DreamSim
from bootcomp_models.embedding import Embedder, VisionModel, cosine_distance
from bootcomp_models.images import fit_image, fit_labels, load_image, opened, png_bytes
from bootcomp_models.keys import key_of, seed_of
from bootcomp_models.label_maps import orientation_of, turn_to_match
from bootcomp_models.parser import Parser
from bootcomp_models.pixels import to_tensor
from bootcomp_models.provenance import generated_png
from bootcomp_models.segments import Segment, cut_segments
from bootcomp_pipeline.corpus.fingerprints import MASK, load_labels
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.lineage.garments import PARSER, Segments, decomposer_model
from bootcomp_pipeline.pictures import source_bytes
from bootcomp_pipeline.settings import DREAMSIM, OTHER
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.weights import DREAMSIM_SETTING, Weights

if TYPE_CHECKING:
    from bootcomp_models.decomposer import Decomposer

Row = dict[str, Any]


def recipe_of(job: Row, kind: str, seed: int) -> Row:
    """What a stored picture carries with it when it is taken out of the store."""
    return {
        "kind": kind,
        "key": key_of(job["recipe"], job["input"]),
        "recipe": job["recipe"],
        "input": job["input"],
        "seed": seed,
    }


class Computation(ABC):
    table: ClassVar[tables.Table]
    nothing: ClassVar[str] = ""  # why an input may give no rows

    def __init__(self, weights: Weights, device: torch.device) -> None:
        self.weights, self.device = weights, device
        self.project, self.settings = weights.project, weights.project.settings

    @abstractmethod
    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        """Each input's rows, without their recipe and input. Only an input with several rows need give their keys."""

    @property
    def dtype(self) -> torch.dtype | None:
        return getattr(torch, self.settings.compute.dtype, None)

    def stored(self, table: tables.Table, jobs: Sequence[Row], column: str = "input") -> list[Image.Image]:
        return [*map(load_image, self.project.store.fetch(table, [job[column] for job in jobs]))]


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


class Parsing(Computation):
    table = tables.SEGMENTS
    nothing = "no garment was found in the photo"

    @cached_property
    def _parser(self) -> Parser:
        return Parser(self.weights.model("models.parser"), self.device, self.settings.categories.spellings)

    @cached_property
    def _ids(self) -> Any:
        return cache(Segments(self.weights).label_ids)

    def _read(self, job: Row) -> tuple[Image.Image, list[NDArray[np.uint8]]]:
        """The photo and its label files, aligned, at the working size."""
        sampling = self.settings.decomposition.sampling
        shape = (sampling.height, sampling.width, self.settings.corpus.fit)
        with opened(source_bytes(job["path"], job["photo"])) as file:
            orientation, photo = orientation_of(file), load_image(file)
        maps = []
        for file_facts in job["labels"]:
            labels = load_labels(source_bytes(file_facts["path"], file_facts["key"]), file_facts["scheme"] or MASK)
            turn = turn_to_match(labels.size, photo.size, orientation)
            maps.append(fit_labels(labels if turn is None else labels.transpose(turn), *shape))
        return fit_image(photo, *shape), maps

    def _cut(
        self, job: Row, photo: Image.Image, maps: list[NDArray[np.uint8]], parsed: NDArray[np.uint8]
    ) -> list[Segment]:
        """A mask stands in for the label map in its own category."""
        masks: dict[str, NDArray[np.uint8]] = {}
        for file, mask in zip(job["labels"], maps, strict=True):
            if file["category"]:
                masks[file["category"]] = np.maximum(mask, masks.get(file["category"], mask))
        ids = {category: labels for category, labels in self._ids(job["scheme"]).items() if category not in masks}
        sources = [(parsed, ids), *((mask, {category: (1,)}) for category, mask in masks.items())]
        return [each for source in sources for each in cut_segments(photo, *source, self.settings.corpus.least_area)]

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        read = [self._read(job) for job in jobs]
        unlabelled = [photo for job, (photo, _) in zip(jobs, read, strict=True) if job["scheme"] == PARSER]
        parsed = iter(self._parser(unlabelled) if unlabelled else [])
        return [
            [
                {
                    "key": key_of(job["recipe"], job["input"], segment.category),
                    "photo": job["photo"],
                    "category": segment.category,
                    "area": segment.area,
                    "box": segment.box,
                    "image": png_bytes(segment.image),
                }
                for segment in self._cut(job, photo, maps, next(parsed) if job["scheme"] == PARSER else maps[0])
            ]
            for job, (photo, maps) in zip(jobs, read, strict=True)
        ]


class Embedding:
    """The two embedding columns of `garments`."""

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
        size = (
            self.settings.decomposition.sampling
        )  # the proportions of the generated views that they are compared with
        return [
            [row] for row in self._embedding([fit_image(each, size.height, size.width) for each in _originals(jobs)])
        ]


class Decomposing(Computation):
    table = tables.GARMENTS
    _loaded: "tuple[Decomposer, Embedding] | None" = None

    def _models(self, key: str) -> "tuple[Decomposer, Embedding]":
        if self._loaded is None:
            with importing():
                from bootcomp_models.decomposer import Decomposer  # the other stages need no diffusers

            weights = self.weights
            decomposer = Decomposer.from_pretrained(
                decomposer_model(weights, key),
                weights.base,
                weights.vae,
                device=self.device,
                dtype=self.dtype,
                **vars(weights.decomposer_sampling()),
            )
            self._loaded = decomposer, Embedding(weights, self.device)
        return self._loaded

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        decomposer, embedding = self._models(jobs[0]["decomposer"])
        seeds = [seed_of(key_of(job["recipe"], job["input"])) for job in jobs]
        views = decomposer.draw(to_tensor(self.stored(tables.SEGMENTS, jobs)), [job["category"] for job in jobs], seeds)
        return [
            [{**job, "seed": seed, "image": generated_png(view, recipe_of(job, "garment", seed)), **embedded}]
            for job, seed, view, embedded in zip(jobs, seeds, views, embedding(views), strict=True)
        ]


class Scoring(Computation):
    table = tables.SCORES

    @cached_property
    def _embed(self) -> Embedder:
        scorer = self.settings.scorer
        if scorer.model == DREAMSIM:
            return DreamSim(scorer.dreamsim_variant, self.weights.dreamsim_folder, self.device, DREAMSIM_SETTING)
        return VisionModel(self.weights.model("scorer.model"), self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        embeddings = self._embed(self.stored(tables.SEGMENTS, jobs, "segment") + self.stored(tables.GARMENTS, jobs))
        return [
            [{"photo": job["photo"], "scorer": self.weights.scorer_name, "distance": distance}]
            for job, distance in zip(jobs, cosine_distance(*embeddings.chunk(2)).tolist(), strict=True)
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
