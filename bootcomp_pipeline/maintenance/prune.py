"""`bootcomp prune`: frees the rows, models and reports that nothing selects any more."""

from collections.abc import Collection
from contextlib import suppress

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import PARTIAL
from bootcomp_pipeline.assets.filtered_multi_garment_set.retries import every_attempt
from bootcomp_pipeline.assets.graph import GRAPH
from bootcomp_pipeline.lineage.stage import JOB
from bootcomp_pipeline.lineage.survey import Survey
from bootcomp_pipeline.maintenance.removal import Removal
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import NotMade


def _keys_in_use(project: Project, survey: Survey, taus: Collection[str]) -> set[str]:
    """What each asset last made, and what it would make next, so that an unfinished training can still resume."""
    keys = {value for asset, tau, value in project.store.heads() if asset in GRAPH and (not tau or tau in taus)}
    keys |= {survey.of("decomposition_model").wanted, *(survey.of("trained_encoder", tau).wanted for tau in taus)}
    for setting in ("models.decomposer", "models.encoder"):
        with suppress(BootCompError):
            keys |= {*project.path(survey.weights.model(setting).name).resolve().parts}
    return keys


def plan_pruning(project: Project, taus: Collection[str]) -> Removal:
    """What the models in use were trained on stays, so their lineage can still be traced."""
    store, removal, survey = project.store, Removal(project), Survey(project)
    scores, in_use = survey.scores, _keys_in_use(project, survey, taus)
    models = store.read(tables.MODELS)
    sets = in_use | {*models.filter(pl.col("key").is_in(in_use))["training_set"]}
    held = pl.concat(
        store.read(table, ["set", "references"]).filter(pl.col("set").is_in(sets))["references"].explode()
        for table in (tables.TRAINING_SETS, tables.OUTFITS)
    )

    def doom(table: tables.Table, *kept: pl.Series, by: str = "key") -> pl.DataFrame:
        """Returns the rows that stay."""
        rows = store.read(table)
        stays = pl.col(by).is_in(pl.concat(kept).implode())
        removal.add_rows(table, rows.filter(~stays))
        return rows.filter(stays)

    try:
        current = every_attempt(scores)["key"]
    except NotMade:  # with no decomposer, nothing has superseded a garment
        current = store.read(tables.GARMENTS, ["key"])["key"]
    garments = doom(tables.GARMENTS, current, held)
    # A stage takes an input with any rows for done, so a photo's segments all stay or all go.
    segments = store.read(tables.SEGMENTS, ["key", *JOB])
    needed = pl.concat([scores.garments.segments.rows()["key"], garments["input"], held])
    doom(
        tables.SEGMENTS,
        segments.join(segments.filter(pl.col("key").is_in(needed.implode())), on=JOB, how="semi")["key"],
    )
    doom(tables.SCORES, garments["key"], by="input")
    doom(tables.CAPTIONS, store.read(tables.PHOTOS, ["key"])["key"], by="input")
    doom(tables.PEOPLE, pl.Series([*in_use]), by="encoder")
    removal.add_encodings("picture", removal.rows["garments"] | removal.rows["segments"])

    unused = models.filter(~pl.col("key").is_in(in_use)).select("part", "key").rows()
    removal.add_paths("models", (project.model_folder(key) for _, key in unused))
    removal.add_paths("unfinished trainings", (project.progress_folder(key) for _, key in unused))
    removal.add_paths("TensorBoard logs", (project.tensorboard_folder(part, key) for part, key in unused))
    removal.add_paths("reports", (path for path in removal.own_folders("reports/*") if path.name not in in_use))
    partial = (path for depth in range(5) for path in project.data.glob(f"{'*/' * depth}{PARTIAL}"))
    removal.add_paths("leftovers of killed runs", (*partial, *removal.own_folders("tasks/*")))
    return removal
