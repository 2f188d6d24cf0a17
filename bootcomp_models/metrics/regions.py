"""Where the garment is, in a product photo and on a person."""

import numpy as np
from PIL import Image
from scipy import ndimage

from bootcomp_models.files.label_maps import Mask
from bootcomp_models.images import WHITE, fit_image
from bootcomp_models.perception.segments import without_specks

_LEAST_CONTRAST = 10  # in 8-bit levels, against the backdrop


def product_mask(product: Image.Image) -> Mask:
    """What differs from the colour of the border, with its holes filled. All of it, if nothing does."""
    pixels = np.asarray(product, dtype=np.int16)
    backdrop = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0)
    differs = np.abs(pixels - backdrop).max(axis=-1) > _LEAST_CONTRAST
    # White cloth on white shows only its seams and its outline, which closing joins up.
    closed = ndimage.binary_closing(differs, iterations=max(1, max(product.size) // 128))
    mask = without_specks(ndimage.binary_fill_holes(closed | differs), 0.001)
    return mask if mask.any() else ~mask


def garment_region(person: Image.Image, mask: Mask) -> Image.Image:
    """The worn garment alone on white, as a product photo would have it."""
    stencil = Image.fromarray(mask)
    alone = Image.composite(person, Image.new("RGB", person.size, WHITE), stencil)
    return fit_image(alone.crop(stencil.getbbox()), person.height, person.width)
