"""A row of a catalogue or of a feed."""

from dataclasses import dataclass, field

GARMENT_OF = "garment of category "  # starts the name of a column that has one category's products


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # such as "line 7"
    cells: dict[str, str]  # a catalogue's known columns that are not blank
    problem: str | None = None
    unread: tuple[str, ...] = ()  # the headings of other columns in which it names a picture
    others: dict[str, str] = field(default_factory=dict)  # every other column that is not blank, by its heading
