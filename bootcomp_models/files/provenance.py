"""Generated PNGs say that they are generated, and carry their recipe. Does not import torch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from bootcomp_models.images import ImageFile, opened, png_bytes

_KEYWORD = "bootcomp"
# IPTC's term for a picture made by a trained model, which photo tools and search engines read.
_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    'Iptc4xmpExt:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/trainedAlgorithmicMedia"/>'
    "</rdf:RDF></x:xmpmeta>"
)


def generated_png(image: Image.Image, recipe: Mapping[str, Any]) -> bytes:
    notes = PngInfo()
    notes.add_text("Software", "BootComp (generated image)")
    notes.add_text(_KEYWORD, json.dumps(recipe))
    notes.add_itxt("XML:com.adobe.xmp", _XMP)
    return png_bytes(image, notes)


def sheet_png(image: Image.Image) -> bytes:
    notes = PngInfo()
    notes.add_text("Software", "BootComp (sheet)")
    return png_bytes(image, notes)


def is_own_png(path: Path) -> bool:
    """From its first bytes alone, since every PNG of a source is asked. Our mark follows the header."""
    try:
        with path.open("rb", buffering=0) as file:
            return b"tEXtSoftware\0BootComp (" in file.read(128)
    except OSError:
        return False


def recipe_in(file: ImageFile) -> dict[str, Any] | None:
    with opened(file) as image:
        recipe = json.loads(image.info.get(_KEYWORD) or "null")
    return recipe if isinstance(recipe, dict) else None
