"""In the drawn world only: how often the models draw the right garment, before and after training.

Every garment here belongs to a test person, so no model has seen it. `bootcomp_models.world.likeness` is the judge.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import polars as pl
from PIL import Image
from tqdm import tqdm

from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.diffusion.composer import Composer, Outfit
from bootcomp_models.diffusion.decomposer import Decomposer
from bootcomp_models.keys import seed_of
from bootcomp_models.perception.parser import Parser
from bootcomp_models.pixels import to_tensor
from bootcomp_models.text.categories import SUNGLASSES
from bootcomp_models.world.cast import Garment
from bootcomp_models.world.drawing import draw_product
from bootcomp_models.world.likeness import Look, look_of, picks_out, product_look
from bootcomp_pipeline.assets.decomposed_garments import DecomposedGarments
from bootcomp_pipeline.assets.decomposition_model import DecompositionModel
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.world import truth_of
from bootcomp_pipeline.store import tables

_BATCH = 16


@dataclass(frozen=True)
class Truth:
    figures: dict[str, Any]
    photos: list[str]  # the keys of the test photos that the outfits are from
    outfits: list[Outfit]
    people: dict[str, list[Image.Image]]  # one for each outfit, by the trained and the untrained encoder


def _tally(sightings: Iterable[tuple[Look | None, Garment]]) -> dict[str, Any]:
    hits = defaultdict(list)
    for look, garment in sightings:
        hits[garment.category].append(picks_out(look, garment))
    everything = [hit for each in hits.values() for hit in each]
    by_category = {category: float(np.mean(hits[category])) for category in sorted(hits)}
    return {"share": float(np.mean(everything)), "garments": len(everything), "by_category": by_category}


def _product_views(weights: Weights, photos: pl.DataFrame, like: Backbone) -> dict[str, Any]:
    """The pipeline's own product views, and the base model's from the same segments and noise.

    A garment that the parser missed, or that the decomposer was not asked for, counts as a miss for both.
    """
    project, sampling = weights.project, DecompositionModel(weights).sampling()
    pictures, size = Pictures(project), (sampling.height, sampling.width)
    backbone = Backbone.load(weights.base, weights.vae, like.device, like.dtype)
    untrained = Decomposer(backbone, backbone.network(), sampling)
    looks: dict[str, dict[tuple[str, str], Look | None]] = {"trained": {}, "untrained": {}}
    rows = DecomposedGarments(weights).rows().join(photos, left_on="photo", right_on="key", how="semi")
    for batch in rows.iter_slices(_BATCH):
        segments = to_tensor(pictures.load(batch["input"].to_list(), *size))
        views = {
            "trained": pictures.load(batch["key"].to_list(), *size),
            "untrained": untrained.draw(segments, batch["category"].to_list(), batch["seed"].to_list()),
        }
        for name, images in views.items():
            looks[name] |= zip(batch.select("photo", "category").rows(), map(product_look, images), strict=True)
    worn = [(photo, garment) for photo, path in photos.select("key", "path").rows() for garment in _patterned(path)]
    return {
        name: _tally((seen.get((photo, each.category)), each) for photo, each in worn) for name, seen in looks.items()
    }


def _patterned(path: str) -> list[Garment]:
    return [garment for garment in truth_of(path).outfit if garment.category != SUNGLASSES]


def _dress(composer: Composer, outfits: Sequence[Outfit]) -> list[Image.Image]:
    batches = tqdm([*batched(outfits, _BATCH)], "against the truth", unit="batch")
    return [person for batch in batches for person in composer(batch)]


def against_truth(weights: Weights, composer: Composer, with_baselines: bool) -> Truth:
    backbone = composer.backbone
    photos = weights.project.store.read(tables.PHOTOS).filter(split=tables.TEST).sort("path")
    worn = [_patterned(path) for path in photos["path"]]
    outfits = [
        Outfit([(garment.category, draw_product(garment).image) for garment in garments], caption, seed_of(photo))
        for garments, (photo, caption) in zip(worn, photos.select("key", "caption").rows(), strict=True)
    ]
    models, figures = {"trained": composer}, {}
    if with_baselines:
        models["untrained"] = Composer(backbone, backbone.network(weights.base), composer.generator, composer.sampling)
        figures["product_views"] = _product_views(weights, photos, backbone)
    people = {name: _dress(model, outfits) for name, model in models.items()}
    parser = Parser(weights.model("models.parser"), backbone.device)
    dressed = {
        name: _tally(
            (look_of(person, np.isin(labels, parser.ids.get(garment.category, ()))), garment)
            for person, labels, garments in zip(images, parser(images), worn, strict=True)
            for garment in garments
        )
        for name, images in people.items()
    }
    return Truth({**figures, "people": dressed}, photos["key"].to_list(), outfits, people)
