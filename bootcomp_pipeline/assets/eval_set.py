"""The outfits to evaluate on: BootComp, Section 4.1."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of, seed_of
from bootcomp_models.text.prompts import outfit_prompt
from bootcomp_pipeline.assets.decomposed_garments import DecomposedGarments
from bootcomp_pipeline.assets.human_photos import HumanPhotos
from bootcomp_pipeline.assets.single_pair_corpus import SinglePairCorpus
from bootcomp_pipeline.lineage import Before, Forecast, Result, Run, SetAsset, Status
from bootcomp_pipeline.lineage.models import ancestors
from bootcomp_pipeline.store.schema import TEXTS, Column, one_of, set_table
from bootcomp_pipeline.store.store import frame
from bootcomp_pipeline.store.tables import HEADS, HELD_OUT, MODELS, PHOTOS, TEST, TRAINING_SETS

OUTFITS = set_table(
    "outfits",
    outfit=Column("Hash of the garments and the prompt"),
    origin=one_of("products", "generated"),
    prompt=Column("For the generator"),
    references=Column("Keys of test products, or of test photos' generated garments", TEXTS),
    categories=Column("Of the references", TEXTS),
)

Garment = tuple[str, str]  # key and category


def choose_outfits(slots: Mapping[str, Sequence[Garment]], most: int, seed: int) -> list[tuple[Garment, ...]]:
    """Distinct outfits with one garment for each slot. A slot's are used up, in a seeded order, before any repeats."""
    wanted = min(most, math.prod(map(len, slots.values())))
    unused: dict[str, list[Garment]] = {slot: [] for slot in slots}
    outfits: dict[tuple[Garment, ...], None] = {}
    for turn in count():
        if len(outfits) == wanted:
            break
        for slot, left in unused.items():
            if not left:
                left.extend(sorted(slots[slot], key=lambda garment: seed_of(seed, turn, garment)))
        outfits[tuple(left.pop() for left in unused.values())] = None
    return list(outfits)


class EvalSet(SetAsset):
    """An outfit to generate, from the test split's products or, if it has none, from its generated garments."""

    group, upstream, uses_devices = "evaluation", (HumanPhotos, SinglePairCorpus, DecomposedGarments), False
    table, tables, checks = OUTFITS, (OUTFITS,), ("no_test_photo_is_trained_on",)

    def ingredients(self) -> dict[str, Any]:
        settings = self.settings
        return {
            **settings.evaluation.model_dump(include={"outfits", "slots"}),
            "seed": settings.seed,
            "prompt": settings.composition.sampling.outfit_prompt,
        }

    def no_test_photo_is_trained_on(self) -> str | None:
        """Warns when a stale or pinned model was trained on a photo that new data has turned into a test photo."""
        store = self.store
        models = store.read(MODELS)
        in_use = models.join(store.read(HEADS), left_on="key", right_on="value", how="semi")["key"]
        tested = store.read(PHOTOS, ["key", "split"]).filter(pl.col("split").is_in([TEST, HELD_OUT]))
        seen = store.read(TRAINING_SETS, ["set", "photo"]).join(tested, left_on="photo", right_on="key", how="semi")
        taught = {*models.join(seen, left_on="training_set", right_on="set", how="semi")["key"]}
        named = ", ".join(key for key in in_use if taught and taught & {key, *ancestors(store, key)})
        return f"Until they are retrained, these models have seen test photos: {named}." if named else None

    @cached_property
    def members(self) -> pl.DataFrame:
        own = self.ingredients()
        origin, garments = "products", self.of(SinglePairCorpus).complete_pairs().filter(split=TEST)
        if garments.is_empty():
            origin, tested = "generated", self.store.read(PHOTOS).filter(split=TEST).select(photo="key")
            garments = self.of(DecomposedGarments).complete_rows().join(tested, on="photo").rename({"key": "product"})
        every: list[Garment] = garments.select("product", "category").unique().sort("product", "category").rows()
        if not every:
            raise BootCompError(
                "There is nothing to evaluate on: no test photo has a product or a garment.\n"
                "Add test photos, or stop earlier with `bootcomp run --until composition_encoder`."
            )
        slots = {slot: found for slot, names in own["slots"].items() if (found := [e for e in every if e[1] in names])}
        rows: list[dict[str, Any]] = []
        # With nothing for any slot, as in a shop of dresses, each garment is an outfit.
        for outfit in choose_outfits(slots or {"any": every}, own["outfits"], own["seed"]):
            references, categories = map(list, zip(*outfit, strict=True))
            prompt = outfit_prompt(slots or categories, own["prompt"])
            row = {"prompt": prompt, "references": references, "categories": categories}
            rows.append({"outfit": key_of(row), "origin": origin, **row})
        return frame(OUTFITS, rows)

    def make(self, run: Run) -> Result:
        (result := super().make(run)).metadata["origin"] = self.members["origin"][0]
        return result

    def forecast(self, status: Status, before: Before) -> Forecast:
        has_products = status.rows and self.of(SinglePairCorpus).status.rows
        why = self.after(before, SinglePairCorpus) if has_products else self.after(before)
        return self.remade(status, why, status.rows or self.settings.evaluation.outfits)
