"""The assets that come from the sources."""

import dagster as dg
import polars as pl

from bootcomp_pipeline.assets.decomposed_garments import Segments
from bootcomp_pipeline.assets.single_pair_corpus import Classifications, Products
from bootcomp_pipeline.corpus.accounts import rejected_files, require_corpus
from bootcomp_pipeline.corpus.ingest import ingest
from bootcomp_pipeline.lineage.run import Work, result
from bootcomp_pipeline.lineage.sets import column_key
from bootcomp_pipeline.orchestration.definitions import asset
from bootcomp_pipeline.store import tables

JUST_INGESTED = "bootcomp/just-ingested"  # a run tag, which saves listing the sources twice in a row


def _change(work: Work, before: pl.DataFrame, after: pl.DataFrame, column: str, name: str) -> dg.MaterializeResult:
    mine = work.mine(after, column)
    reused = len(mine.join(before, on="key", how="semi"))
    # A photo's split, caption and labels matter downstream too; where its file lies does not.
    facts = [pl.col(each) for each in ("key", "split", "caption") if each in after.columns]
    if "labels" in after.columns:
        facts.append(pl.col("labels").list.eval(pl.element().struct["key"]).list.join(""))
    version = column_key(after.select(pl.concat_str(facts, ignore_nulls=True)).to_series().sort())
    rejected = len(rejected_files(work.store, name))
    return result(version, len(mine) - reused, reused, rejected, **{"dagster/row_count": len(after)})


@asset(tables.PHOTOS)
def human_photos(work: Work) -> dg.MaterializeResult:
    """A photo of a person, with its split. Copies of one photo count once; the files stay in their sources."""
    before = work.store.read(tables.PHOTOS, ["key"])
    ingest(work.project)
    return _change(work, before, work.store.read(tables.PHOTOS), "key", "human_photos")


@asset(tables.PAIRS, devices=True)
def single_pair_corpus(work: Work) -> dg.MaterializeResult:
    """A person and one real product photo. Products with no category, or a coarse one, are classified zero-shot."""
    if JUST_INGESTED not in work.context.run.tags:
        ingest(work.project)
    work.fill(classifications := Classifications(work.weights))
    before, pairs = work.store.read(tables.PAIRS), classifications.pairs()
    if not before.equals(pairs.select(before.columns)):
        work.store.replace(tables.PAIRS, pairs)
    (products := Products(work.weights)).drop_other_embeddings()
    work.fill(products)
    return _change(work, before, pairs, "photo", "single_pair_corpus")


@asset(tables.SEGMENTS, devices=True)
def parsed_segments(work: Work) -> dg.MaterializeResult:
    """A worn garment, cut out on grey, by the source's own label map or else by the parser."""
    require_corpus(work.store)
    return work.compute(Segments(work.weights))
