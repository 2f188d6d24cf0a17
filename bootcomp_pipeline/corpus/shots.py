"""Pairs the pictures that a source leaves unsorted, once the classifier has said which of them are worn."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from bootcomp_models.keys import seed_of
from bootcomp_models.text.prompts import ALONE, WORN
from bootcomp_pipeline.corpus.fingerprints import PICTURE
from bootcomp_pipeline.corpus.screening import Readings, why_unknown
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.sources.listing import Entry, Listing, ProductPicture, Rejection, Twins

_SAMPLE = 16  # pictures of each twin folder, whose majority speaks for it


def _sample(twins: Twins) -> list[str]:
    return sorted(twins.first.keys() & twins.second.keys(), key=seed_of)[:_SAMPLE]


def unsorted(listing: Listing) -> Iterator[str]:
    """The locations that the classifier must look at."""
    yield from (each.location for each in listing.pictures if not each.is_product)
    yield from (side[name] for twins in listing.twins for name in _sample(twins) for side in twins)


def _majority(side: Mapping[str, str], names: list[str], shots: Mapping[str, str]) -> str | None:
    counts = Counter(shots[side[name]] for name in names if side[name] in shots)
    return next((shot for shot, count in counts.items() if 2 * count > counts.total()), None)


def _pair_twins(listing: Listing, shots: Mapping[str, str]) -> None:
    """Two folders of people stay photos."""
    product_of, products = dict[str, str](), set[str]()
    for twins in listing.twins:
        sides = {_majority(side, _sample(twins), shots): side for side in twins}
        if sides.keys() == {WORN, ALONE}:
            product_of |= {photo: sides[ALONE][name] for name, photo in sides[WORN].items() if name in sides[ALONE]}
            products.update(sides[ALONE].values())
    entries = [entry for entry in listing.entries if entry.photo not in products]
    paired = {entry.photo: entry for entry in entries if entry.photo in product_of}
    listing.entries = entries + [Entry(photo, product_of[photo], split=entry.split) for photo, entry in paired.items()]
    listing.pictures = [*listing.pictures, *(ProductPicture(each, is_product=True) for each in sorted(products))]


def sorted_listing(listing: Listing, shots: Mapping[str, str], readings: Readings, vocabulary: Vocabulary) -> Listing:
    """Its worn pictures become entries, each with its product's first picture. `pictures` keeps only the products."""
    listing = replace(listing, rejections=[*listing.rejections], unused={**listing.unused})
    _pair_twins(listing, shots)
    worn, alone, first = list[ProductPicture](), list[ProductPicture](), dict[str | None, str]()
    for each in listing.pictures:
        shot, word = ALONE if each.is_product else shots.get(each.location), vocabulary.clearest(each.words)
        if isinstance(problem := readings[each.location, PICTURE], str):
            listing.rejections.append(Rejection(each.location, "product", problem))
        elif shot == WORN:
            worn.append(each)
        elif shot != ALONE:
            listing.unused[each.location] = "it shows neither a person nor a whole product"
        elif not vocabulary.choices(word):
            listing.rejections.append(Rejection(each.location, "product", why_unknown(word)))
        else:
            alone.append(each)
            if each.product:
                first.setdefault(each.product, each.location)
    listing.pictures = alone
    listing.entries += [
        Entry(
            each.location,
            first.get(each.product),
            vocabulary.clearest(each.words),
            split=each.split,
            group=each.group,
            details=each.details,
        )
        for each in worn
    ]
    return listing
