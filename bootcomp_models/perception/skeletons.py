"""Draws body keypoints as the OpenPose map that pose ControlNets were trained on. Does not import torch."""

import colorsys
import math
from collections.abc import Sequence

from PIL import Image, ImageDraw

Point = tuple[float, float]
Keypoints = Sequence[Point | None]
"""COCO's 17, as x and y in pixels: the nose, then left and right eye, ear, shoulder, elbow, wrist, hip, knee, ankle."""

_NECK = 17
# OpenPose's joints and limbs in its own order, which decides their colours, by COCO's numbers.
_JOINTS = (0, _NECK, 6, 8, 10, 5, 7, 9, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3)
_LIMBS = (
    (_NECK, 6), (_NECK, 5), (6, 8), (8, 10), (5, 7), (7, 9), (_NECK, 12), (12, 14), (14, 16),
    (_NECK, 11), (11, 13), (13, 15), (_NECK, 0), (0, 2), (2, 4), (0, 1), (1, 3),
)  # fmt: skip
_DRAWN_SIDE = 512  # small maps are drawn larger and reduced, so that their lines are smooth


def _colour(place: int, brightness: float) -> tuple[int, ...]:
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(place / len(_JOINTS), 1, brightness))


def _spindle(start: Point, end: Point, half_width: float) -> list[Point]:
    first, second = complex(*start), complex(*end)
    along = (second - first) / 2
    across = 1j * half_width * along / (abs(along) or 1)
    rim = (first + along + along * math.cos(n * math.pi / 18) + across * math.sin(n * math.pi / 18) for n in range(36))
    return [(point.real, point.imag) for point in rim]


def draw_skeleton(keypoints: Keypoints, size: tuple[int, int], *, thick: bool = False) -> Image.Image:
    """`thick` is for xinsir's SDXL ControlNet, whose lines are 8 pixels wide, 16 from a side of 500, 24 from 1,000."""
    zoom = math.ceil(_DRAWN_SIDE / max(size))
    points = [point and (point[0] * zoom, point[1] * zoom) for point in keypoints]
    left, right = points[5:7]
    points.append(((left[0] + right[0]) / 2, (left[1] + right[1]) / 2) if left and right else None)
    canvas = Image.new("RGB", (size[0] * zoom, size[1] * zoom))
    pen, radius = ImageDraw.Draw(canvas), 4 * max(zoom / 2, min(canvas.size) / _DRAWN_SIDE, 1)
    if thick:
        radius = 4 * zoom * (1 if max(size) < 500 else min(7, 2 + max(size) // 1000))
    for place, (first, second) in enumerate(_LIMBS):
        if (start := points[first]) and (end := points[second]):
            pen.polygon(_spindle(start, end, radius), _colour(place, 0.6))
    for place, joint in enumerate(_JOINTS):
        if point := points[joint]:
            pen.circle(point, radius, _colour(place, 1))
    return canvas.reduce(zoom)
