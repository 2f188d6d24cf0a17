"""Fails in seconds on whatever would otherwise stop a run hours in: a missing source, model or decomposer."""

from collections.abc import Collection

from bootcomp_models.checkpoint import DECOMPOSER
from bootcomp_models.errors import BootCompError
from bootcomp_models.hub import Model
from bootcomp_models.metrics.inception_weights import inception_file
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.lineage.training import NO_DECOMPOSER
from bootcomp_pipeline.settings import INCEPTION
from bootcomp_pipeline.sources.listing import Listing
from bootcomp_pipeline.weights import Weights


def check(weights: Weights, assets: Collection[str], listings: list[Listing]) -> None:
    """Fetches each model that these assets will need for these sources."""
    settings = weights.project.settings
    entries = [entry for listing in listings for entry in listing.entries]
    vocabulary = Vocabulary(settings.categories)
    if "decomposition_model" in assets:
        given = weights.named("models.decomposer")
        if not given and not any(entry.product and entry.split != "test" for entry in entries):
            raise BootCompError(NO_DECOMPOSER)
        weights.backbone(weights.base)
        weights.identity(given or weights.base, [DECOMPOSER if given else "unet"])
    if "trained_encoder" in assets:
        weights.backbone(weights.generator)
        weights.identity(weights.generator, ["unet"])
        weights.encoder_start()
    unsure = any(entry.product and len(vocabulary.choices(entry.category)) > 1 for entry in entries)
    unparsed = any(not (entry.labels and entry.scheme) for entry in entries)
    if "dreamsim_scores" in assets:
        weights.scorer()
    needs = {
        "models.parser": "parsed_segments" in assets and unparsed and settings.models.parser,
        "models.classifier": "single_pair_corpus" in assets and unsure,
        "models.embedder": "decomposed_garments" in assets
        or ("single_pair_corpus" in assets and any(entry.product for entry in entries)),
        "models.captioner": "captions" in assets
        and any(not entry.caption and entry.split != "test" for entry in entries),
    }
    for setting in filter(needs.__getitem__, needs):
        weights.of(setting)
    if "eval_report" in assets:
        weights.judges()
        if settings.evaluation.fid_model == INCEPTION:
            with Model(INCEPTION, "evaluation.fid_model").loading():
                inception_file()
