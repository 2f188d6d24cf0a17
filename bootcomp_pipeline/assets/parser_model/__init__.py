"""A parser of the user's own, trained on the source photos that have label maps or masks."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import PARSER
from bootcomp_pipeline.assets.human_photos import HumanPhotos
from bootcomp_pipeline.assets.parser_model.labels import LabelSets
from bootcomp_pipeline.lineage import CURRENT, Before, Forecast, ModelAsset, Result, Run, Status
from bootcomp_pipeline.lineage.sets import column_key, save_set, set_key
from bootcomp_pipeline.sources.listing import Entry
from bootcomp_pipeline.store.tables import FOR_PARSER, PHOTOS, SPLITS, TEST, TRAIN, TRAINING_SETS

_VERSION = 1
_MOST_HELD_OUT = 200
_FEATURE_BYTES_PER_PIXEL, _MODEL_BYTES = 34, 350e6  # with DINOv2-base
_NO_LABELS = (
    'models.parser is "train", but no training photo has a label map or a mask of a garment.\n'
    "Add labelled photos with `bootcomp add FOLDER --only parser`, or set models.parser to a model."
)


class ParserModel(ModelAsset):
    """The parser that is trained on your labelled photos, if `models.parser` is "train"."""

    group, upstream = "corpus", (HumanPhotos,)
    part, worker, is_published = PARSER, f"{__name__}.worker:run", True

    @property
    def is_trained_here(self) -> bool:
        return self.weights.trains_parser

    @property
    def uses_devices(self) -> bool:
        return self.is_trained_here

    def ingredients(self) -> dict[str, Any]:
        if not self.is_trained_here:
            return {}
        own = {name: value for name, value in vars(self.settings.parser_training).items() if name != "checkpoint_every"}
        return {"version": _VERSION, "backbone": self.weights.of("models.parser_backbone"), **own}

    def preflight(self, entries: Sequence[Entry]) -> Iterator[Callable[[], object]]:
        def require_labels() -> None:
            if self.is_trained_here and not any(entry.labels and entry.split != TEST for entry in entries):
                raise BootCompError(_NO_LABELS)

        yield from (require_labels, self.ingredients)

    @cached_property
    def _photos(self) -> pl.DataFrame:
        """The labelled ones. Test photos are held out, to measure it on."""
        self.of(HumanPhotos).require()
        photos = self.store.read(PHOTOS, ["key", "path", "split", "labels"]).filter(pl.col("labels").list.len() > 0)
        photos = photos.join(self.store.read(SPLITS, ["key", "is_test"]), on="key", how="left").sort("key")
        is_test = (pl.col("split") == TEST) | ((pl.col("split") == FOR_PARSER) & pl.col("is_test").fill_null(False))
        photos = photos.filter(pl.col("split").is_in([TRAIN, TEST, FOR_PARSER])).with_columns(held_out=is_test)
        if (taught := photos.filter(~pl.col("held_out"))).is_empty():
            raise BootCompError(_NO_LABELS)
        most = self.settings.parser_training.most_photos
        return pl.concat([taught.head(most), photos.filter("held_out").head(_MOST_HELD_OUT)])

    @cached_property
    def label_sets(self) -> LabelSets:
        sets = LabelSets(self.settings.categories, self._photos.filter(~pl.col("held_out"))["labels"].to_list())
        if not sets.has_garments:
            raise BootCompError(f"{_NO_LABELS.splitlines()[0]}\n`bootcomp words` shows how the labels' names are read.")
        return sets

    @cached_property
    def examples(self) -> pl.DataFrame:
        file = pl.element().struct
        return self._photos.filter(~pl.col("held_out")).select(
            photo="key",
            target="key",
            references=pl.col("labels").list.eval(file["key"]),
            categories=pl.col("labels").list.eval(file["category"].fill_null("label map")),
        )

    @cached_property
    def recipe(self) -> dict[str, Any]:
        examples = {"training_set": set_key(TRAINING_SETS, self.examples), "labels": self.label_sets.key}
        return {**examples, "held_out": column_key(self._photos.filter("held_out")["key"]), **self.ingredients()}

    def train(self, run: Run) -> dict[str, Any]:
        save_set(self.store, TRAINING_SETS, self.examples)
        return run.launch("training", self.worker, self._photos, key=self.key)

    def _ious(self) -> dict[str, float]:
        """Of the one that was last made."""
        report = self.project.model_folder(self.head or "") / PARSER / "report.json"
        return json.loads(report.read_bytes())["iou"] if report.exists() else {}

    def compare(self) -> Status:
        if not self.is_trained_here:
            return Status(state=CURRENT, notes=['not used, as models.parser is not "train"'])
        (status := super().compare()).notes += filter(None, [self.remark()])
        return status

    def remark(self) -> str | None:
        ious = self._ious() if self.is_trained_here else {}
        return (
            f"IoU on held-out photos: {', '.join(f'{name} {iou:.2f}' for name, iou in ious.items())}" if ious else None
        )

    def make(self, run: Run) -> Result:
        if not self.is_trained_here:
            return Result("not used", 0, 0)
        (result := super().make(run)).metadata |= {f"IoU of {name}": iou for name, iou in self._ious().items()}
        return result

    def forecast(self, status: Status, before: Before) -> Forecast:
        self.expected_examples = (photos := before(HumanPhotos)).computed + photos.reused
        return super().forecast(status, before) if self.is_trained_here else Forecast(0, 0)

    def _expected(self) -> int:
        return min(self.expected_examples, self.settings.parser_training.most_photos)

    def units(self, computed: int) -> int:
        """Samples."""
        training = self.settings.parser_training
        return computed * training.step_count(self._expected()) * training.batch_size

    def bytes_for(self, computed: int) -> float:
        size = self.settings.parser_training
        return computed * (_MODEL_BYTES + self._expected() * size.height * size.width * _FEATURE_BYTES_PER_PIXEL)
