"""Classifies and embeds real product photos."""

from collections.abc import Sequence
from functools import cached_property

from bootcomp_models.images import fit_image
from bootcomp_models.perception.classifier import Classifier
from bootcomp_pipeline.assets.single_pair_corpus import CLASSIFICATIONS, PRODUCTS
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.project.categories import OTHER
from bootcomp_pipeline.workers.embedder import Embedder
from bootcomp_pipeline.workers.worker import Row, Worker


class ClassificationWorker(Worker):
    table, nothing = CLASSIFICATIONS, "the product is none of the categories"

    @cached_property
    def _classifier(self) -> Classifier:
        return Classifier(self.weights.model("models.classifier"), self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        labels = [Vocabulary(self.settings.categories).labels(job["choices"]) for job in jobs]
        words = self._classifier(self.originals(jobs), [list(each) for each in labels])
        categories = [each[word] for each, word in zip(labels, words, strict=True)]
        return [[] if category == OTHER else [{"category": category}] for category in categories]


class ProductWorker(Worker):
    table = PRODUCTS

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self.weights, self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        size = self.size.height, self.size.width  # that of the generated views, which they are compared with
        return [[row] for row in self._embedder([fit_image(each, *size) for each in self.originals(jobs)])]
