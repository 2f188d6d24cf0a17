"""What the two reports have in common: a page in a folder that is named by its key."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

from bootcomp_models.files.hub import Model
from bootcomp_models.metrics.inception_weights import inception_file
from bootcomp_pipeline.lineage import Asset, Result, Status
from bootcomp_pipeline.project.settings import INCEPTION
from bootcomp_pipeline.sources.listing import Entry


class Report(Asset):
    page_name: ClassVar[str]

    @property
    def job(self) -> str:
        return self.name

    def needs(self, model: str, entries: Sequence[Entry]) -> bool:
        return (named := self.weights.named(model)) is not None and named.name != INCEPTION

    def preflight(self, entries: Sequence[Entry]) -> Iterator[Callable[[], object]]:
        yield from super().preflight(entries)
        if self.settings.evaluation.fid_model == INCEPTION:
            yield Model(INCEPTION, "evaluation.fid_model").loading()(inception_file)

    def page_of(self, key: str) -> Path:
        return self.project.report_page(key).with_stem(self.page_name)

    @property
    def page(self) -> Path:
        return self.page_of(self.required_head())

    def compare_page(self, wanted: Callable[[], str]) -> Status:
        status = self.compare_head(lambda: ((key := wanted()), int(not self.page_of(key).exists())))
        status.costly, status.notes = bool(status.left), [str(self.page)] if self.head else []
        return status

    def finish(self, key: str, is_new: bool) -> Result:
        self.head = key
        metrics = json.loads(self.page.with_suffix(".json").read_bytes())["metrics"]
        url = f"http://127.0.0.1:{self.settings.automation.report_port}/{key}/{self.page.name}"
        figures = {metric["label"]: metric["value"] for metric in metrics.values()}
        return Result(key, is_new, not is_new, metadata={"report": urlsplit(url), "page": self.page, **figures})
