"""A product feed, such as Shopify's or Google Merchant's. It lists each product's pictures, worn or not."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.sources.google_categories import WORDS
from bootcomp_pipeline.sources.listing import Details, Found, Hint, Item, ProductPicture, Rejection, split_named
from bootcomp_pipeline.sources.named_files import NamedFiles, is_link
from bootcomp_pipeline.sources.rows import Row

NAME = "a product feed"

_GALLERY = ("pictures", "image src", "product image url", "image link", "additional image link", "lifestyle image link")
_VARIANT_PICTURE = ("variant image", "variant image url")
_HANDLE, _SKU = ("handle", "url handle"), ("sku", "variant sku", "id")
_TYPE = ("type", "product type", "custom product type")
_TAXONOMY = ("product category", "google product category", "google shopping google product category")
_COLOUR = re.compile(r"colou?r.*|farbe|couleur|colore|kleur|färg|farve|cor")


@lru_cache(maxsize=4096)
def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFKC", text).casefold()).strip()


def _heading(text: str) -> str:
    return _plain(text).removeprefix("g ")


def _whole_number(text: str) -> str | None:
    """As a spreadsheet may have saved it, such as 2.0 or 5,598. Google's may have its path after a dash."""
    found = re.fullmatch(r"(\d{1,3}(?:[,.\s]?\d{3}){0,2})(?:[.,]0{1,2})?(?: - .*)?", text)
    return str(int(re.sub(r"\D", "", found[1]))) if found else None


def lists_pictures(heading: str) -> bool:
    return _heading(heading) in (*_GALLERY, *_VARIANT_PICTURE)


class _Line:
    def __init__(self, row: Row) -> None:
        self.row, self._cells = row, {_heading(heading): text for heading, text in row.others.items()} | row.cells

    def all(self, *headings: str) -> list[str]:
        return [self._cells[heading] for heading in headings if heading in self._cells]

    def first(self, *headings: str) -> str:
        return next(iter(self.all(*headings)), "")

    def pictures(self, *headings: str) -> list[str]:
        """A link may itself hold commas, so links are parted only where the next one begins."""
        cells = (
            (cell, r"(?i)[\s,|;]+(?=https?://)|\n" if is_link(cell) else r"[,|\n]") for cell in self.all(*headings)
        )
        return [part.strip(" ,") for cell, between in cells for part in re.split(between, cell) if part.strip(" ,")]


def _words(line: _Line) -> tuple[str, ...]:
    """What the feed calls a product, the shop's own word first."""
    words = line.all("category", *_TYPE)
    for text in line.all(*_TAXONOMY):
        if number := _whole_number(text):
            words += [WORDS[number]] if number in WORDS else text.split(" - ", 1)[1:]
        elif _plain(text) != "uncategorized":
            words.append(text)
    return (*words,)


def _colours(lines: Sequence[_Line]) -> dict[str, list[_Line]]:
    """A product's variants by colour. With no option of that name, variants whose pictures differ may differ in it."""
    option = next((n for n in "123" if _COLOUR.fullmatch(_plain(lines[0].first(f"option{n} name")))), None)
    colours = defaultdict(list)
    for line in lines:
        if colour := line.first(f"option{option} value") if option else line.first(*_VARIANT_PICTURE):
            colours[colour].append(line)
    return colours


def _colour_of(picture: str, caption: str, colours: dict[str, list[_Line]]) -> str | None:
    """The only colour that has this picture as its own, or else the only one that its caption or its file names."""
    own = [name for name, lines in colours.items() if any(picture == each.first(*_VARIANT_PICTURE) for each in lines)]
    text = f" {_plain(caption)} {_plain(picture.partition('?')[0].rpartition('/')[2])} "
    named = [name for name in colours if f" {_plain(name)} " in text]
    found = own or [name for name in named if not any(name != each and _plain(name) in _plain(each) for each in named)]
    return found[0] if len(found) == 1 else None


def _position(line: _Line) -> float:
    return float(_whole_number(line.first("image position")) or "inf")


def _pictures(name: str, lines: Sequence[_Line]) -> Iterator[tuple[_Line, ProductPicture]]:
    """Their locations are still as typed."""
    head = next((line for line in lines if line.first("title", *_TYPE, *_TAXONOMY)), lines[0])
    colours, words = _colours([head, *(line for line in lines if line is not head)]), _words(head)
    group, split = f"feed/{head.first('item group id') or name}", split_named(head.first("split"))
    shown: dict[str, _Line] = {}
    for headings in (_GALLERY, _VARIANT_PICTURE):
        for line in sorted(lines, key=_position):
            shown |= {each: line for each in line.pictures(*headings) if each not in shown}
    details: dict[str | None, Details | None] = {}
    for picture, line in shown.items():
        colour = _colour_of(picture, line.first("image alt text"), colours) if len(colours) > 1 else ""
        if colour not in details:
            variants = colours[colour] if colour else lines
            columns = head.row.others | variants[0].row.others
            own = {heading: text for heading, text in columns.items() if not lists_pictures(heading)}
            details[colour] = Details.of([each.first(*_SKU) for each in variants], own)
        product = None if colour is None else f"{name}\n{colour}"
        yield line, ProductPicture(picture, product, words, details[colour], split, group)


def _shared_by_colours(lines: Sequence[_Line]) -> dict[tuple[str, str], set[str]]:
    """The pictures that Google's feeds list under several colours of one group, each with its owners' ids."""
    listed, leading = defaultdict(set), defaultdict(set)
    for line in lines:
        if group := line.first("item group id"):
            colour = line.first("color", "colour", "image link")
            for picture in line.pictures(*_GALLERY):
                listed[group, picture].add(colour)
            leading[group, line.first("image link")].add((colour, line.first(*_SKU)))
    return {
        key: {sku for _, sku in leading[key]} if len({colour for colour, _ in leading[key]}) == 1 else set()
        for key, colours in listed.items()
        if len(colours) > 1
    }


def items(path: Path, rows: Sequence[Row], files: NamedFiles) -> Iterator[Item]:
    products, unpaired = defaultdict(list), set()
    for line in map(_Line, rows):
        problem = line.row.problem
        if (split := line.first("split")) and not split_named(split):
            problem = f"its split is '{split}', which is neither train nor test"
        if problem:
            yield Rejection(f"{location_of(path)}, {line.row.place}", "product", problem)
        else:
            products[_plain(line.first(*_HANDLE)) or line.first(*_SKU) or f"{path.name}, {line.row.place}"].append(line)
    shared = _shared_by_colours([line for lines in products.values() for line in lines])
    for name, lines in products.items():
        if not (pictures := [*_pictures(name, lines)]):
            yield Rejection(f"{location_of(path)}, {lines[0].row.place}", "product", "it has no picture")
        for line, picture in pictures:
            if (owners := shared.get((line.first("item group id"), picture.location))) and name not in owners:
                continue
            if owners == set():
                picture = replace(picture, product=None)
            if isinstance(found := files.find(picture.location, stay_inside=True), Found):
                yield from (found, picture.at(found.location))
                unpaired |= {found.location} if picture.product is None else set()
            else:
                reason = f"its picture '{picture.location}' {found}"
                yield Rejection(f"{location_of(path)}, {line.row.place}", "product", reason)
    if unpaired:
        yield Hint(
            f"{len(unpaired)} pictures are of products with several colours, and the feed does not say which they "
            "show. They are used, but not paired. To pair them, list each under its own colour alone, or in Shopify "
            "name the colour in its alt text."
        )
