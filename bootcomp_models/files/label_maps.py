"""Reads label maps and masks, whose values must survive untouched. Does not import torch."""

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.images import ImageFile, Picture, load_image, opened

Mask = NDArray[np.bool_]

_TOLERANCE = 0.02  # of the ratio of width to height
_QUARTER_TURNS = {
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def orientation_of(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def load_oriented(photo: Picture) -> tuple[Image.Image, int]:
    """The upright photo, and the orientation that it was stored in, which its maps may still have."""
    with opened(photo) as image:
        orientation = orientation_of(image)
        return load_image(image), orientation


def load_label_map(file: ImageFile, label_count: int) -> Image.Image:
    """A grey picture whose values are the labels."""
    with opened(file) as image:
        if image.mode not in ("P", "L", "I", "I;16") or image.format == "JPEG":
            raise UnreadableImage(
                f"it is saved as {image.mode} {image.format}, but a label map must be a palette or grey PNG "
                "whose values are the labels"
            )
        values = np.asarray(ImageOps.exif_transpose(image))
    if values.max() >= label_count:
        raise UnreadableImage(
            f"it has the value {values.max()}, but the highest label is {label_count - 1}. "
            "Converting a palette PNG to grey destroys its labels, so use the original file"
        )
    return Image.fromarray(values.astype(np.uint8))


def load_mask(file: Picture) -> Image.Image:
    """A grey picture that is 1 on the garment, from a mask that is white, opaque or of one colour there."""
    with opened(file) as image:
        upright = ImageOps.exif_transpose(image)
        layers = np.asarray(upright.convert("RGBA"))
    colours, alpha = layers[..., :3].astype(np.int16), layers[..., 3]
    if alpha.min() < 128:
        return Image.fromarray((alpha >= 128).astype(np.uint8))
    grey = colours.max(axis=-1)
    if ((marked := colours[grey > 0]) == marked[:1]).all():  # black and any one colour, such as the value 1
        return Image.fromarray((grey > 0).astype(np.uint8))
    lit = grey >= 128
    # Soft edges and JPEG noise are few. Wide areas of colour or of middle grey mean another kind of picture.
    doubtful = (np.ptp(colours, axis=-1) > 32) | ((grey > 48) & (grey < 208))
    if not lit.any() or doubtful.sum() > 0.5 * lit.sum():
        raise UnreadableImage("it is not a mask: a mask must be white on the garment and black elsewhere")
    return Image.fromarray(lit.astype(np.uint8))


def proportioned_alike(first: tuple[int, int], second: tuple[int, int]) -> bool:
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= _TOLERANCE


def turn_to_match(
    size: tuple[int, int], photo_size: tuple[int, int], orientation: int, name: str = "it"
) -> Image.Transpose | None:
    """The turn that aligns a map with its upright photo. Tools that ignore EXIF make maps of the sideways one."""
    if proportioned_alike(size, photo_size):
        return None
    if orientation in _QUARTER_TURNS and proportioned_alike((size[1], size[0]), photo_size):
        return _QUARTER_TURNS[orientation]
    raise UnreadableImage(f"{name} is {size[0]}x{size[1]}, but its photo is {photo_size[0]}x{photo_size[1]}")


def turned_to_match(labels: Image.Image, photo: Image.Image, orientation: int, name: str = "it") -> Image.Image:
    turn = turn_to_match(labels.size, photo.size, orientation, name)
    return labels if turn is None else labels.transpose(turn)
