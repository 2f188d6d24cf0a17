"""The asset checks. They warn, and block nothing."""

import dagster as dg
import polars as pl

from bootcomp_pipeline.corpus.accounts import rejected_shares
from bootcomp_pipeline.lineage.run import ProjectResource
from bootcomp_pipeline.store import tables


@dg.asset_check(asset="human_photos", description="Warns when a source's share of rejected files is high.")
def few_files_are_rejected(project: ProjectResource) -> dg.AssetCheckResult:
    opened = project.open()
    shares, limit = rejected_shares(opened.store), opened.settings.corpus.rejected_share_warning
    high = [f"{share:.0%} of {source} is rejected." for source, share in shares.items() if share > limit]
    return dg.AssetCheckResult(
        passed=not high,
        severity=dg.AssetCheckSeverity.WARN,
        description=" ".join([*high, "`bootcomp status` gives the reasons."]) if high else None,
        metadata={"rejected share": shares},
    )


@dg.asset_check(asset="eval_set", description="Warns when a model in use was trained on what is now a test photo.")
def no_test_photo_is_trained_on(project: ProjectResource) -> dg.AssetCheckResult:
    """New data can turn a training photo into a test photo, while a stale or pinned model still stands."""
    store = project.open().store
    in_use = store.read(tables.MODELS).join(store.read(tables.HEADS), left_on="key", right_on="value", how="semi")
    tested = store.read(tables.PHOTOS, ["key", "split"]).filter(pl.col("split") != tables.TRAIN)
    seen = store.read(tables.TRAINING_SETS, ["set", "photo"]).join(tested, left_on="photo", right_on="key", how="semi")
    models = in_use.join(seen, left_on="training_set", right_on="set", how="semi")["key"].to_list()
    return dg.AssetCheckResult(
        passed=not models,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"Until they are retrained, these models have seen test photos: {', '.join(models)}."
        if models
        else None,
    )
