"""Writes a filtered set, an encoder or the eval set, for use outside the project."""

import io
import json
import re
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as parquet
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from tqdm import tqdm

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import written_aside
from bootcomp_models.files.checkpoint import DECOMPOSER, ENCODER, composer_sampling
from bootcomp_models.files.checksums import write_checksums
from bootcomp_models.files.hub import ADAPTER, Model, format_in
from bootcomp_models.images import load_image, png_bytes
from bootcomp_models.text.prompts import well_formed
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.decomposition_model import DecompositionModel
from bootcomp_pipeline.assets.dreamsim_scores import SCORES
from bootcomp_pipeline.assets.eval_report import EvalReport
from bootcomp_pipeline.assets.eval_report.benchmark import export_benchmark
from bootcomp_pipeline.assets.eval_set import EvalSet
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.assets.trained_encoder import TrainedEncoder
from bootcomp_pipeline.library.details import UserColumns
from bootcomp_pipeline.library.trace import trace
from bootcomp_pipeline.lineage import recipes
from bootcomp_pipeline.lineage.origins import flagged, origins_of
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.taus import Arm
from bootcomp_pipeline.project.weights import Weights, public_name
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.store import tables

Format = Literal["parquet", "webdataset"]
Sample = dict[str, Any]

_PHOTOS_PER_FILE, _PHOTOS_PER_GROUP = 1000, 50
_TEXT, _IMAGE = {"dtype": "string", "_type": "Value"}, {"_type": "Image"}
# How Hugging Face `datasets` knows which columns are pictures.
_FEATURES = {
    "key": _TEXT,
    "photo": _IMAGE,
    "caption": _TEXT,
    "garments": [_IMAGE],
    "garment_keys": [_TEXT],
    "categories": [_TEXT],
    "distances": [{"dtype": "float64", "_type": "Value"}],
    "skus": [_TEXT],
    "columns": _TEXT,
}
_PICTURE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def _as_text(value: object) -> str:
    """Names and prompts are users' text, which must not become a card's Markdown or HTML."""
    line = " ".join(well_formed(str(value)).split())
    return re.sub(r"[\\`*\[\]<>|&~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)


def _licences(project: Project, *keys: str, sources: Iterable[str] = ()) -> list[tuple[str, str, str]]:
    origins = origins_of(project, *keys, sources=sources)
    return [(public_name(name), licence, flag) for name, licence, flag in flagged(origins)]


@contextmanager
def _new_folder(out: Path, card: str, **facts: Any) -> Iterator[Path]:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BootCompError(f"{out} exists already. Choose a new folder to export to.")
    templates = FileSystemLoader(Path(__file__).parent / "cards")
    environment = Environment(loader=templates, undefined=StrictUndefined, trim_blocks=True, finalize=_as_text)
    text = environment.get_template(card).render(facts)
    with written_aside(out.resolve()) as folder:
        folder.mkdir()
        (folder / "README.md").write_text(text + "\n", encoding="utf-8")
        yield folder


def _upright(data: bytes, key: str) -> dict[str, Any]:
    """The photo as the models saw it, without the camera's notes of place and owner."""
    image = load_image(data)
    if data.startswith(b"\x89PNG"):
        return {"bytes": png_bytes(image), "path": f"{key}.png"}
    image.save(buffer := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return {"bytes": buffer.getvalue(), "path": f"{key}.jpg"}


def _samples(pictures: Pictures, rows: pl.DataFrame, distances: dict[str, float]) -> list[Sample]:
    keys = [key for row in rows.select("photo", "references").rows() for key in (row[0], *row[1])]
    files = dict(zip(keys, pictures.files(keys), strict=True))
    return [
        {
            "key": row["photo"],
            "photo": _upright(files[row["photo"]], row["photo"]),
            "caption": row["caption"],
            "garments": [{"bytes": files[key], "path": f"{key}.png"} for key in row["references"]],
            "garment_keys": row["references"],
            "categories": row["categories"],
            "distances": [distances.get(key) for key in row["references"]],
            "skus": row["skus"],
            "columns": row["columns"],
        }
        for row in rows.iter_rows(named=True)
    ]


def _with_details(rows: pl.DataFrame, own: UserColumns) -> pl.DataFrame:
    """Each garment's SKU, and the photo's own columns as JSON."""
    worn = own.of_garments(rows.select("photo", category="categories").explode("category"))
    worn = worn if own else worn.with_columns(sku=pl.lit(None, pl.String))
    skus = worn.group_by("photo", maintain_order=True).agg(skus="sku")
    photos = own.of_photos(rows.select(key="photo"))
    columns = photos["columns"].struct.json_encode() if "columns" in photos else pl.lit(None, pl.String)
    return rows.with_columns(skus["skus"], columns=columns)


def _arrow_type(feature: Any) -> pa.DataType:
    if isinstance(feature, list):
        return pa.list_(_arrow_type(feature[0]))
    return _PICTURE if feature == _IMAGE else pa.type_for_alias(feature["dtype"])


def _write_parquet(path: Path, groups: Iterator[list[Sample]]) -> None:
    types = {name: _arrow_type(feature) for name, feature in _FEATURES.items()}
    schema = pa.schema(types, {"huggingface": json.dumps({"info": {"features": _FEATURES}})})
    with parquet.ParquetWriter(path.with_suffix(".parquet"), schema) as writer:
        for samples in groups:
            writer.write_table(pa.Table.from_pylist(samples, schema))


def _write_webdataset(path: Path, groups: Iterator[list[Sample]]) -> None:
    with tarfile.open(path.with_suffix(".tar"), "w") as archive:
        for sample in (sample for samples in groups for sample in samples):
            photo, garments = sample.pop("photo"), sample.pop("garments")
            members = {
                f"photo{Path(photo['path']).suffix}": photo["bytes"],
                **{f"garment{index}.png": garment["bytes"] for index, garment in enumerate(garments)},
                "json": json.dumps(sample).encode(),
            }
            for name, data in members.items():
                member = tarfile.TarInfo(f"{sample['key']}.{name}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def export_set(project: Project, tau: str, out: Path, format: Format) -> int:
    """Returns the number of photos."""
    if Arm.of(tau).segmented:
        raise BootCompError(f"{tau} is an ablation's set, with no product views. Export a tau without +segmented.")
    store, pictures = project.store, Pictures(project)
    rows = _with_details(Captions(Weights(project), tau).captioned_set(), UserColumns(project))
    made = recipes.look_up(store, rows["set"][0])
    kept = rows.select(input=pl.col("references").explode(), category=pl.col("categories").explode())
    scores = store.read(SCORES).filter(recipe=made["scores"]).join(kept, on="input")
    distances = dict(scores.select("input", "distance").rows())
    garment = trace(project, rows["references"][0][0])["made from"]
    sources = store.read(tables.PHOTOS, ["key", "source"]).join(rows, left_on="key", right_on="photo")["source"]
    facts = {
        "tau": tau,
        "format": format,
        "licences": _licences(project, rows["set"][0]),
        "photos": len(rows),
        "set": rows["set"][0],
        "scorer": public_name(made["scorer"]),
        "categories": kept["category"].value_counts().sort("category").rows(),
        "sources": [(Path(source).name, count) for source, count in sources.value_counts().sort("source").rows()],
        "decomposer": public_name(garment["decomposer"].get("weights", garment["decomposer"]["key"])),
        "base": public_name(garment["sampling"].get("backbone")),
    }
    write = _write_parquet if format == "parquet" else _write_webdataset
    with _new_folder(out, "dataset_card.md", **facts) as folder:
        (folder / "data").mkdir()
        for number, part in enumerate(tqdm([*rows.iter_slices(_PHOTOS_PER_FILE)], "exporting", unit="file", delay=1)):
            groups = (_samples(pictures, group, distances) for group in part.iter_slices(_PHOTOS_PER_GROUP))
            write(folder / "data" / f"train-{number:05}", groups)
    return len(rows)


def export_eval_set(project: Project, tau: str, out: Path) -> int:
    """Returns the number of outfits."""
    key, encoder = EvalSet(Weights(project)).required_head(), TrainedEncoder(Weights(project), tau).head
    tested = project.store.read(tables.PHOTOS, ["source", "split"]).filter(split=tables.TEST)["source"].unique()
    licences = _licences(project, *filter(None, [encoder, DecompositionModel(Weights(project)).head]), sources=tested)
    with _new_folder(out, "eval_card.md", tau=tau, set=key, licences=licences) as folder:
        count, own = export_benchmark(Weights(project), tau, folder), UserColumns(project)
        pictures = sorted(folder.glob("garments/*")) if own else []
        if facts := {
            f"garments/{each.name}": found for each in pictures if (found := own.of_one("products", key=each.stem))
        }:
            (folder / "products.json").write_text(json.dumps(facts, indent=2) + "\n", encoding="utf-8")
        return count


def export_encoder(project: Project, tau: str, out: Path, *, with_decomposer: bool = False) -> None:
    key = (encoder := TrainedEncoder(Weights(project), tau)).required_head()
    modules = [project.model_folder(key) / ENCODER]
    if not modules[0].exists():
        raise encoder.not_made()
    if with_decomposer:
        decomposer = encoder.of(DecompositionModel).model()
        modules.append(decomposer.locate([DECOMPOSER]) / DECOMPOSER)
    recipe = trace(project, key)["made from"]
    report = encoder.of(EvalReport).head
    evaluation = project.report_figures(report) if report and project.report_page(report).exists() else None
    metrics = evaluation["metrics"].values() if evaluation and evaluation["models"]["encoder"] == key else []
    facts = {
        "key": key,
        "set": {name: public_name(value) for name, value in recipe["training_set"].items()},
        "recipe": {name: public_name(value) for name, value in recipe.items() if not isinstance(value, dict | list)},
        "sampling": vars(composer_sampling(Model(str(project.model_folder(key)), encoder.name))),
        "metrics": [
            {**each, "label": f"{each['label'].partition(' (')[0]} ({public_name(each['model'])})"} for each in metrics
        ],
        "with_decomposer": with_decomposer,
        "licences": _licences(project, key, *[encoder.of(DecompositionModel).key_in_use] if with_decomposer else []),
    }
    with _new_folder(out, "model_card.md", **facts) as folder:
        for module in modules:
            if format_in(module) == ADAPTER:
                _merge(encoder.weights, module, folder / module.name)
            else:
                shutil.copytree(module, folder / module.name)


def _merge(weights: Weights, adapter: Path, folder: Path) -> None:
    """The authors' layout has whole models."""
    with importing():
        from bootcomp_models.diffusion.backbones.backbone import Backbone
        from bootcomp_models.training.saving import save_merged

    backbone = Backbone.load(weights.generator if adapter.name == ENCODER else weights.base, weights.vae, "cpu")
    shutil.copytree(adapter, folder, ignore=shutil.ignore_patterns("adapter_*"))
    save_merged(backbone.network(Model(str(adapter.parent), "the project"), adapter.name).model, folder)
    write_checksums(folder)
