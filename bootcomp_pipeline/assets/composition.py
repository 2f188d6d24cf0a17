"""The assets of BootComp's Section 3.2: the garment encoder and the captions that it trains with."""

import dagster as dg

from bootcomp_models.files.checkpoint import ENCODER
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.filtered_multi_garment_set import single_garment_warning
from bootcomp_pipeline.lineage.run import Work
from bootcomp_pipeline.lineage.training import encoder_examples, encoder_plan, publish
from bootcomp_pipeline.orchestration.definitions import asset
from bootcomp_pipeline.project.scaffold import settle_encoder_start
from bootcomp_pipeline.store import tables


@asset(tables.CAPTIONS, devices=True)
def captions(work: Work) -> dg.MaterializeResult:
    """A kept photo's description: the source's own, or else a vision-language model's. Every tau reuses the rows."""
    stage = Captions(work.weights, work.tau)
    before = len(stage.rows())
    stage.copy_own_captions()
    return work.compute(stage, before)


def _encoder_at(work: Work, tau: str) -> dg.MaterializeResult:
    settle_encoder_start(work.weights)
    examples = encoder_examples(work.weights, tau)
    if warning := single_garment_warning(examples):
        work.context.log.warning(warning)
    plan = encoder_plan(work.weights, examples, tau)
    trained = work.train(plan, examples, tau=tau)
    work.store.set_head("trained_encoder", tau, plan.key)
    return trained


@asset(devices=True)
def trained_encoder(work: Work) -> dg.MaterializeResult:
    """The garment encoder (Eq. 4), trained on one tau's set through the frozen generator."""
    return _encoder_at(work, work.tau)


@asset(devices=True)
def composition_encoder(work: Work) -> dg.MaterializeResult:
    """The encoder at the project's tau, in `data/checkpoint`. It trains only if `trained_encoder` has not."""
    tau = work.project.tau
    trained = _encoder_at(work, tau)
    key = work.store.required_head("trained_encoder", tau)
    publish(work.project, work.project.model_folder(key) / ENCODER)
    work.store.set_head("composition_encoder", None, key)
    return trained
