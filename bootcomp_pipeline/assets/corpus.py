"""The assets that come from the sources."""

import dagster as dg
import polars as pl

from bootcomp_pipeline.assets.graph import asset
from bootcomp_pipeline.assets.work import ProjectResource, Work, result, version_of
from bootcomp_pipeline.corpus.accounts import rejected_files, rejected_shares, require_corpus
from bootcomp_pipeline.corpus.ingest import ingest
from bootcomp_pipeline.lineage.garments import Segments
from bootcomp_pipeline.lineage.pairs import Classifications
from bootcomp_pipeline.store import tables


def _change(work: Work, before: pl.DataFrame, after: pl.DataFrame, column: str, name: str) -> dg.MaterializeResult:
    mine = work.mine(after, column)
    reused = len(mine.join(before, on="key", how="semi"))
    # A photo's split, caption and labels matter downstream too; where its file lies does not.
    facts = [pl.col(each) for each in ("key", "split", "caption") if each in after.columns]
    if "labels" in after.columns:
        facts.append(pl.col("labels").list.eval(pl.element().struct["key"]).list.join(""))
    version = version_of(after.select(pl.concat_str(facts, ignore_nulls=True)).to_series())
    rejected = len(rejected_files(work.store, name))
    return result(version, len(mine) - reused, reused, rejected, **{"dagster/row_count": len(after)})


@asset("corpus", by="shard", table=tables.PHOTOS)
def human_photos(work: Work) -> dg.MaterializeResult:
    """A photo of a person, with its split. Copies of one photo count once; the files stay in their sources."""
    before = work.store.read(tables.PHOTOS, ["key"])
    ingest(work.project)
    return _change(work, before, work.store.read(tables.PHOTOS), "key", "human_photos")


@asset("corpus", by="shard", table=tables.PAIRS, devices=True)
def single_pair_corpus(work: Work) -> dg.MaterializeResult:
    """A person and one real product photo. Products with no category, or a coarse one, are classified zero-shot."""
    ingest(work.project)
    work.fill(classifications := Classifications(work.weights))
    before, pairs = work.store.read(tables.PAIRS), classifications.pairs()
    if not before.equals(pairs.select(before.columns)):
        work.store.replace(tables.PAIRS, pairs)
    return _change(work, before, pairs, "photo", "single_pair_corpus")


@asset("corpus", human_photos, by="shard", table=tables.SEGMENTS, devices=True)
def parsed_segments(work: Work) -> dg.MaterializeResult:
    """A worn garment, cut out on grey, by the source's own label map or else by the parser."""
    require_corpus(work.store)
    return work.compute(Segments(work.weights))


@dg.asset_check(asset="human_photos", description="Warns when a source's share of rejected files is high.")
def few_files_are_rejected(project: ProjectResource) -> dg.AssetCheckResult:
    opened = project.open()
    shares = rejected_shares(opened.store)
    high = {source: share for source, share in shares.items() if share > opened.settings.corpus.rejected_share_warning}
    return dg.AssetCheckResult(
        passed=not high,
        severity=dg.AssetCheckSeverity.WARN,
        description=" ".join(f"{share:.0%} of {source} is rejected." for source, share in high.items()) or None,
        metadata={"rejected share": shares},
    )
