"""Renders a page that needs no other file, and saves it beside its figures."""

import base64
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from bootcomp_models.files.history import History
from bootcomp_models.images import fit_image, load_image, png_bytes
from bootcomp_models.settings import Sampling
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.tabulating import with_interval

_THUMBNAIL_HEIGHT = 256
_CURVE_POINTS = 50


def _data_uri(image: Image.Image) -> str:
    """Photographs go in as JPEG, to keep the page small; small drawings stay sharp as PNG."""
    if image.height < _THUMBNAIL_HEIGHT:
        return f"data:image/png;base64,{base64.b64encode(png_bytes(image)).decode()}"
    thumbnail = fit_image(image, _THUMBNAIL_HEIGHT, _THUMBNAIL_HEIGHT * image.width // image.height)
    thumbnail.save(buffer := io.BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def templates() -> Environment:
    return Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
    )


def training_summary(project: Project, key: str, part: str) -> dict[str, Any] | None:
    """None for a model that was given, or that was trained before histories were kept."""
    if not (history := History.read(project.model_folder(key) / part)):
        return None
    counts = {name: getattr(history, name) for name in ("published_step", "examples", "held_out")}
    return {
        "steps": len(history.losses),
        **counts,
        "loss": history.smoothed(_CURVE_POINTS),
        "validation_loss": history.validations,
    }


class Page:
    """It notes the keys of the pictures that it shows, so that `bootcomp forget` can find it."""

    def __init__(self, project: Project, name: str, showing: Iterable[str] = (), size: Sampling | None = None) -> None:
        self._name, self._showing = name, {*showing}
        self._pictures, self._size = Pictures(project), size or project.settings.composition.sampling

    def picture(self, key: str) -> Image.Image:
        self._showing.add(key)
        return self._pictures.load([key], self._size.height, self._size.width)[0]

    def save(self, folder: Path, figures: Mapping[str, Any], **more: Any) -> None:
        """Writes NAME.html and NAME.json."""
        pages = templates()
        pages.filters["uri"] = lambda image: _data_uri(
            self.picture(image) if isinstance(image, str) else load_image(image)
        )
        pages.globals |= {"zip": zip, "with_interval": with_interval}
        page = pages.get_template(f"{self._name}.html").render(report=figures, **more)
        (folder / f"{self._name}.html").write_text(page, encoding="utf-8")
        text = json.dumps({**figures, "pictures": sorted(self._showing)}, indent=2)
        (folder / f"{self._name}.json").write_text(text + "\n", encoding="utf-8")
