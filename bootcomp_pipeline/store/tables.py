"""Every table, as the pandera schema that guards its writes. docs/store.md explains how they fit together."""

from typing import Any

import pandera.polars as pa
import polars as pl

Table = pa.DataFrameSchema

TRAIN, TEST, HELD_OUT = "train", "test", "held out"
USED, DUPLICATE, REJECTED, NOT_APPLICABLE = "used", "duplicate", "rejected", "not applicable"
NOTHING_FOUND = "nothing found"

_TEXTS = pl.List(pl.String)


def _column(dtype: Any, description: str, *checks: pa.Check, nullable: bool = False) -> pa.Column:
    return pa.Column(dtype, checks=list(checks), nullable=nullable, description=description)


def _text(description: str, *, nullable: bool = False) -> pa.Column:
    return _column(pl.String, description, nullable=nullable)


def _one_of(*values: str) -> pa.Column:
    return _column(pl.String, " | ".join(values), pa.Check.isin(values))


def _table(name: str, key: str, **columns: pa.Column) -> Table:
    return Table({"key": pa.Column(pl.String, unique=True, description=key), **columns}, strict=True, name=name)


def _stage_table(name: str, made_from: str, **columns: pa.Column) -> Table:
    return _table(
        name,
        "Hash of the recipe and the input",
        recipe=_text("Hash of the stage's version, settings and weights"),
        input=_text(made_from),
        **columns,
    )


_PHOTO = _text("The photo's key")
_CATEGORY = _text("A category of the project's vocabulary")
_SPLIT = _one_of(TRAIN, TEST, HELD_OUT)
_PNG = _column(pl.Binary, "PNG")
_EMBEDDER = _text("Identity of the model that gave the embedding")
_EMBEDDING = _column(None, "A unit vector, as long as the embedder makes it")
LABEL_FILE = pl.Struct({"key": pl.String, "path": pl.String, "scheme": pl.String, "category": pl.String})

# The corpus as it is now. These are rewritten when the sources change.
FILES = _table(
    "files",
    "Hash of the source and the path",
    source=_text("The source that it was found in"),
    path=_text("The file, or the line of a catalogue"),
    found=_column(pl.Boolean, "False for a bad line, or a file that is named but does not exist"),
    role=_one_of("photo", "product", "labels", "other"),
    outcome=_one_of(USED, DUPLICATE, REJECTED, NOT_APPLICABLE),
    reason=_text("Why it was rejected, or what it is a copy of", nullable=True),
)
PHOTOS = _table(
    "photos",
    "Hash of the photo's bytes",
    source=_text("The source of its best copy"),
    path=_text("Its best copy"),
    split=_SPLIT,
    caption=_text("The source's own caption", nullable=True),
    labels=_column(pl.List(LABEL_FILE), "The source's own label map, or its masks of one category each"),
)
_PAIR = {"photo": _PHOTO, "product": _text("Hash of the product photo's bytes"), "path": _text("The product photo")}
LISTED_PAIRS = _table(
    "listed_pairs",
    "Hash of the photo and the product",
    **_PAIR,
    split=_SPLIT,
    choices=_column(_TEXTS, "What it may be"),
)
PAIRS = _table("pairs", "Hash of the photo, the product and the category", **_PAIR, split=_SPLIT, category=_CATEGORY)

SPLITS = _table(
    "splits",
    "Hash of the bytes of a photo, or of a copy of it, whether or not it is still in the sources",
    is_test=_column(pl.Boolean, "It is a test photo, until its source says otherwise"),
    said_train=_column(pl.Boolean, "A source has called it a training photo, and not taken that back"),
    lot=_column(pl.Float64, "Its family goes to test if this is below corpus.test_share", nullable=True),
    shows=_column(_TEXTS, "A test photo's products and item ids"),
    signature=_column(pl.Binary, "A test photo's 4x6 thumbnail, by which copies are known once it has gone"),
)

# What was learned about files, so that it is not worked out again.
FINGERPRINTS = _table(
    "fingerprints",
    "Hash of the path, the file's size and times, and what it is read as",
    content=_text("Hash of the bytes"),
    length=_column(pl.Int64, "In bytes"),
    width=_column(pl.Int64, "Upright"),
    height=_column(pl.Int64, "Upright"),
    orientation=_column(pl.Int64, "EXIF"),
    signature=_column(pl.Binary, "A tiny thumbnail, for finding copies"),
)
COMPARISONS = _table("comparisons", "Hash of two pictures' keys", same=_column(pl.Boolean, "Copies of one picture"))

# The row-wise stages. Rows are only ever added; the current ones are those of the current recipes and inputs.
CLASSIFICATIONS = _stage_table("classifications", "The product's key", category=_CATEGORY)
SEGMENTS = _stage_table(
    "segments",
    "Hash of the photo and its label files",
    photo=_PHOTO,
    category=_CATEGORY,
    area=_column(pl.Float64, "Its share of the photo", pa.Check.in_range(0, 1, include_min=False)),
    box=_column(pl.List(pl.Int64), "Left, top, right and bottom, at the working size"),
    image=_PNG,
)
GARMENTS = _stage_table(
    "garments",
    "The segment's key",
    photo=_PHOTO,
    category=_CATEGORY,
    decomposer=_text("The decomposer's key"),
    seed=_column(pl.Int64, "Of its noise"),
    image=_PNG,
    embedder=_EMBEDDER,
    embedding=_EMBEDDING,
)
PRODUCTS = _stage_table("products", "The product's key", embedder=_EMBEDDER, embedding=_EMBEDDING)
SCORES = _stage_table(
    "scores",
    "The garment's key",
    photo=_PHOTO,
    scorer=_text("The scorer's name"),
    distance=_column(pl.Float64, "Between the segment and the product view", pa.Check.in_range(0, 2)),
)
CAPTIONS = _stage_table("captions", "The photo's key", author=_text("A model, or 'source'"), caption=_text("The text"))
PEOPLE = _stage_table("people", "The outfit's key", encoder=_text("The encoder's key"), image=_PNG)
OUTCOMES = _stage_table(
    "outcomes",
    "An input that gave no rows",
    stage=_text("The table that has no rows for it"),
    outcome=_one_of(NOTHING_FOUND, REJECTED),
    reason=_text("Why"),
)

INCOMPLETE = _stage_table("incomplete", "An input that may lack some of its rows, and is computed again")

# Immutable sets, and what was made from them.
TRAINING_SETS = _table(
    "training_sets",
    "The set and the row's place in it",
    set=_text("Hash of the set's rows"),
    photo=_PHOTO,
    target=_text("What is to be drawn: a product for the decomposer, the photo for an encoder"),
    references=_column(_TEXTS, "The segment, or the garments"),
    categories=_column(_TEXTS, "Of the references"),
)
OUTFITS = _table(
    "outfits",
    "The set and the row's place in it",
    set=_text("Hash of the set's rows"),
    outfit=_text("Hash of the garments and the prompt"),
    origin=_one_of("products", "generated"),
    prompt=_text("For the generator"),
    references=_column(_TEXTS, "Keys of test products, or of test photos' generated garments"),
    categories=_column(_TEXTS, "Of the references"),
)
MODELS = _table(
    "models",
    "Hash of the recipe; the weights are in data/models/KEY",
    part=_one_of("decomp", "comp"),
    training_set=_text("The set that it learns from"),
)
RECIPES = _table(
    "recipes", "A recipe's or a model's key, or an identity of weights", recipe=_text("JSON: what it stands for")
)
FORGOTTEN = _table(
    "forgotten",
    "The forgotten photo's key",
    signature=_column(pl.Binary, "Its 4x6 thumbnail, by which new copies are known"),
    spared=_column(_TEXTS, "Other photos with a like signature, which were there before and stay"),
)
HEADS = _table("heads", "An asset, and its tau if it has one", value=_text("The key of what it last made"))

ALL = [each for each in [*globals().values()] if isinstance(each, Table)]
