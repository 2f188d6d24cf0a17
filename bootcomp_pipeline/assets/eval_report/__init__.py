"""The outfits to evaluate on (BootComp, Section 4.1), the people generated in them, and the report's key."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import ENCODER, composer_sampling
from bootcomp_models.files.hub import Model
from bootcomp_models.keys import key_of, seed_of
from bootcomp_models.settings import ComposerSampling
from bootcomp_models.text.prompts import outfit_prompt
from bootcomp_pipeline.assets import filtered_multi_garment_set as filtering
from bootcomp_pipeline.assets.decomposed_garments import Garments, Scores
from bootcomp_pipeline.assets.single_pair_corpus import Classifications
from bootcomp_pipeline.corpus.accounts import require_corpus
from bootcomp_pipeline.lineage.sets import column_key, load_set
from bootcomp_pipeline.lineage.stage import Stage
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import frame, not_made

_REPORT_VERSION = 2

Garment = tuple[str, str]  # key and category


def choose_outfits(racks: Mapping[str, Sequence[Garment]], most: int, seed: int) -> list[tuple[Garment, ...]]:
    """Distinct outfits with one garment from each rack. A rack is used up, in a seeded order, before it repeats."""
    wanted = min(most, math.prod(map(len, racks.values())))
    hands: dict[str, list[Garment]] = {slot: [] for slot in racks}
    outfits: dict[tuple[Garment, ...], None] = {}
    for turn in count():
        if len(outfits) == wanted:
            break
        for slot, hand in hands.items():
            if not hand:
                hand.extend(sorted(racks[slot], key=lambda garment: seed_of(seed, turn, garment)))
        outfits[tuple(hand.pop() for hand in hands.values())] = None
    return list(outfits)


def eval_outfits(weights: Weights) -> pl.DataFrame:
    settings, store = weights.project.settings, weights.project.store
    require_corpus(store)
    origin, garments = "products", Classifications(weights).complete_pairs().filter(split=tables.TEST)
    if garments.is_empty():
        tested = store.read(tables.PHOTOS).filter(split=tables.TEST).select(photo="key")
        origin, garments = (
            "generated",
            Garments(weights).complete_rows().join(tested, on="photo").rename({"key": "product"}),
        )
    wardrobe: list[Garment] = garments.select("product", "category").unique().sort("product", "category").rows()
    if not wardrobe:
        raise BootCompError(
            "There is nothing to evaluate on: no test photo has a product or a garment.\n"
            "Add test photos, or stop earlier with `bootcomp run --until composition_encoder`."
        )
    racks = {slot: [each for each in wardrobe if each[1] in names] for slot, names in settings.evaluation.slots.items()}
    racks = {slot: rack for slot, rack in racks.items() if rack}
    rows: list[dict[str, Any]] = []
    # With nothing for any slot, as in a shop of dresses, each garment is an outfit.
    for outfit in choose_outfits(racks or {"any": wardrobe}, settings.evaluation.outfits, settings.seed):
        references, categories = map(list, zip(*outfit, strict=True))
        row = {
            "prompt": outfit_prompt(racks or categories, settings.composition.sampling.outfit_prompt),
            "references": references,
            "categories": categories,
        }
        rows.append({"outfit": key_of(row), "origin": origin, **row})
    return frame(tables.OUTFITS, rows)


class People(Stage):
    """The person generated for each outfit by one tau's encoder."""

    asset = "eval_report"
    table = tables.PEOPLE

    def __init__(self, weights: Weights, encoder: str, outfits: str) -> None:
        super().__init__(weights)
        self.encoder, self.outfits = encoder, outfits

    @cached_property
    def sampling(self) -> ComposerSampling:
        """The settings, under those that this encoder was trained with, or will be."""
        if not ((folder := self.project.model_folder(self.encoder)) / ENCODER).exists():
            return self.weights.composer_sampling()
        return self.settings.composition.sampling.trained_as(composer_sampling(Model(str(folder), "trained_encoder")))

    def list_inputs(self) -> pl.DataFrame:
        weights = self.weights
        generator = {
            "backbone": weights.backbone(weights.generator),
            "generator": weights.identity(weights.generator, ["unet"]),
        }
        recipe = self.recipe(encoder=self.encoder, **generator, **self.sampling.outcome(), fit=self.settings.corpus.fit)
        outfits = load_set(self.store, tables.OUTFITS, self.outfits).drop("key", "set").rename({"outfit": "input"})
        return outfits.with_columns(recipe=pl.lit(recipe), encoder=pl.lit(self.encoder))


def real_photos(weights: Weights, split: str = tables.TEST) -> list[str]:
    """The reference for FID: test photos of people, never products. Keys are hashes, so the first are a fair sample."""
    photos = weights.project.store.read(tables.PHOTOS, ["key", "split"]).filter(split=split)
    return photos["key"].sort().head(weights.project.settings.evaluation.real_photos).to_list()


def report_key(people: People, scores: Scores, tau: str) -> str:
    weights, evaluation = people.weights, people.settings.evaluation
    judges = weights.judges(), evaluation.feature_size
    verdicts = filtering.verdicts(scores, tau)
    judged = [column_key(column) for column in verdicts.select("references", "worst")]
    judged += filter(None, [filtering.single_garment_warning(verdicts.filter("kept"))])
    if people.inputs.is_empty():
        raise not_made("eval_set")
    made = people.inputs["recipe"][0], people.outfits
    real = real_photos(weights), real_photos(weights, tables.TRAIN)[: len(people.inputs)]
    return key_of(_REPORT_VERSION, tau, made, judges, real, judged, weights.scorer_name)
