"""`bootcomp verify`: reads everything that a project holds or points to, and compares it with its hashes."""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import polars as pl
from PIL import Image
from tqdm import tqdm

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.files import checksums
from bootcomp_models.files.checkpoint import PART_NAMES
from bootcomp_pipeline.assets.catalog import STAGES, TABLES
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.cores import usable_cores
from bootcomp_pipeline.lineage.sets import set_key
from bootcomp_pipeline.lineage.stage import JOB, row_key
from bootcomp_pipeline.maintenance.removal import Removal
from bootcomp_pipeline.project.locations import source_bytes
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store.schema import Table

_BATCH = 1024
_PARTS = {stage.table: stage.parts for stage in STAGES}


@dataclass
class Findings:
    removal: Removal  # of what is damaged and can be computed again
    checked: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def _row_problem(table: Table, row: dict[str, Any]) -> str | None:
    if row["key"] != row_key(row, *(row[name] for name in _PARTS.get(table, ()))):
        return "its key does not match its recipe and input"
    if "image" in row:
        try:
            Image.open(io.BytesIO(row["image"]), formats=["PNG"]).verify()
        except OSError, SyntaxError, IndexError:
            return "its picture is corrupt"
    return None


def _verify_table(findings: Findings, table: Table, handle: Any) -> None:
    store, damaged = findings.removal.project.store, dict[str, str]()
    rows = store.read(table)
    findings.checked[f"rows of {table.name}"] = len(rows)
    repeated = rows.filter(pl.col("key").is_duplicated())["key"].unique()
    findings.problems += [f"{table.name} has the key {key} twice" for key in repeated]
    if "input" in table.columns:
        columns = [name for name in ("key", *JOB, *_PARTS.get(table, ()), "image") if name in table.columns]
        for batch in tqdm(handle.search().select(columns).limit(None).to_batches(_BATCH), table.name, delay=2):
            damaged |= {row["key"]: problem for row in batch.to_pylist() if (problem := _row_problem(table, row))}
    elif "set" in table.columns:
        for (key,), members in rows.sort("key").partition_by("set", as_dict=True).items():
            if set_key(table, members) != key:
                findings.problems.append(f"{table.name}: the rows of the set {key} do not match its hash")
                findings.removal.add_rows(table, members)
    findings.problems += [f"{table.name} {key}: {problem}" for key, problem in damaged.items()]
    if damaged:  # an input's rows are computed together, or not at all
        findings.removal.add_rows(table, rows.join(rows.filter(pl.col("key").is_in([*damaged])), on=JOB, how="semi"))


def _source_problems(locations: dict[str, str]) -> Iterator[str]:
    def problem(key: str) -> str | None:
        try:
            source_bytes(locations[key], key)
        except UnreadableImage as error:
            return str(error)
        return None

    with ThreadPoolExecutor(usable_cores()) as pool:
        yield from filter(None, tqdm(pool.map(problem, locations), "sources", len(locations), delay=2))


def verify(project: Project) -> Findings:
    findings, store = Findings(Removal(project)), project.store
    for table in TABLES:
        try:
            if (handle := store.open(table)) is not None:
                _verify_table(findings, table, handle)
        except (OSError, RuntimeError, ValueError) as error:
            findings.problems.append(f"{table.name} cannot be read ({str(error)[:200]}). Restore it from a backup.")
            return findings
    locations = Pictures(project).locations
    findings.checked["source files"] = len(locations)
    findings.problems += _source_problems(locations)
    models, *trainings = (findings.removal.own_folders(f"{name}/*") for name in ("models", "training", "states"))
    folders = [part for model in models for part in map(model.joinpath, PART_NAMES) if part.exists()]
    folders += [step for training in chain(*trainings) for step in sorted(training.glob("step-*"))]
    for folder in folders:
        kind = "models and checkpoints" if (folder / checksums.NAME).exists() else "models with no checksums to compare"
        findings.checked[kind] = findings.checked.get(kind, 0) + 1
        if names := checksums.damaged_files(folder):
            findings.problems.append(f"{folder}: wrong checksum for {', '.join(names)}")
            findings.removal.add_paths("damaged models and checkpoints", [folder])
    return findings
