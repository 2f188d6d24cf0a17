"""Sorts one source's entries into what can be used and what is rejected, with the reason."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.files.label_maps import turn_to_match
from bootcomp_models.text.prompts import LONGEST_PROMPT
from bootcomp_pipeline.corpus.fingerprints import MASK, PICTURE, Fingerprint, Reading
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.project.categories import OTHER
from bootcomp_pipeline.sources.listing import Entry, Rejection

Readings = Mapping[Reading, Fingerprint | str]


def readings_of(entry: Entry) -> Iterator[Reading]:
    yield entry.photo, PICTURE
    if entry.product:
        yield entry.product, PICTURE
    if entry.labels:
        yield entry.labels, entry.scheme or MASK


def _labels_problem(entry: Entry, photo: Fingerprint, readings: Readings) -> str | None:
    if not entry.labels:
        return None
    if isinstance(labels := readings[entry.labels, entry.scheme or MASK], str):
        return labels
    try:
        turn_to_match((labels.width, labels.height), (photo.width, photo.height), photo.orientation)
    except UnreadableImage as error:
        return str(error)
    return None


def why_unknown(category: str | None) -> str:
    return (
        f"its category '{category}' is not known; add it to categories.spellings in bootcomp.toml, "
        "or to categories.other to skip such products"
    )


def _why_mask_is_unused(category: str | None, choices: list[str]) -> str:
    problem = f"could mean {' or '.join(choices)}" if choices else "is not known"
    said = f"its category '{category}' {problem}" if category else "its row has no category"
    return f"{said}, so the parser is used instead of this mask; name one category in the row"


def screen(entry: Entry, readings: Readings, vocabulary: Vocabulary) -> Iterator[Entry | Rejection]:
    """A bad photo or label map rejects the entry. A bad product rejects only the pair: the photo is still a photo."""
    if len(entry.caption or "") > LONGEST_PROMPT:
        reason = f"it has more than {LONGEST_PROMPT:,} characters, so models.captioner will write a new one"
        yield Rejection(f"{entry.photo}, its caption", "other", reason)
        entry = replace(entry, caption=None)
    choices = vocabulary.choices(entry.category)
    if entry.labels and not entry.scheme and (len(choices) != 1 or choices == [OTHER]):
        if choices != [OTHER]:
            yield Rejection(entry.labels, "labels", _why_mask_is_unused(entry.category, choices))
        entry = replace(entry, labels=None)
    photo = readings[entry.photo, PICTURE]
    if isinstance(photo, str):
        problem = photo
    elif labels_problem := _labels_problem(entry, photo, readings):
        assert entry.labels
        yield Rejection(entry.labels, "labels", labels_problem)
        problem = f"its {'label map' if entry.scheme else 'mask'} {entry.labels} cannot be used: {labels_problem}"
    else:
        yield from _screen_product(entry, readings, vocabulary)
        return
    yield Rejection(entry.photo, "photo", problem)
    if entry.product:
        yield Rejection(entry.product, "product", f"its photo {entry.photo} is rejected")
    if entry.labels:
        yield Rejection(entry.labels, "labels", f"its photo {entry.photo} is rejected")


def _screen_product(entry: Entry, readings: Readings, vocabulary: Vocabulary) -> Iterator[Entry | Rejection]:
    if entry.product and isinstance(problem := readings[entry.product, PICTURE], str):
        yield Rejection(entry.product, "product", problem)
        entry = entry.without_product()
    elif entry.product and not vocabulary.choices(entry.category):
        yield Rejection(entry.product, "product", why_unknown(entry.category))
    yield entry
