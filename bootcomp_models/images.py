"""The one loader of users' pictures and label maps, and their fitting to a working size. Does not import torch."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from PIL.PngImagePlugin import PngInfo

from bootcomp_models.errors import UnreadableImage

Fit = Literal["pad", "stretch", "auto"]
ImageFile = str | Path | bytes
Picture = ImageFile | Image.Image

WHITE = (255, 255, 255)
MAX_PIXELS = 260_000_000  # a 200-megapixel phone saves 16320 x 12240
SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".tif", ".tiff", ".bmp"})

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "HEIF")
_MOST_STRETCH = 1.15  # to 3:4, this takes in 2:3 and 4:5, but not a square or 9:16
_SRGB = ImageCms.createProfile("sRGB")

# Pillow's own limit is process-wide and lower than a phone's photo. It still guards every other opener.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS)


@contextmanager
def opened(file: Picture) -> Iterator[Image.Image]:
    """The picture with only its header read. Any failure, here or in decoding, becomes `UnreadableImage`."""
    if isinstance(file, Image.Image):
        yield file
        return
    from pillow_heif import register_heif_opener

    if "HEIF" not in Image.OPEN:
        register_heif_opener()
    name = "" if isinstance(file, bytes) else f"{file}: "
    too_large = f"{name}it has more than {MAX_PIXELS // 10**6} megapixels; scale it down"
    try:
        with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImage(too_large)
            yield image
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"{name}it is not a JPEG, PNG, WebP, AVIF, HEIC, TIFF or BMP picture") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(too_large) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, ImageCms.PyCMSError) as error:
        raise UnreadableImage(f"{name}{getattr(error, 'strerror', None) or error}") from error


def as_srgb(image: Image.Image) -> Image.Image:
    """Upright, 8-bit sRGB, with anything transparent laid on white."""
    image = ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey rather than scale it
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    if profile:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        # Editors often leave an RGB profile on a picture that they turned grey.
        if source.profile.xcolor_space.strip() == image.mode.replace("L", "GRAY"):
            image = ImageCms.profileToProfile(image, source, _SRGB, outputMode="RGB") or image
    image = image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, WHITE), alpha)
    image.info.clear()  # so that no profile, location or owner travels on into what is made from it
    return image


def load_image(file: Picture) -> Image.Image:
    """Read a picture as upright 8-bit sRGB, or raise `UnreadableImage` with the reason."""
    with opened(file) as image:
        return as_srgb(image)


def settled_fit(fit: Fit, size: tuple[int, int], height: int, width: int) -> Fit:
    """ "auto" stretches a picture whose proportions are close to the working ones, and pads any other."""
    ratio = size[0] * height / (size[1] * width)
    return fit if fit != "auto" else "stretch" if max(ratio, 1 / ratio) <= _MOST_STRETCH else "pad"


def fit_image(image: Image.Image, height: int, width: int, fit: Fit = "pad") -> Image.Image:
    """Padding is white, and centres the picture."""
    return _fit(image, (width, height), fit, Image.Resampling.BICUBIC, WHITE)


def reduced(image: Image.Image, size: tuple[int, int] | None) -> Image.Image:
    return image.resize(size, Image.Resampling.LANCZOS) if size else image


def fit_labels(labels: Image.Image, height: int, width: int, fit: Fit = "pad") -> NDArray[np.uint8]:
    return np.asarray(_fit(labels, (width, height), fit, Image.Resampling.NEAREST, 0))


def fitted_box(size: tuple[int, int], height: int, width: int, fit: Fit) -> tuple[int, int, int, int]:
    """Where a picture of that size lies once it is fitted: left, top, right and bottom."""
    if settled_fit(fit, size, height, width) != "pad":
        return 0, 0, width, height
    across, down = (max(1, round(side * min(width / size[0], height / size[1]))) for side in size)
    return (left := (width - across) // 2), (top := (height - down) // 2), left + across, top + down


def _fit(
    image: Image.Image, size: tuple[int, int], fit: Fit, method: Image.Resampling, padding: int | tuple[int, ...]
) -> Image.Image:
    left, top, right, bottom = fitted_box(image.size, size[1], size[0], fit)
    inner = right - left, bottom - top
    # One axis at a time, width first: in a single call, the order and so the rounding depend on Pillow's version.
    image = image.resize((inner[0], image.height), method).resize(inner, method)
    if inner == size:
        return image
    padded = Image.new(image.mode, size, padding)
    padded.paste(image, (left, top))
    return padded


def png_bytes(image: Image.Image, notes: PngInfo | None = None) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", pnginfo=notes, compress_level=3)
    return buffer.getvalue()


def png_name(stem: str, index: int) -> str:
    """For several pictures of one thing: NAME.png, NAME-2.png and so on."""
    return f"{stem}-{index + 1}.png" if index else f"{stem}.png"
