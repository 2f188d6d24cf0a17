"""Where a drawn person's joints are."""

from PIL import Image

from bootcomp_models.perception.skeletons import Point, draw_skeleton
from bootcomp_models.world.cast import Person
from bootcomp_models.world.drawing import HEIGHT, WIDTH
from bootcomp_models.world.shapes import ARM_LENGTH, BOOT_Y, HEAD_Y, WAIST_Y, Body


def keypoints_of(person: Person) -> list[Point]:
    """COCO's keypoints in the person's full-length photo. Their left is the picture's right."""
    body, pose = Body(person.pose, person.build), person.pose

    def one_side(side: int) -> list[Point]:
        arm = [body.along_arm(side, share * ARM_LENGTH) for share in (0, 0.5, 1)]
        leg = [(body.leg_x(side, y), y) for y in (WAIST_Y + 2, (WAIST_Y + BOOT_Y) / 2 + 5, BOOT_Y + 8)]
        return [(side * 4, HEAD_Y + 1), (side * 10, HEAD_Y + 2), *arm, *leg]

    points = [(0.0, HEAD_Y + 4.0), *(point for pair in zip(one_side(1), one_side(-1), strict=True) for point in pair)]
    return [(WIDTH / 2 + (x + pose.shift) * pose.scale, HEIGHT / 2 + (y - HEIGHT / 2) * pose.scale) for x, y in points]


def pose_map_of(person: Person) -> Image.Image:
    return draw_skeleton(keypoints_of(person), (WIDTH, HEIGHT))
