"""What a photo, garment, model or generated picture was made from, and what was made from it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from lancedb.expr import col

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import PART_NAMES
from bootcomp_models.files.provenance import recipe_in
from bootcomp_models.keys import file_key
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.catalog import STAGES
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS
from bootcomp_pipeline.assets.dreamsim_scores import SCORES
from bootcomp_pipeline.assets.eval_report import PEOPLE, EvalReport
from bootcomp_pipeline.assets.eval_set import OUTFITS
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS
from bootcomp_pipeline.assets.single_pair_corpus import PAIRS
from bootcomp_pipeline.assets.trained_encoder import TrainedEncoder
from bootcomp_pipeline.library.details import UserColumns
from bootcomp_pipeline.library.keys import find_key
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.lineage.models import ancestors
from bootcomp_pipeline.lineage.sets import set_size
from bootcomp_pipeline.lineage.stage import JOB, RowAsset
from bootcomp_pipeline.project.locations import download_path, location_of
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.sources.named_files import is_link
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.schema import Table
from bootcomp_pipeline.store.store import Store

Node = dict[str, Any]

# These tables have a layout of their own in a trace. Any other stage is shown from its table's links.
_KINDS = (tables.MODELS, tables.PHOTOS, GARMENTS, SEGMENTS, tables.LISTED_PAIRS, tables.LISTED_PRODUCTS, PEOPLE)
_SHOWN = (*_KINDS, SCORES, Captions.table)
_OTHERS = [kind.table for kind in STAGES if issubclass(kind, RowAsset) and kind.table not in _SHOWN]
_LISTED = 8  # of a long list, in the text


def source_key(store: Store, path: Path) -> str:
    """The key under which a source file is known, which for a duplicate is that of its best copy."""
    best = store.get(tables.COPIES, location_of(path.resolve()))
    for table, column in (tables.PHOTOS, "key"), (tables.LISTED_PAIRS, "product"), (tables.LISTED_PRODUCTS, "key"):
        if best and len(keys := store.read(table, [column], col("path") == best)):
            return keys[column][0]
    return file_key(path)


def file_named(project: Project, subject: str) -> Path:
    """A link stands for its download."""
    return download_path(project.root, subject) if is_link(subject) else Path(subject)


class _Tracer:
    def __init__(self, project: Project) -> None:
        self._project, self._store, self.own = project, project.store, UserColumns(project)
        self._recipe = cache(lambda key: recipes.with_names(self._store, recipes.look_up(self._store, key)))

    def _rows(self, table: Table, column: str, *values: str) -> list[Node]:
        return self._store.read(table, where=col(column).isin(values)).sort("key").to_dicts() if values else []

    @cached_property
    def _heads(self) -> list[tuple[str, str, str]]:
        return self._store.heads()

    def _taus(self, asset: str, value: str) -> list[str]:
        return [tau for name, tau, head in self._heads if tau and (name, head) == (asset, value)]

    def _training_set(self, key: str) -> Node:
        facts = {"key": key, "rows": set_size(self._store, tables.TRAINING_SETS, key)}
        made = self._recipe(key)
        taus = self._taus(FilteredMultiGarmentSet.name, key) or ([made["tau"]] if made else [])
        return {**facts, "tau": ", ".join(taus), "scorer": made["scorer"]} if made else facts

    def _model_origin(self, key: str) -> Node:
        recipe = dict(self._recipe(key))
        if "training_set" in recipe:
            recipe["training_set"] = self._training_set(recipe["training_set"])
        for start in ancestors(self._store, key)[:1]:
            recipe["fine-tuned from"] = self._model_origin(start)
        return {"key": key, **recipe}

    def _uses(self, photo: str, picture: str | None = None) -> list[Node]:
        """The training sets that hold this photo, or one picture of it, and the models that learnt from them."""
        rows = self._rows(tables.TRAINING_SETS, "photo", photo)
        keys = dict.fromkeys(row["set"] for row in rows if picture in (None, row["target"], *row["references"]))
        return [{**self._training_set(key), "models": self._trained_on(key)} for key in keys]

    def _trained_on(self, training_set: str) -> list[str]:
        """Those that were fine-tuned from such a model count too."""
        taught = {row["key"] for row in self._rows(tables.MODELS, "training_set", training_set)}
        return [name for name, line in self._model_lines.items() if taught & line]

    @cached_property
    def _model_lines(self) -> dict[str, set[str]]:
        models = self._store.read(tables.MODELS).sort("key").select("part", "key").rows()
        return {f"{part} {key}": {key, *ancestors(self._store, key)} for part, key in models}

    def _photo_origin(self, key: str) -> Node:
        if rows := self._rows(tables.PHOTOS, "key", key):
            return {"key": key, "source file": rows[0]["path"], "split": rows[0]["split"]}
        return {"key": key, "source file": "gone"}

    def _segment_facts(self, row: Node) -> Node:
        return {name: row[name] for name in ("key", "category", "area", "box")}

    def _garment_facts(self, rows: list[Node]) -> list[Node]:
        scores = self._rows(SCORES, "input", *(row["key"] for row in rows))
        return [
            {
                **{name: row[name] for name in ("key", "category", "seed", "decomposer")},
                **self.own.of_one("garments", photo=row["photo"], category=row["category"]),
                "scores": {score["scorer"]: score["distance"] for score in scores if score["input"] == row["key"]},
            }
            for row in rows
        ]

    def photos(self, row: Node) -> Node:
        segments, garments = (self._rows(table, "photo", row["key"]) for table in (SEGMENTS, GARMENTS))
        views: dict[str, list[Node]] = defaultdict(list)
        for garment, facts in zip(garments, self._garment_facts(garments), strict=True):
            views[garment["input"]].append(facts)
        return {
            "kind": "photo",
            **self.own.of_one("photos", key=row["key"]),
            "made from": {**self._photo_origin(row["key"]), "label files": [each["path"] for each in row["labels"]]},
            "products": [f"{each['category']}: {each['path']}" for each in self._rows(PAIRS, "photo", row["key"])],
            "made from it": {
                Captions.name: [each["caption"] for each in self._rows(Captions.table, "input", row["key"])],
                "segments": [{**self._segment_facts(each), "garments": views[each["key"]]} for each in segments],
                "training sets": self._uses(row["key"]),
            },
        }

    def listed_pairs(self, row: Node) -> Node:
        photos = [each["photo"] for each in self._rows(tables.LISTED_PAIRS, "product", row["product"])]
        uses = {use["key"]: use for photo in photos for use in self._uses(photo, row["product"])}
        return {
            "kind": "product",
            **self.own.of_one("products", key=row["product"]),
            "made from": {"key": row["product"], "source file": row["path"]},
            "worn in": [*map(self._photo_origin, photos)],
            "made from it": {"training sets": [*uses.values()]},
        }

    def listed_products(self, row: Node) -> Node:
        return self.listed_pairs({**row, "product": row["key"]})

    def segments(self, row: Node) -> Node:
        garments = self._garment_facts(self._rows(GARMENTS, "input", row["key"]))
        return {
            "kind": "segment",
            **self._segment_facts(row),
            "made from": {"photo": self._photo_origin(row["photo"]), "settings": self._recipe(row["recipe"])},
            "made from it": {"garments": garments, "training sets": self._uses(row["photo"], row["key"])},
        }

    def garments(self, row: Node) -> Node:
        origin = {
            "photo": self._photo_origin(row["photo"]),
            "segment": next(map(self._segment_facts, self._rows(SEGMENTS, "key", row["input"])), row["input"]),
            "decomposer": self._model_origin(row["decomposer"]),
            "sampling": self._recipe(row["recipe"]),
        }
        uses = {"training sets": self._uses(row["photo"], row["key"])}
        return {"kind": "garment", **self._garment_facts([row])[0], "made from": origin, "made from it": uses}

    def models(self, row: Node) -> Node:
        key = row["key"]
        photos = self._store.read(tables.TRAINING_SETS, ["photo"], col("set") == row["training_set"])["photo"]
        reports = [self._store.head(EvalReport.name, tau) for tau in self._taus(TrainedEncoder.name, key)]
        made = {
            "garments": len(self._store.read(GARMENTS, ["decomposer"], col("decomposer") == key)),
            "people": len(self._store.read(PEOPLE, ["encoder"], col("encoder") == key)),
            "reports": [str(self._project.report_page(report)) for report in reports if report],
        }
        origin = {**self._model_origin(key), "photos": photos.unique().sort().to_list()}
        made = {name: value for name, value in made.items() if value}
        return {"kind": PART_NAMES[row["part"]], "made from": origin, "made from it": made}

    def _reference(self, key: str) -> Node:
        found = find_key(self._store, key, (GARMENTS, tables.LISTED_PAIRS, tables.LISTED_PRODUCTS))
        if found and found[0] is GARMENTS:
            return {**self._garment_facts([found[1]])[0], "photo": self._photo_origin(found[1]["photo"])}
        if not found:
            return {"key": key}
        return {"key": key, "source file": found[1]["path"], **self.own.of_one("products", key=found[1]["key"])}

    def people(self, row: Node) -> Node:
        outfit: Node = next(iter(self._rows(OUTFITS, "outfit", row["input"])), {"references": [], "prompt": None})
        origin = {
            "garments": [*map(self._reference, outfit["references"])],
            "prompt": outfit["prompt"],
            "encoder": self._model_origin(row["encoder"]),
            "sampling": self._recipe(row["recipe"]),
        }
        return {"kind": "generated person", "key": row["key"], "made from": origin}

    def _facts(self, row: Node) -> Node:
        return {name: value for name, value in row.items() if name not in (*JOB, "photo")}

    def row(self, table: Table, row: Node) -> Node:
        source = self.key(row["input"][:32]) or {"key": row["input"]}
        origin = {"input": {**source, "made from it": {}}, "settings": self._recipe(row["recipe"])}
        return {"kind": f"row of {table.name}", **self._facts(row), "made from": origin}

    def key(self, text: str) -> Node | None:
        if not (found := find_key(self._store, text, (*_KINDS, *_OTHERS))):
            return None
        table, row = found
        node = getattr(self, table.name)(row) if table in _KINDS else self.row(table, row)
        for other in _OTHERS:
            linked = (each for link in other.links for each in self._rows(other, link, row["key"]))
            if made := {each["key"]: self._facts(each) for each in linked}:
                node.setdefault("made from it", {})[other.name] = [*made.values()]
        return node

    def picture(self, recipe: Node) -> Node:
        """A PNG says what it is, and this project may know more."""
        if known := self.key(str(recipe.get("key"))):
            return known
        origin = dict(recipe)
        if self._recipe(encoder := str(recipe.get("encoder"))):
            origin["encoder"] = self._model_origin(encoder)
        if isinstance(garments := recipe.get("garments"), list):
            valid = (each for each in garments if isinstance(each, dict))
            origin["garments"] = [{**each, **self._reference(str(each.get("key")))} for each in valid]
        return {"kind": f"generated {origin.pop('kind', 'picture')}", "made from": origin}


def trace(project: Project, subject: str) -> Node:
    """`subject` is a file or its link, a model's folder, a SKU, or a key or its first digits."""
    tracer, path = _Tracer(project), file_named(project, subject)
    if path.is_dir():
        folders = (path.resolve(), path.resolve().parent, (path / "comp").resolve().parent)
        node = next(filter(None, (tracer.key(folder.name) for folder in folders)), None)
    elif path.is_file() or is_link(subject):
        listed = subject if is_link(subject) else location_of(path.resolve())
        facts = project.store.read(tables.FILES, where=col("path") == listed)
        if len(left_out := facts.filter(outcome=tables.REJECTED)):
            return {"kind": "rejected file", "source file": subject, "reason": left_out["reason"][0]}
        node = tracer.key(source_key(project.store, path)) if path.is_file() else None
        if node is None and path.is_file() and (recipe := recipe_in(path)):
            node = tracer.picture(recipe)
    else:
        node = tracer.key(tracer.own.key_of(subject) or subject)
    if node is None:
        raise BootCompError(
            f"'{subject}' is not a photo, product, garment, model or generated picture of this project.\n"
            "Give its path, its SKU, or at least the first six characters of its key."
        )
    return node


def as_text(node: Node, indent: str = "") -> Iterator[str]:
    for name, value in node.items():
        label = f"{indent}{name.replace('_', ' ')}:"
        if isinstance(value, dict):
            yield from (label, *as_text(value, f"{indent}  ")) if value else ()
        elif isinstance(value, list) and not all(isinstance(each, int) for each in value):
            yield label
            for each in value[:_LISTED]:
                first, *rest = as_text(each, f"{indent}    ") if isinstance(each, dict) and each else [str(each)]
                yield from (f"{indent}  - {first.lstrip()}", *rest)
            if len(value) > _LISTED:
                yield f"{indent}  ... and {len(value) - _LISTED} more (use --json to list them all)"
        elif value not in (None, []):
            yield f"{label} {value:.4g}" if isinstance(value, float) else f"{label} {value}"
