"""The authors' outfits file: `{"NAME": {"CATEGORY": "image path" or [paths], ..., "text": "prompt"}}`."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.sources.folders import Folder
from bootcomp_pipeline.text_files import read_text

MOST_GARMENTS = 32

_FORMAT = 'Expected {"NAME": {"CATEGORY": "image path", ..., "text": "prompt"}}.'
_LONGEST_NAME = 240  # bytes; file systems allow 255


@dataclass(frozen=True)
class NamedOutfit:
    name: str
    garments: list[tuple[str, Path]]
    prompt: str | None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would silently keep only the last of two outfits, or of two tops."""
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(
            f"'{repeated[0]}' appears twice. Give outfits their own names, and garments of one category as a list"
        )
    return dict(pairs)


def _outfit(name: str, fields: object, places: Sequence[Folder]) -> NamedOutfit:
    if (
        not name.strip()
        or name.startswith(".")
        or {*name} & {*"/\\\0"}
        or len(name.encode(errors="replace")) > _LONGEST_NAME
    ):
        raise BootCompError("its name cannot be a file's name")
    if not isinstance(fields, dict):
        raise BootCompError(f"it is not an object. {_FORMAT.rstrip('.')}")
    garments, prompts = [], []
    for category, value in fields.items():
        if category.strip().lower() == "text":
            prompts.append(value)
            continue
        for typed in value if isinstance(value, list) else [value]:
            if not isinstance(typed, str):
                raise BootCompError(f"its '{category}' must be an image's path, or a list of paths")
            found = {
                path.resolve() for place in places if (path := place.resolve(typed) or place.resolve(typed.strip()))
            }
            if len(found) != 1:
                problem = f"could be {' or '.join(map(str, sorted(found)))}" if found else "does not exist"
                raise BootCompError(f"its '{category}', '{typed}', {problem}")
            garments.append((category, found.pop()))
    if not 1 <= len(garments) <= MOST_GARMENTS:
        raise BootCompError(f"it has {len(garments)} garments, but must have from 1 to {MOST_GARMENTS}")
    if len(prompts) > 1 or not all(isinstance(prompt, str | None) for prompt in prompts):
        raise BootCompError("its 'text' must be one string")
    return NamedOutfit(name, garments, prompts[0] if prompts else None)


def read_outfits(path: Path) -> list[NamedOutfit]:
    """Image paths are relative to the file or, as in the authors' script, to the current folder."""
    try:
        outfits = json.loads(read_text(path), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise BootCompError(f"Cannot read {path}: {error}.\n{_FORMAT}") from None
    if not isinstance(outfits, dict) or not outfits:
        raise BootCompError(f"{path} holds no outfits.\n{_FORMAT}")
    places, named = [Folder(path.resolve().parent), Folder(Path.cwd())], []
    for name, fields in outfits.items():
        try:
            named.append(_outfit(name, fields, places))
        except BootCompError as error:
            raise BootCompError(f"The outfit '{name}' in {path} cannot be used: {error}.") from None
    return named


def outfit_from_options(garments: Sequence[str]) -> NamedOutfit:
    """From `--garment CATEGORY=PATH` options."""
    if len(garments) > MOST_GARMENTS:
        raise BootCompError(f"An outfit may have at most {MOST_GARMENTS} garments.")
    parsed = []
    for option in garments:
        category, _, typed = option.partition("=")
        if not (category and typed):
            raise BootCompError(f"--garment takes CATEGORY=PATH, such as shoes=boots.jpg, not '{option}'.")
        parsed.append((category, Path(typed).expanduser()))
    return NamedOutfit("outfit", parsed, None)
