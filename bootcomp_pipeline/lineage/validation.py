"""Which of a training set's photos are held out, to measure a validation loss on."""

from collections import defaultdict

import polars as pl

from bootcomp_models.keys import seed_of
from bootcomp_pipeline.store.store import Store
from bootcomp_pipeline.store.tables import LISTED_PAIRS, SPLITS

_MOST_PHOTOS = 200  # more would not make the loss much steadier, and every validation reads them all


def _families(store: Store, photos: pl.DataFrame) -> list[list[str]]:
    """Photos are related if they show one product, or drew their split together, as those of one item do."""
    from scipy.cluster.hierarchy import DisjointSet

    products = store.read(LISTED_PAIRS, ["photo", "product"]).select("photo", link="product")
    lots = (
        store.read(SPLITS, ["key", "lot"]).filter(pl.col("lot") < 1).select(photo="key", link=pl.col("lot").cast(str))
    )
    related, first = DisjointSet(photos["photo"]), dict[str, str]()
    for photo, link in pl.concat([products, lots]).join(photos, on="photo", how="semi").iter_rows():
        related.merge(photo, first.setdefault(link, photo))
    families = defaultdict(list)
    for photo in photos["photo"]:
        families[related[photo]].append(photo)
    return [*families.values()]


def held_out_photos(store: Store, examples: pl.DataFrame, share: float) -> list[str]:
    """Whole families, in an order of their own hashes, so that new photos move few of them."""
    photos = examples.select("photo").unique().sort("photo")
    if not share or len(photos) < 2:
        return []
    wanted, families = min(_MOST_PHOTOS, max(1, round(share * len(photos)))), _families(store, photos)
    room = min(len(photos) // 2, max(2 * wanted, min(map(len, families))))
    if all(len(family) > room for family in families):  # one pair of shoes in every shot can link them all
        families = [[photo] for photo in photos["photo"]]
    chosen: list[str] = []
    for family in sorted(families, key=lambda family: seed_of("validation", family[0])):
        if len(chosen) < wanted and len(chosen) + len(family) <= room:
            chosen += family
    return sorted(chosen)
