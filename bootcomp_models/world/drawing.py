"""Paints people and product views, with their label maps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from bootcomp_models.text.categories import ATR, ATR_NAMES
from bootcomp_models.world.cast import BACKDROPS, Colour, Garment, Person, Pose
from bootcomp_models.world.shapes import (
    BACK_TO_FRONT,
    BOOT_Y,
    FLOOR_Y,
    HEAD_Y,
    SHOULDER_Y,
    SIDES,
    Body,
    Point,
    Polygon,
    ellipse,
    outline,
    trapezium,
)

HEIGHT, WIDTH = 128, 96
PRODUCT_BACKDROP: Colour = (255, 255, 255)

_OVERSAMPLING = 3
_BAND = 6.0  # the width of one stripe on the body
_LAID_FLAT = Body(Pose(shift=0, scale=1, arms=(20, 20), legs=(4, 4), bag_side=1), build=17)


@dataclass(frozen=True)
class Drawing:
    image: Image.Image
    labels: NDArray[np.uint8]  # ATR ids


class _Canvas:
    """Shows the world magnified by `zoom`, with the point `centre` in the middle of the picture."""

    def __init__(self, backdrop: Colour, centre: Point, zoom: float) -> None:
        size = (WIDTH * _OVERSAMPLING, HEIGHT * _OVERSAMPLING)
        self._image, self._labels = Image.new("RGB", size, backdrop), Image.new("L", size)
        self._scale = zoom * _OVERSAMPLING
        self._left, self._top = centre[0] - WIDTH / 2 / zoom, centre[1] - HEIGHT / 2 / zoom

    def _trace(self, target: Image.Image, polygons: list[Polygon], fill: Colour | int) -> None:
        pen = ImageDraw.Draw(target)
        for polygon in polygons:
            pen.polygon([((x - self._left) * self._scale, (y - self._top) * self._scale) for x, y in polygon], fill)

    def fill(self, polygons: list[Polygon], colour: Colour, label: str) -> None:
        self._trace(self._image, polygons, colour)
        self._trace(self._labels, polygons, ATR_NAMES.index(label))

    def dress(self, garment: Garment, polygons: list[Polygon]) -> None:
        mask = Image.new("L", self._image.size)
        self._trace(mask, polygons, 255)
        if (box := mask.getbbox()) is None:
            return
        # Coordinates on the cloth, in stripes: the pattern moves with the garment.
        top = min(y for polygon in polygons for _, y in polygon)
        across = (np.arange(box[0], box[2], dtype=np.float32)[None] / self._scale + self._left) / _BAND + 0.5
        down = (np.arange(box[1], box[3], dtype=np.float32)[:, None] / self._scale + self._top - top) / _BAND
        cloth = Image.fromarray(_weave(garment.pattern, across, down))
        cloth.putpalette([*garment.colours[0], *garment.colours[1]])
        self._image.paste(cloth.convert("RGB"), box, mask.crop(box))
        self._labels.paste(ATR[garment.category][0], box, mask.crop(box))

    def finish(self) -> Drawing:
        middle = slice(_OVERSAMPLING // 2, None, _OVERSAMPLING)
        return Drawing(self._image.reduce(_OVERSAMPLING), np.asarray(self._labels)[middle, middle].copy())


def _weave(pattern: str, across: NDArray[np.floating], down: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Which of a garment's two colours each point has."""
    if pattern == "diagonals":
        band = np.floor((across + down) * 0.7)
    else:
        columns, rows = pattern in ("stripes", "checks"), pattern in ("hoops", "checks")
        band = columns * np.floor(across) + rows * np.floor(down)
    return (band.astype(np.int32) & 1).astype(np.uint8)


def draw_person(person: Person, *, zoom: float = 1.0, height: float = HEIGHT / 2) -> Drawing:
    """A full-length photo or, with a zoom, a close-up of the body at that height."""
    body, backdrop = Body(person.pose, person.build), BACKDROPS[person.backdrop]
    canvas = _Canvas(backdrop, (-person.pose.shift, height), zoom * person.pose.scale)
    red, green, blue = (round(0.88 * value) for value in backdrop)
    canvas.fill([trapezium(0, FLOOR_Y - 10, 200, 200, 200)], (red, green, blue), "Background")
    for side, name in zip(SIDES, ("Right", "Left"), strict=True):
        canvas.fill([body.leg(side, BOOT_Y + 4, 5)], person.skin, f"{name}-leg")
        canvas.fill(body.bare_arm(side), person.skin, f"{name}-arm")
    canvas.fill([ellipse(0, HEAD_Y - 2, 12, 12)], person.hair, "Hair")
    canvas.fill([trapezium(0, HEAD_Y, SHOULDER_Y + 6, 4, 6), ellipse(0, HEAD_Y + 1.5, 9.5, 9.5)], person.skin, "Face")
    canvas.fill([ellipse(side * 4, HEAD_Y + 1, 1.4, 1.6) for side in SIDES], (30, 24, 24), "Face")
    canvas.fill([ellipse(0, HEAD_Y + 6.5, 3, 1)], (160, 60, 60), "Face")
    for garment in sorted(person.outfit, key=lambda worn: BACK_TO_FRONT.index(worn.category)):
        canvas.dress(garment, outline(garment, body))
    return canvas.finish()


def draw_product(garment: Garment) -> Drawing:
    """The garment alone, laid flat on white and enlarged to suit the picture."""
    polygons = outline(garment, _LAID_FLAT)
    points = np.concatenate(polygons)
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    zoom = min(2.2, 0.92 * WIDTH / (right - left), 0.92 * HEIGHT / (bottom - top))
    canvas = _Canvas(PRODUCT_BACKDROP, ((left + right) / 2, (top + bottom) / 2), zoom)
    canvas.dress(garment, polygons)
    return canvas.finish()
