"""Reads and writes `bootcomp.toml`, over the presets. An edit leaves the rest of the file as its owner wrote it."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import tomlkit
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import write_whole
from bootcomp_models.text.prompts import well_formed
from bootcomp_pipeline.project.categories import NEWEST_VOCABULARY, Categories
from bootcomp_pipeline.project.settings import Preset, Settings
from bootcomp_pipeline.text_files import read_text

NAME = "bootcomp.toml"

_ALWAYS_WRITTEN = {"models", "scorer", "corpus", "compute", "automation"}
_UNION_MEMBER = re.compile(r"int|float|bool|literal\[.*")  # pydantic names it in an error's place
_PRESETS = Path(__file__).parent / "presets"


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in over if isinstance(over[key], dict) and isinstance(under.get(key), dict)}
    return {**under, **over, **{key: _merged(under[key], over[key]) for key in both}}


def _preset(name: object) -> dict[str, Any]:
    if name not in get_args(Preset):
        said = "No preset is set" if name is None else f"There is no preset '{name}'"
        raise BootCompError(f"{said}. Set preset to one of: {', '.join(get_args(Preset))}.")
    values = tomllib.loads((_PRESETS / f"{name}.toml").read_text(encoding="utf-8"))
    under = _preset(values.pop("extends")) if "extends" in values else {}
    return _merged(under | {"init": {}} if "init" in values else under, values)  # its own [init] replaces its parent's


def for_new_project(preset: str) -> dict[str, Any]:
    """A preset's `[init]` table. These are written into a new file, so that they change no existing project."""
    return {"preset": preset, "categories": {"extends": NEWEST_VOCABULARY}, **_preset(preset).get("init", {})}


def _schema_at(path: Sequence[str | int]) -> dict[str, Any]:
    """The schemas of the settings in one table."""
    whole = node = Settings.model_json_schema()
    for step in path:
        field = node.get("properties", {}).get(step, {})
        reference = next((each["$ref"] for each in [field, *field.get("anyOf", [])] if "$ref" in each), "")
        node = whole["$defs"].get(reference.rpartition("/")[2], {})
    return node.get("properties", {})


def _complaint(error: ErrorDetails) -> str:
    name = ".".join(str(step) for step in error["loc"] if not _UNION_MEMBER.fullmatch(str(step)))
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        guesses = get_close_matches(str(error["loc"][-1]).lower(), _schema_at(error["loc"][:-1]), n=1)
        return f"there is no setting {name}" + "".join(f" (did you mean {guess}?)" for guess in guesses)
    message = error["msg"].removeprefix("Value error, ")
    shown = "" if isinstance(error["input"], dict) else f", not {error['input']!r}"
    return f"{name}: {message}{shown}".removeprefix(": ")


def settings_from(values: Mapping[str, Any]) -> Settings:
    (preset := _preset(values.get("preset"))).pop("init", None)
    text = json.dumps(_merged(preset, values), default=str)
    try:
        # Strictly, so that `steps = true` is not one step. JSON mode is what lets tables fill dataclasses then.
        return Settings.model_validate_json(text, strict=True)
    except ValidationError as error:
        raise BootCompError("; ".join(map(_complaint, error.errors()[:3])) + ".") from None


def with_assignments(values: Mapping[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    """Apply each `a.b=value`. The value is TOML; anything that is not is taken as text."""
    merged = dict(values)
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if well_formed(assignment) != assignment:
            raise BootCompError(f"The value of {name} is not valid UTF-8 text.")
        if not equals:
            raise BootCompError(f"'{assignment}' has no value. Write NAME=VALUE, such as corpus.shards=8.")
        try:
            change = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            change = text
        for key in reversed(name.strip().split(".")):
            change = {key: change}
        merged = _merged(merged, change)
    return merged


def _format_1_meanings(values: Mapping[str, Any], has_format_1_store: bool) -> dict[str, Any]:
    """The settings that keep a file's meaning from format 1.

    There a vocabulary's tables replaced the built-in ones, and the `released` preset padded. A file that `init` wrote
    then is known by listing every table, but not `extends`.
    """
    changes, usual = dict[str, Any](), Categories().model_dump(exclude={"extends"})
    own = values.get("categories", {})
    is_older = isinstance(own, dict) and "extends" not in own
    is_older = is_older and (has_format_1_store or (usual.keys() <= own.keys() and values.keys() >= _ALWAYS_WRITTEN))
    if is_older and usual | own != usual:
        changes["categories"] = {"extends": "none", **{name: usual[name] for name in usual if name not in own}}
    if has_format_1_store and values.get("preset") == "released" and "fit" not in values.get("corpus", {}):
        changes["corpus"] = {"fit": "pad"}
    return changes


def spell_out_format_1(path: Path) -> None:
    document = tomlkit.parse(read_text(path))
    if changes := _format_1_meanings(document.unwrap(), True):
        for section, values in changes.items():
            document.setdefault(section, {}).update(values)
        write_whole(path, tomlkit.dumps(document))


def read_settings(path: Path, has_format_1_store: bool = False) -> Settings:
    text = read_text(path)
    try:
        values = tomllib.loads(text)
        return settings_from(_merged(values, _format_1_meanings(values, has_format_1_store)))
    except tomllib.TOMLDecodeError as error:
        raise BootCompError(f"{path} is not valid TOML: {error}.") from None
    except BootCompError as error:
        raise BootCompError(f"{path}: {error}") from None


def _fill(table: Any, values: Mapping[str, Any], path: tuple[str, ...]) -> None:
    schema = _schema_at(path)
    for key, value in sorted(values.items(), key=lambda item: isinstance(item[1], dict)):
        item = tomlkit.table() if isinstance(value, dict) else tomlkit.item(value)
        if isinstance(value, dict):
            _fill(item, value, (*path, key))
        if description := schema.get(key, {}).get("description"):
            item.comment(description)
        table[key] = item


def write_settings(path: Path, settings: Settings) -> None:
    """Every value is written out, so that a later release's presets do not change a project."""
    document = tomlkit.document()
    _fill(document, settings.model_dump(exclude_none=True), ())
    write_whole(path, tomlkit.dumps(document))


def put_source(path: Path, source: str, in_place_of: str | None, allowed_hosts: list[str], **tables: object) -> None:
    """`tables` has the source's entry in each table of settings that is keyed by source."""
    document = tomlkit.parse(read_text(path))
    sources = document.setdefault("sources", [])
    if in_place_of is None:
        sources.append(source)
    else:
        sources[sources.index(in_place_of)] = source
    if allowed_hosts:
        document["allowed_hosts"] = allowed_hosts
    for name, value in tables.items():
        document.get(name, {}).pop(in_place_of or source, None)
        if value:
            document.setdefault(name, tomlkit.table(is_super_table=isinstance(value, dict)))[source] = value
    write_whole(path, tomlkit.dumps(document))


def set_model(path: Path, name: str, value: str) -> None:
    document = tomlkit.parse(read_text(path))
    document.setdefault("models", {})[name] = value
    write_whole(path, tomlkit.dumps(document))
