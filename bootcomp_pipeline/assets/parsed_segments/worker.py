"""Cuts a photo's garments out, by its own label files or by the parser."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.files.label_maps import load_oriented, turned_to_match
from bootcomp_models.images import Fit, fit_image, fit_labels, png_bytes, settled_fit
from bootcomp_models.perception.detector import Detector
from bootcomp_models.perception.main_person import MainPersonParser
from bootcomp_models.perception.parser import Parser
from bootcomp_models.perception.segments import Segment, cut_segments
from bootcomp_models.runtime.loading import Device
from bootcomp_models.settings import Sampling
from bootcomp_models.text.categories import LabelIds
from bootcomp_pipeline.assets.parsed_segments import PARSER, SEGMENTS, ParsedSegments
from bootcomp_pipeline.corpus.fingerprints import MASK, load_labels
from bootcomp_pipeline.lineage.stage import row_key
from bootcomp_pipeline.project.locations import source_bytes
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.workers.worker import Row, Worker


def load_parser(weights: Weights, device: Device, size: Sampling, fit: Fit) -> MainPersonParser:
    parser = Parser(weights.model("models.parser"), device, weights.project.settings.categories.spellings)
    detector = (
        Detector(model, weights.model("models.classifier"), device)
        if (model := weights.named("models.detector"))
        else None
    )
    return MainPersonParser(parser, detector, size.height, size.width, fit)


class SegmentWorker(Worker):
    table = SEGMENTS
    nothing = "no garment was found in the photo"

    @cached_property
    def _parser(self) -> MainPersonParser:
        return load_parser(self.weights, self.device, self.size, self.settings.corpus.fit)

    @cached_property
    def _ids(self) -> Callable[[str], LabelIds]:
        return cache(ParsedSegments(self.weights).label_ids)

    def _read(self, job: Row) -> tuple[Image.Image, list[NDArray[np.uint8]], Image.Image | None]:
        """The photo and its label files, aligned, at the working size. And what the parser is to see, if anything."""
        sampling = self.settings.decomposition.sampling
        photo, orientation = load_oriented(source_bytes(job["path"], job["photo"]))
        size = sampling.height, sampling.width
        shape = (*size, settled_fit(self.settings.corpus.fit, photo.size, *size))
        maps = []
        for file_facts in job["labels"]:
            labels = load_labels(source_bytes(file_facts["path"], file_facts["key"]), file_facts["scheme"] or MASK)
            maps.append(fit_labels(turned_to_match(labels, photo, orientation), *shape))
        is_parsed = job["scheme"] == PARSER and self.settings.models.parser
        return fit_image(photo, *shape), maps, self._parser.prepare(photo) if is_parsed else None

    def _cut(
        self, job: Row, photo: Image.Image, maps: list[NDArray[np.uint8]], parsed: NDArray[np.uint8]
    ) -> list[Segment]:
        """A mask stands in for the label map in its own category."""
        masks: dict[str, NDArray[np.uint8]] = {}
        for file, mask in zip(job["labels"], maps, strict=True):
            if file["category"]:
                masks[file["category"]] = np.maximum(mask, masks.get(file["category"], mask))
        ids = {category: labels for category, labels in self._ids(job["scheme"]).items() if category not in masks}
        sources: list[tuple[NDArray[np.uint8], LabelIds]] = [(parsed, ids)]
        sources += [(mask, {category: (1,)}) for category, mask in masks.items()]
        return [each for source in sources for each in cut_segments(photo, *source, self.settings.corpus.least_area)]

    def _rows(
        self,
        job: Row,
        photo: Image.Image,
        maps: list[NDArray[np.uint8]],
        parsed: NDArray[np.uint8] | UnreadableImage | None,
    ) -> list[Row] | UnreadableImage:
        """The user's own masks hold, whoever is or is not in the photo."""
        if isinstance(parsed, UnreadableImage) and not maps:
            return parsed
        if not isinstance(parsed, np.ndarray):
            parsed = np.zeros((photo.height, photo.width), np.uint8) if job["scheme"] == PARSER else maps[0]
        return [
            {
                "key": row_key(job, segment.category),
                "photo": job["photo"],
                "category": segment.category,
                "area": segment.area,
                "box": segment.box,
                "image": png_bytes(segment.image),
            }
            for segment in self._cut(job, photo, maps, parsed)
        ]

    def __call__(self, jobs: Sequence[Row]) -> list[list[Row] | UnreadableImage]:
        read = [self._read(job) for job in jobs]
        unlabelled = [seen for _, _, seen in read if seen]
        parsed = iter(self._parser(unlabelled) if unlabelled else ())
        return [
            self._rows(job, photo, maps, next(parsed) if seen else None)
            for job, (photo, maps, seen) in zip(jobs, read, strict=True)
        ]
