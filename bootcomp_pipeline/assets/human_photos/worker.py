"""Tells pictures in which a product is worn from those of the product alone."""

from collections.abc import Sequence
from functools import cached_property

from bootcomp_models.perception.classifier import Classifier
from bootcomp_pipeline.assets.human_photos import Shots
from bootcomp_pipeline.workers.worker import Row, Worker


class ShotWorker(Worker):
    table = Shots.table

    @cached_property
    def _classifier(self) -> Classifier:
        return Classifier(self.weights.model("models.classifier"), self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        return [[{"shot": shot}] for shot in self._classifier.shots(self.originals(jobs))]
