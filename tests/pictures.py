"""Drawn pictures, for tests of the models and of the pipeline alike."""

import numpy as np
from PIL import Image

from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_person, draw_product


def put(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path, **options)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def person(name):
    return draw_person(resident(str(name))).image


def product(name):
    return draw_product(resident(str(name)).outfit[0]).image


def label_map(name, renumbering=None):
    """A palette PNG of ATR labels, or of others through a mapping from ATR's."""
    values = draw_person(resident(str(name))).labels
    if renumbering:
        values = np.vectorize(lambda label: renumbering.get(label, 0))(values).astype(np.uint8)
    image = Image.fromarray(values)
    image.putpalette(np.random.default_rng(0).integers(30, 255, 768, np.uint8).tobytes())
    return image
