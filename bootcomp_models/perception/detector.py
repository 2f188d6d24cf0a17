"""Finds the people in a photo, and the main one among them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from bootcomp_models.errors import NobodyFound, SeveralPeople
from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.perception.classifier import Classifier
from bootcomp_models.runtime.loading import Device, load_weights, pick_device
from bootcomp_models.text.prompts import ALONE

_SIDE = 512  # that the longer one is scaled to. People who matter are large.
_SURE = 0.9
_LEAST_HEIGHT = 0.2  # of the photo's
_RIVAL = 0.5  # of the largest person's area
_SAME = 0.8  # of a box that lies inside another, for it to be taken for a part of that person


class Box(NamedTuple):
    """In shares of the photo's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def area(self) -> float:
        return max(0, self.right - self.left) * max(0, self.bottom - self.top)

    def overlap(self, other: "Box") -> float:
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:])).area


def main_person(people: Sequence[Box]) -> Box | NobodyFound | SeveralPeople:
    """The largest, if nobody else comes close."""
    main, *others = sorted(people, key=lambda box: box.area, reverse=True) or [Box(0, 0, 0, 0)]
    if main.bottom - main.top < _LEAST_HEIGHT:
        return NobodyFound()
    rivals = [each for each in others if each.area > _RIVAL * main.area and each.overlap(main) < _SAME * each.area]
    return SeveralPeople(len(rivals) + 1) if rivals else main


class Detector:
    """Any transformers object detector that has the label "person".

    DETR often takes a garment on an invisible mannequin for a person, so the classifier is asked as well.
    """

    def __init__(self, model: ModelLike, classifier: ModelLike, device: Device = None) -> None:
        model, self._classifier = Model.of(model, "detector"), Classifier(classifier, device)
        self._network = load_weights(AutoModelForObjectDetection, model, "", pick_device(device), torch.float32)
        with model.loading():
            self._processor = AutoImageProcessor.from_pretrained(model.locate())
        self._labels = [label for label, name in self._network.config.id2label.items() if name.lower() == "person"]
        if not self._labels:
            raise model.error("it has no label called 'person'")

    @torch.no_grad()
    def __call__(self, photo: Image.Image) -> list[Box]:
        """One photo at a time, since a batch's padding would move the boxes."""
        if self._classifier.shots([photo]) == [ALONE]:
            return []
        size = [max(32, round(side * _SIDE / max(photo.size))) for side in photo.size]
        inputs = self._processor([photo.resize((size[0], size[1]))], do_resize=False, return_tensors="pt")
        (found,) = self._processor.post_process_object_detection(
            self._network(**inputs.to(self._network.device)), _SURE
        )
        boxes = zip(found["boxes"].clamp(0, 1).tolist(), found["labels"].tolist(), strict=True)
        return [Box(*box) for box, label in boxes if label in self._labels]
