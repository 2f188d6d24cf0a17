"""Describes the photos that have no caption."""

from collections.abc import Sequence
from functools import cached_property

from bootcomp_models.perception.captioner import Captioner
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.workers.worker import Row, Worker


class CaptionWorker(Worker):
    table = Captions.table

    @cached_property
    def _captioner(self) -> Captioner:
        return Captioner(self.weights.model("models.captioner"), self.settings.corpus.caption_instruction, self.device)

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row]]:
        author = self.settings.models.captioner
        return [[{"author": author, "caption": caption}] for caption in self._captioner(self.originals(jobs))]
