"""`bootcomp words`: how the vocabulary reads the sources' own words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from bootcomp_models.text.categories import category_of
from bootcomp_pipeline.corpus.scanning import list_sources
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.project.categories import OTHER
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.sources.schemes import names_in
from bootcomp_pipeline.tabulating import aligned


def words_in_sources(project: Project) -> dict[str, list[dict[str, Any]]]:
    """For each source, its words with their categories. A label has no count, as that would mean reading every map."""
    known, found = project.settings.categories, dict[str, list[dict[str, Any]]]()
    choices = (vocabulary := Vocabulary(known)).choices
    for listing in list_sources(project):
        counts = Counter(each.category for each in listing.entries if each.product or (each.labels and not each.scheme))
        counts.update(vocabulary.clearest(each.words) for each in listing.pictures)
        labels = dict.fromkeys(
            name for each in {*(e.scheme for e in listing.entries)} if each for name in names_in(each)
        )
        found[str(listing.path)] = [
            *({"word": word, "rows": count, "categories": choices(word)} for word, count in counts.most_common()),
            *(
                {"word": name, "rows": None, "categories": [category_of(name, known.spellings) or OTHER]}
                for name in sorted(filter(None, labels))
            ),
        ]
    return found


def _meaning(categories: list[str]) -> str:
    if len(categories) > 1:
        return f"the classifier chooses among {', '.join(categories)}"
    if not categories:
        return "NOT KNOWN: add it to categories.spellings or categories.other"
    return "not a garment" if categories == [OTHER] else categories[0]


def describe(found: dict[str, list[dict[str, Any]]]) -> Iterator[str]:
    for source, words in found.items():
        rows = [
            [each["word"] or "(empty)", str(each["rows"] or "label"), _meaning(each["categories"])] for each in words
        ]
        yield from (
            (source, *aligned([["word", "rows", "read as"], *rows]), "")
            if rows
            else (f"{source} names no categories.",)
        )
