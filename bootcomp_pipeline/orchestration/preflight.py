"""Fails in seconds on whatever would otherwise stop a run hours in: a missing source, model or decomposer."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import DECOMPOSER
from bootcomp_models.files.dreamsim_weights import is_complete
from bootcomp_models.files.hub import Model
from bootcomp_models.metrics.inception_weights import inception_file
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.lineage.training import NO_DECOMPOSER
from bootcomp_pipeline.project.settings import DREAMSIM, INCEPTION
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.listing import Listing


def _fetch_inception() -> None:
    with Model(INCEPTION, "evaluation.fid_model").loading():
        inception_file()


def _fetch_scorer(weights: Weights) -> None:
    weights.scorer()
    scorer = weights.project.settings.scorer
    if scorer.model == DREAMSIM and not is_complete(scorer.dreamsim_variant, weights.dreamsim_folder):
        from bootcomp_pipeline.assets.dreamsim_scores.scorers import (
            load_scorer,  # imports torch, so only the first time
        )

        load_scorer(weights, "cpu")  # or the ranks would race to download the rest of it, hours from now


def _fetches(weights: Weights, assets: Collection[str], listings: list[Listing]) -> Iterator[Callable[[], object]]:
    """One for each model that these assets will need for these sources."""
    settings = weights.project.settings
    entries = [entry for listing in listings for entry in listing.entries]
    vocabulary = Vocabulary(settings.categories)

    def require_pairs() -> None:
        if not any(entry.product and entry.split != "test" for entry in entries):
            raise BootCompError(NO_DECOMPOSER)

    def parts_of(setting: str, *parts: str) -> Callable[[], object]:
        return lambda: weights.identity(weights.model(setting), parts)

    if "decomposition_model" in assets:
        if not settings.models.decomposer:
            yield require_pairs
        yield lambda: weights.backbone(weights.base)
        yield (
            parts_of("models.decomposer", DECOMPOSER) if settings.models.decomposer else parts_of("models.base", "unet")
        )
    if "trained_encoder" in assets:
        yield lambda: weights.backbone(weights.generator)
        yield lambda: weights.identity(weights.generator, ["unet"])
        yield weights.encoder_start
    if "dreamsim_scores" in assets:
        yield partial(_fetch_scorer, weights)

    unsure = any(entry.product and len(vocabulary.choices(entry.category)) > 1 for entry in entries)
    unparsed = any(not (entry.labels and entry.scheme) for entry in entries)
    reports, evaluation = "eval_report" in assets, settings.evaluation
    needs = {
        "models.vae": "decomposition_model" in assets and settings.models.vae,
        "models.parser": (reports or ("parsed_segments" in assets and unparsed)) and settings.models.parser,
        "models.classifier": "single_pair_corpus" in assets and unsure,
        "models.embedder": "decomposed_garments" in assets
        or ("single_pair_corpus" in assets and any(entry.product for entry in entries)),
        "models.captioner": "captions" in assets
        and any(not entry.caption and entry.split != "test" for entry in entries),
        "models.lpips": reports,
        "evaluation.dino_model": reports,
        "evaluation.fid_model": reports and evaluation.fid_model != INCEPTION,
    }
    yield from (partial(weights.of, setting) for setting in needs if needs[setting])
    if reports:
        yield weights.judges
        if evaluation.fid_model == INCEPTION:
            yield _fetch_inception


def problems(weights: Weights, assets: Collection[str], listings: list[Listing]) -> Iterator[BootCompError]:
    """Fetches the models, one by one, and gives the error of each that cannot be had."""
    for fetch in _fetches(weights, assets, listings):
        try:
            fetch()
        except BootCompError as error:
            yield error
