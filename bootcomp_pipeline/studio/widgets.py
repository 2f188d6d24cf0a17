"""What the tabs have in common: uploads, and how a mistake is shown."""

import html
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import gradio as gr

from bootcomp_models.errors import BootCompError
from bootcomp_models.images import load_image

MODELS = "models"  # events with this concurrency id take turns with the device


def upload(label: str, height: int = 200) -> gr.Image:
    """Gives the file's path untouched, so that our own loader turns it upright or says what is wrong with it."""
    image = gr.Image(
        label=label,
        type="filepath",
        sources=["upload"],
        height=height,
        min_width=110,
        buttons=[],
        placeholder="Drop a picture",
    )
    image.preprocess = lambda payload: payload.path if payload else None  # type: ignore[method-assign]
    return image


def required(path: str | None, what: str) -> Path:
    if not path:
        raise BootCompError(f"Add {what} first.")
    load_image(path)
    return Path(path)


def showing_errors(handler: Callable[..., Any]) -> Callable[..., Any]:
    """A toast renders HTML, and the folder of an upload is nobody's business."""

    @wraps(handler)
    def guarded(*arguments: Any) -> Any:
        try:
            return handler(*arguments)
        except BootCompError as error:
            message = re.sub(r"^/\S+/", "", str(error))
            text = message if ":" in message else f"{message[0].upper()}{message[1:].rstrip('.')}."
            raise gr.Error(html.escape(text), title="That did not work", print_exception=False) from None

    return guarded


def gallery(name: str, label: str, **options: Any) -> gr.Gallery:
    return gr.Gallery(label=label, object_fit="contain", elem_id=name, interactive=False, **options)
