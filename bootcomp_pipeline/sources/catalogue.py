"""A retailer's own catalogue: a row for each photo, or for each garment in it. Paths are relative to the file."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import replace

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.sources import feed
from bootcomp_pipeline.sources.catalogue_files import is_feed, read_rows
from bootcomp_pipeline.sources.folders import folded
from bootcomp_pipeline.sources.listing import Details, Entry, Found, Hint, Item, ProductPicture, Rejection, split_named
from bootcomp_pipeline.sources.named_files import NamedFiles
from bootcomp_pipeline.sources.rows import GARMENT_OF, Row
from bootcomp_pipeline.sources.table_files import TableFile, may_be_a_table, pictures_named_in

NAME = "a catalogue"

_FILES = ("person", "garment", "mask")


def read(table: TableFile, files: NamedFiles) -> tuple[str, list[Item]]:
    """Its layout's name, and what it lists."""
    rows = read_rows(table)
    return (
        (feed.NAME, [*feed.items(table.path, rows, files)]) if is_feed(table) else (NAME, [*_items(table, rows, files)])
    )


def read_if_catalogue(
    table: TableFile, files: NamedFiles, pictures: Collection[str]
) -> tuple[str, list[Item]] | Hint | None:
    """A table that names any of a source's pictures is a catalogue. `pictures` has their names, folded.

    One that cannot be read stops everything, since without it products and test photos would be trained on.
    """
    path, hint = table.path, None
    if path.name.startswith((".", "~$")) or not may_be_a_table(path):
        return None
    try:
        layout, items = read(table, files)
        found = [each for each in items if isinstance(each, Found) and each.is_main]
        if any(not (each.link and pictures) for each in found):
            return layout, items
        cause = f"{path} has a column of pictures, but none of its paths, taken relative to that file, exists."
        if found:  # nothing is downloaded for a table that merely lies among photos
            cause = f"{path} has only links. To download its pictures, add that file itself as a source."
            hint = Hint(cause)
    except BootCompError as error:
        cause = str(error)
    if named := sorted(each for each in pictures_named_in(table) if folded(each) in pictures):
        raise BootCompError(
            f"{cause}\nIt mentions pictures in the source, such as {named[0]}, so it is treated as a catalogue. "
            "Fix it, or move it out of the source if it is not a catalogue."
        )
    return hint


def _items(table: TableFile, rows: list[Row], named: NamedFiles) -> Iterator[Item]:
    path, main = table.path, "person" if "person" in table.names else "garment"
    for heading in dict.fromkeys(heading for row in rows for heading in row.unread):
        example = shlex.quote(f"garment={heading}")
        yield Hint(
            f"The column '{heading}' of {path.name} names pictures, but is not read. "
            f"If they are product photos, add the source again with --column {example}."
        )
    for row in rows:
        place = f"{location_of(path)}, {row.place}"
        by_category = {name: name.removeprefix(GARMENT_OF) for name in row.cells if name.startswith(GARMENT_OF)}
        typed = {column: row.cells[column] for column in (*_FILES, *by_category) if column in row.cells}
        files, missing = dict[str, str](), dict[str, str]()
        for column, text in typed.items():
            if isinstance(found := named.find(text), Found):
                files[column] = found.location
                yield replace(found, is_main=column == main)
            else:
                missing[column] = f"its {column} '{text}' {found}"
        split, details = row.cells.get("split"), Details.of([row.others.get("sku", "")], row.others)
        problem = row.problem or missing.get(main) or missing.get("mask")
        if not problem and main not in typed:
            problem = f"it names no {main}"
        if not problem and split and not split_named(split):
            problem = f"its split is '{split}', which is neither train nor test"
        if problem:
            yield Rejection(place, "photo" if main == "person" else "product", problem)
            where = f"{row.place} of {path.name}"
            for column, location in files.items():
                yield Rejection(location, "other", f"it is the {column} on {where}, which is rejected")
            continue
        if main == "garment":
            words = (row.cells["category"],) if "category" in row.cells else ()
            yield ProductPicture(files[main], None, words, details, is_product=True)
            continue
        if lacking := [missing[column] for column in ("garment", *by_category) if column in missing]:
            yield Rejection(place, "product", "; ".join(lacking))
        entry = Entry(
            photo=files["person"],
            product=files.get("garment"),
            category=row.cells.get("category"),
            labels=files.get("mask"),
            caption=row.cells.get("caption"),
            split=split_named(split or ""),
            details=details,
        )
        yield entry
        if (own := [column for column in by_category if column in files])[not entry.product :]:
            details = Details.of((), row.others)  # the row's SKU cannot be that of each of its products
        for column in own:
            yield replace(entry, product=files[column], category=by_category[column], labels=None, details=details)
