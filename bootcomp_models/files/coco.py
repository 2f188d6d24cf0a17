"""Reads a COCO annotation file, and draws its polygons and RLE masks as label maps. Does not import torch."""

import io
import json
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from PIL import Image

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.images import MAX_PIXELS

# These lie on top of the garments, and would cut holes into them.
_PART_GROUPS = ("garment parts", "closures", "decorations")
_PARTS = ("sleeve", "collar", "pocket", "hood", "lapel", "neckline", "cuff", "button", "zipper", "logo")
_reading = Lock()


@dataclass(frozen=True)
class Annotations:
    images: list[dict[str, Any]]
    names: list[str]  # of the labels, by value
    shapes: dict[Any, list[tuple[int, Any]]]  # for each image's id: a label and its segmentation

    def labels_in(self, place: int) -> list[int]:
        return sorted({label for label, _ in self.shapes.get(self.images[place]["id"], ())})

    def label_map(self, place: int, only: int | None = None) -> bytes:
        """Of the image at that place, or the mask of one label in it. A BMP, so that its bytes never vary."""
        image = self.images[place]
        try:
            height, width = int(image["height"]), int(image["width"])
            if not 0 < height * width <= MAX_PIXELS:
                raise ValueError(f"its size is given as {width}x{height}")
            own = [
                (label, _encoded(shape, height, width))
                for label, shape in self.shapes[image["id"]]
                if only in (None, label)
            ]
            values = np.zeros((height, width), np.uint8)
            for label, shape in sorted(own, key=lambda each: -int(_tools().area(each[1]))):  # a bag lies on a coat
                with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                    values[_tools().decode(shape) > 0] = 1 if only else label
        except Exception as error:  # pycocotools raises the base class
            raise UnreadableImage(f"its annotation cannot be drawn ({type(error).__name__}: {error})") from None
        Image.fromarray(values).save(file := io.BytesIO(), "BMP")
        return file.getvalue()


def _tools() -> Any:
    from pycocotools import mask

    return mask


def _encoded(shape: Any, height: int, width: int) -> Any:
    if isinstance(shape, list):
        return _tools().merge(_tools().frPyObjects(shape, height, width))
    if [*shape["size"]] != [height, width]:
        raise ValueError(f"a mask's height and width are {shape['size']}, not {[height, width]}")
    return _tools().frPyObjects(shape, height, width) if isinstance(shape["counts"], list) else shape


@lru_cache(maxsize=4)
def _parsed(path: Path, stamp: object) -> Annotations | None:
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict) or not {"images", "annotations", "categories"} <= content.keys():
        return None
    names, labels, shapes = ["background"], {}, defaultdict(list)
    for category in sorted(content["categories"], key=lambda each: each["id"]):
        name = " ".join(category["name"].partition(",")[0].split())  # "shirt, blouse"
        if category.get("supercategory") not in _PART_GROUPS and name.casefold() not in _PARTS:
            labels[category["id"]] = len(names)
            names.append(name)
    for each in content["annotations"]:
        if isinstance(shape := each.get("segmentation"), list):
            shape = [polygon for polygon in shape if len(polygon) >= 6]  # pycocotools takes four numbers for a box
        if shape and each["category_id"] in labels:
            shapes[each["image_id"]].append((labels[each["category_id"]], shape))
    return Annotations(content["images"], names, dict(shapes))


def read_annotations(path: Path) -> Annotations | None:
    """None if the file is other JSON. It is parsed once, however many threads draw from it."""
    status = path.stat()
    with _reading:
        return _parsed(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
