"""`bootcomp prune`: frees the rows, models and reports that nothing selects any more."""

from collections.abc import Collection
from contextlib import suppress

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import PARTIAL
from bootcomp_pipeline.assets.catalog import ASSETS, STAGES, TABLES
from bootcomp_pipeline.lineage.models import ModelAsset
from bootcomp_pipeline.lineage.stage import JOB
from bootcomp_pipeline.maintenance.removal import Removal
from bootcomp_pipeline.orchestration.statuses import Statuses
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store.tables import MODELS


def _keys_in_use(statuses: Statuses, taus: Collection[str]) -> set[str]:
    """What each asset last made, and what it would make next, so that an unfinished training can still resume."""
    keys = {value for _, tau, value in statuses.store.heads() if not tau or tau in taus}
    keys |= {statuses(kind, tau).wanted for kind in ASSETS.values() if issubclass(kind, ModelAsset) for tau in taus}
    for setting in ("models.decomposer", "models.encoder"):
        with suppress(BootCompError):
            keys |= {*statuses.project.path(statuses.weights.model(setting).name).resolve().parts}
    return keys


def plan_prune(project: Project, taus: Collection[str]) -> Removal:
    """What the models in use were trained on stays, so their lineage can still be traced."""
    store, removal, statuses = project.store, Removal(project), Statuses(project)
    in_use, models = _keys_in_use(statuses, taus), store.read(MODELS)
    is_used = pl.col("set").is_in(in_use | {*models.filter(pl.col("key").is_in(in_use))["training_set"]})
    sets = (store.read(table, ["set", "references"]).filter(is_used) for table in TABLES if "set" in table.columns)
    needed = pl.concat([pl.Series([*in_use], dtype=pl.String), *(rows["references"].explode() for rows in sets)])
    for kind in reversed(STAGES):
        kept = rows = store.read(kind.table)
        with suppress(BootCompError):  # until its inputs are known, nothing has superseded a row
            stages = {statuses.of(kind, tau) for tau in taus}
            kept = rows.filter(pl.any_horizontal(stage.kept_by_prune(needed) for stage in stages))
        # A stage takes an input with any rows for done, so they all stay or all go.
        superseded = removal.add_rows(kind.table, rows.join(kept, on=JOB, how="anti"))
        removal.add_encodings("picture", superseded if "image" in kind.table.columns else ())
        needed = pl.concat([needed, kept["input"]])

    unused = models.filter(~pl.col("key").is_in(in_use)).select("part", "key").rows()
    removal.add_paths("models", (project.model_folder(key) for _, key in unused))
    removal.add_paths("unfinished training runs", (project.progress_folder(key) for _, key in unused))
    removal.add_paths("states to train on from", removal.own_folders("states/*"))
    removal.add_paths("TensorBoard logs", (project.tensorboard_folder(part, key) for part, key in unused))
    removal.add_paths("reports", (path for path in removal.own_folders("reports/*") if path.name not in in_use))
    partial = (path for depth in range(5) for path in project.data.glob(f"{'*/' * depth}{PARTIAL}"))
    removal.add_paths("temporary files from killed runs", (*partial, *removal.own_folders("tasks/*")))
    return removal
