"""Finds the person in a user's photo, to dress them or to take their pose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageOps

from bootcomp_models.errors import NobodyFound, UnreadableImage
from bootcomp_models.files.hub import Model
from bootcomp_models.files.label_maps import Mask, load_mask, load_oriented, proportioned_alike, turned_to_match
from bootcomp_models.images import Picture, fit_image, load_image
from bootcomp_models.perception.parser import Parser
from bootcomp_models.perception.pose_estimator import PoseEstimator
from bootcomp_models.perception.segments import without_specks
from bootcomp_models.perception.skeletons import Keypoints
from bootcomp_models.runtime.loading import Device
from bootcomp_models.text.categories import BODY, HAT, SKIN, SUNGLASSES, body_part
from bootcomp_models.try_on.framing import Frame
from bootcomp_models.try_on.masks import parts_of_skin, try_on_mask

_LEAST_SHARE = 0.0005  # of the picture, for a patch of a label to count
_LEAST_JOINTS = 5


@dataclass(frozen=True)
class Canvas:
    """A photo to be dressed, and the pixels of it that may change."""

    photo: Image.Image
    mask: Image.Image  # white there, at the photo's size
    frame: Frame

    def finish(self, drawn: Image.Image) -> Image.Image:
        """The seam fades inwards only, so that no pixel outside the mask changes."""
        left, _, right, _ = self.frame.in_photo
        fading = self.mask.filter(ImageFilter.BoxBlur((right - left) / 96)).point(lambda level: max(0, 2 * level - 255))
        return Image.composite(self.frame.laid_on(self.photo, drawn), self.photo, ImageChops.darker(fading, self.mask))


class PersonFinder:
    def __init__(self, find_model: Callable[[str], Model], device: Device) -> None:
        self._find_model, self._device = find_model, device

    @cached_property
    def _parser(self) -> Parser:
        return Parser(self._find_model("parser"), self._device)

    @cached_property
    def _pose_estimator(self) -> PoseEstimator:
        return PoseEstimator(self._find_model("pose_estimator"), self._device)

    def _parts(self, image: Image.Image) -> dict[str, Mask]:
        names, (labels,) = self._parser.names, self._parser([image])
        body = {part: [label for label in names if body_part(names[label]) == part] for part in (*BODY, SKIN)}
        found = {**self._parser.ids, **body}
        parts = {name: without_specks(np.isin(labels, ids), _LEAST_SHARE) for name, ids in found.items()}
        if (skin := parts.pop(SKIN)).any():
            clothes = np.isin(
                labels, [n for name, ids in self._parser.ids.items() if name not in (HAT, SUNGLASSES) for n in ids]
            )
            parts |= {
                name: parts[name] | part
                for name, part in parts_of_skin(skin, without_specks(clothes, _LEAST_SHARE)).items()
            }
        return parts

    def _frame(self, photo: Image.Image, size: tuple[int, int]) -> Frame:
        whole = Frame.around(np.ones((1, 1), bool), photo.size, size)
        left, top, right, bottom = whole.in_window
        parts = self._parts(whole.cut(photo))
        person = np.logical_or.reduce([*parts.values()])[top:bottom, left:right]
        knows_the_body = any(map(body_part, self._parser.names.values()))
        if not (person.any() and (any(parts[name].any() for name in BODY) or not knows_the_body)):
            raise NobodyFound
        return Frame.around(person, photo.size, size)

    def canvas(self, person: Picture, categories: Sequence[str], mask: Picture | None, size: tuple[int, int]) -> Canvas:
        photo, orientation = load_oriented(person)
        if mask is None:
            frame = self._frame(photo, size)
            window = Image.fromarray(try_on_mask(self._parts(frame.cut(photo)), categories)).convert("L")
            stencil = frame.laid_on(Image.new("L", photo.size), window).point(lambda level: 255 * (level > 127))
            return Canvas(photo, stencil, frame)
        given = turned_to_match(load_mask(mask), photo, orientation, "the mask").point(lambda value: 255 * value)
        if not given.getbbox():
            raise UnreadableImage("the mask is empty: it must be white where the photo is to be repainted")
        frame = Frame.around(np.asarray(given) > 0, photo.size, size)
        return Canvas(photo, given.resize(photo.size, Image.Resampling.NEAREST), frame)

    def keypoints(self, photo: Picture, size: tuple[int, int]) -> Keypoints:
        image = load_image(photo)
        keypoints = self._pose_estimator(self._frame(image, size).cut(image))
        if sum(point is not None for point in keypoints) < _LEAST_JOINTS:
            raise NobodyFound
        return keypoints


def fit_pose_map(picture: Picture, size: tuple[int, int], canvas: Canvas | None) -> Image.Image:
    """A map in the proportions of a try-on photo is taken to lie over it."""
    image = load_image(picture)
    if canvas and proportioned_alike(image.size, canvas.photo.size):
        return canvas.frame.cut(image.resize(canvas.photo.size), "constant")
    return ImageOps.invert(fit_image(ImageOps.invert(image), size[1], size[0]))  # padded with black
