"""The outlines of bodies and garments, as polygons.

The unit is a pixel of a 128x96 picture. x is 0 on the body's centre line and y grows downwards.
"""

import math
from dataclasses import dataclass

from bootcomp_models.text.categories import BAG, DRESS, HAT, PANTS, SCARF, SHOES, SKIRT, SUNGLASSES, UPPER
from bootcomp_models.world.cast import Garment, Pose

Point = tuple[float, float]
Polygon = list[Point]

SIDES = (-1, 1)
HEAD_Y, SHOULDER_Y, WAIST_Y, BOOT_Y, FLOOR_Y = 22, 35, 68, 105, 125
ARM_LENGTH = 32
BACK_TO_FRONT = (PANTS, SKIRT, DRESS, UPPER, SHOES, SCARF, SUNGLASSES, HAT, BAG)


def ellipse(x: float, y: float, half_width: float, half_height: float, *, top_half: bool = False) -> Polygon:
    turns = [step * math.pi / 12 for step in range(13 if top_half else 24)]
    return [(x + half_width * math.cos(turn), y - half_height * math.sin(turn)) for turn in turns]


def trapezium(x: float, top: float, bottom: float, half_top: float, half_bottom: float) -> Polygon:
    return [(x - half_top, top), (x + half_top, top), (x + half_bottom, bottom), (x - half_bottom, bottom)]


@dataclass(frozen=True)
class Body:
    pose: Pose
    build: float

    def along_arm(self, side: int, length: float) -> Point:
        angle = math.radians(self.pose.arms[side > 0])
        return side * (self.build - 2 + length * math.sin(angle)), SHOULDER_Y + 5 + length * math.cos(angle)

    def arm(self, side: int, length: float, half_width: float) -> list[Polygon]:
        (x0, y0), (x1, y1) = self.along_arm(side, 0), self.along_arm(side, length)
        dx, dy = half_width * (y1 - y0) / length, half_width * (x0 - x1) / length
        limb = [(x0 - dx, y0 - dy), (x0 + dx, y0 + dy), (x1 + dx, y1 + dy), (x1 - dx, y1 - dy)]
        return [limb, ellipse(x0, y0, half_width, half_width)]

    def bare_arm(self, side: int) -> list[Polygon]:
        return [*self.arm(side, ARM_LENGTH, 3.5), ellipse(*self.along_arm(side, ARM_LENGTH), 4.2, 4.2)]

    def leg_x(self, side: int, y: float) -> float:
        return side * (self.build / 2 + (y - WAIST_Y) * math.tan(math.radians(self.pose.legs[side > 0])))

    def leg(self, side: int, bottom: float, half_width: float) -> Polygon:
        hip, foot = self.leg_x(side, WAIST_Y), self.leg_x(side, bottom)
        return [
            (hip - half_width, WAIST_Y), (hip + half_width, WAIST_Y),
            (foot + half_width, bottom), (foot - half_width, bottom),
        ]  # fmt: skip

    def bodice(self, sleeve: float) -> list[Polygon]:
        half = self.build
        torso: Polygon = [
            (-half + 2, SHOULDER_Y), (-5, SHOULDER_Y - 1), (0, SHOULDER_Y + 4), (5, SHOULDER_Y - 1),
            (half - 2, SHOULDER_Y), (half, WAIST_Y), (-half, WAIST_Y),
        ]  # fmt: skip
        return [torso, *(part for side in SIDES for part in self.arm(side, sleeve, 5.5))]

    def boot(self, side: int, top: float) -> Polygon:
        x = self.leg_x(side, BOOT_Y) + side
        outline = [(-7.5, top), (8, top), (8, FLOOR_Y - 12), (14, FLOOR_Y - 8), (14, FLOOR_Y), (-7.5, FLOOR_Y)]
        return [(x + side * dx, y) for dx, y in outline]

    def bag(self, height: float) -> list[Polygon]:
        x, y = self.along_arm(self.pose.bag_side, ARM_LENGTH)
        x = max(-31.0, min(31.0, x))  # stays in the picture however far the arm swings
        rim = ellipse(x, y + 6, 8, 8, top_half=True) + ellipse(x, y + 6, 4.5, 4.5, top_half=True)[::-1]
        return [rim, trapezium(x, y + 5, y + 5 + height, 10, 12)]


def outline(garment: Garment, body: Body) -> list[Polygon]:
    """The polygons that together make the garment as this body wears it."""
    category, long, half = garment.category, garment.long, body.build
    if category == UPPER:
        return body.bodice(sleeve=27 if long else 12)
    if category == DRESS:
        return [*body.bodice(sleeve=6), trapezium(0, WAIST_Y - 1, 100 if long else 90, half, half + 8)]
    if category == SKIRT:
        return [trapezium(0, WAIST_Y, 100 if long else 90, half, half + 8)]
    if category == PANTS:
        legs = [body.leg(side, BOOT_Y if long else 93, half / 2) for side in SIDES]
        return [trapezium(0, WAIST_Y, WAIST_Y + 10, half, half), *legs]
    if category == SHOES:
        return [body.boot(side, BOOT_Y - 3 if long else BOOT_Y + 1) for side in SIDES]
    if category == HAT:
        brim = [trapezium(0, 14, 19, 19, 20)] if long else []
        return [ellipse(0, 12, 14, 11, top_half=True), trapezium(0, 11.5, 19, 14, 14), *brim]
    if category == SCARF:
        return [trapezium(0, 31, 43, 13, 15), trapezium(6, 42, 60 if long else 53, 6.5, 7)]
    if category == BAG:
        return body.bag(23 if long else 18)
    assert category == SUNGLASSES, category
    return [trapezium(0, 21, 23, 10, 10), *(ellipse(side * 5, 23.5, 4.4, 3.2) for side in SIDES)]
