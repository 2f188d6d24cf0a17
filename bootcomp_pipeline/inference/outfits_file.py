"""The authors' outfits file: `{"NAME": {"CATEGORY": "image path" or [paths], ..., "text": "prompt"}}`."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bootcomp_models.diffusion.outfit import CONDITIONS, Outfit
from bootcomp_models.errors import BootCompError
from bootcomp_models.text.prompts import well_formed
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.project.project import Project, current_root, stored_format
from bootcomp_pipeline.sources.folders import Folder
from bootcomp_pipeline.text_files import read_text

if TYPE_CHECKING:
    from bootcomp_pipeline.library.details import UserColumns

MOST_GARMENTS = 32

_FORMAT = 'The file must look like {"NAME": {"CATEGORY": "image path", ..., "text": "prompt"}}.'
_LONGEST_NAME = 240  # bytes; file systems allow 255


@dataclass(frozen=True)
class NamedOutfit:
    name: str
    garments: list[tuple[str, Path]]
    prompt: str | None
    negative_prompt: str = ""
    conditions: dict[str, Path] = field(default_factory=dict)  # those of `CONDITIONS` that it has

    @property
    def files(self) -> list[Path]:
        return [*(path for _, path in self.garments), *self.conditions.values()]

    def with_defaults(self, options: Mapping[str, Any]) -> NamedOutfit:
        """A command's options fill in what the outfit does not say. A person brings its mask, or none."""
        conditions = dict(self.conditions)
        for group in ("person", "mask"), ("pose", "pose_map"), ("face",):
            if not conditions.keys() & {*group} - {"mask"}:
                conditions = {name: Path(options[name]) for name in group if options.get(name)} | conditions
        prompt = options.get("prompt") if self.prompt is None else self.prompt
        negative = self.negative_prompt or options.get("negative_prompt", "")
        return replace(self, prompt=prompt, negative_prompt=negative, conditions=conditions)

    def seeded(self, seed: int) -> Outfit:
        try:
            return Outfit(self.garments, self.prompt, seed, negative_prompt=self.negative_prompt, **self.conditions)
        except BootCompError as error:
            raise BootCompError(f"The outfit '{self.name}' cannot be used. {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would silently keep only the last of two outfits, or of two tops."""
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        cure = "Give each outfit a different name, and put garments of one category in a list"
        raise ValueError(f"'{repeated[0]}' appears twice. {cure}")
    return dict(pairs)


@cache
def _columns_of(root: Path) -> UserColumns | None:
    if not stored_format(root):
        return None
    from bootcomp_pipeline.library.details import UserColumns  # which opens LanceDB

    return UserColumns(Project.open(root))


def _with_sku(sku: str) -> Path | None:
    """The product photo that the current project has for it."""
    own = _columns_of(root) if ((root := current_root()) / settings_file.NAME).is_file() else None
    return own.file_of(sku) if own else None


def _file(key: str, typed: object, places: Sequence[Folder]) -> Path:
    if not isinstance(typed, str):
        raise BootCompError(f"its '{key}' must be an image's path or, for a category, a list of paths")
    found = {path.resolve() for place in places if (path := place.resolve(typed) or place.resolve(typed.strip()))}
    if not found and not key.startswith("@") and (product := _with_sku(typed.strip())):
        return product
    if len(found) != 1:
        problem = f"could mean {' or '.join(map(str, sorted(found)))}" if found else "does not exist"
        raise BootCompError(f"its '{key}', '{typed}', {problem}")
    return found.pop()


def _outfit(name: str, fields: object, places: Sequence[Folder]) -> NamedOutfit:
    is_plain = name.strip() and not name.startswith(".") and {*name}.isdisjoint("/\\\0")
    if not is_plain or well_formed(name) != name or len(name.encode()) > _LONGEST_NAME:
        raise BootCompError("its name is not a valid file name, so rename it")
    if not isinstance(fields, dict):
        raise BootCompError(f"it is not a JSON object. {_FORMAT.rstrip('.')}")
    garments, texts, conditions = [], {}, {}
    for category, value in fields.items():
        key = category.strip().lower()
        if key in ("text", "@negative_prompt"):
            if key in texts or not isinstance(value, str | None):
                raise BootCompError(f"its '{key}' must be one string")
            texts[key] = value
        elif key.startswith("@"):
            if key[1:] not in CONDITIONS or key[1:] in conditions:
                known = ", @".join(("negative_prompt", *CONDITIONS))
                raise BootCompError(f"'{category}' is unknown or repeated. The options are @{known}")
            conditions[key[1:]] = _file(category, value, places)
        else:
            paths = value if isinstance(value, list) else [value]
            garments += [(category, _file(category, each, places)) for each in paths]
    if not 1 <= len(garments) <= MOST_GARMENTS:
        raise BootCompError(f"it has {len(garments)} garments, but must have from 1 to {MOST_GARMENTS}")
    return NamedOutfit(name, garments, texts.get("text"), texts.get("@negative_prompt") or "", conditions)


def read_outfits(path: Path) -> list[NamedOutfit]:
    """Image paths are relative to the file or, as in the authors' script, to the current folder."""
    try:
        outfits = json.loads(read_text(path), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise BootCompError(f"Cannot read {path}: {error}.\n{_FORMAT}") from None
    if not isinstance(outfits, dict) or not outfits:
        raise BootCompError(f"{path} contains no outfits.\n{_FORMAT}")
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
        path = Path(typed).expanduser()
        parsed.append((category, path if path.exists() else _with_sku(typed) or path))
    return NamedOutfit("outfit", parsed, None)
