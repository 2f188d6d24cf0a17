"""The corpus's tables, and those in which lineage is kept. Every other table is declared beside its asset."""

import polars as pl

from bootcomp_pipeline.store.schema import PHOTO, TEXTS, Column, Table, one_of, set_table, stage_table, table

TRAIN, TEST, HELD_OUT, FOR_PARSER = "train", "test", "held out", "parser only"
USED, DUPLICATE, REJECTED, NOT_APPLICABLE = "used", "duplicate", "rejected", "not applicable"
NOTHING_FOUND, UNSUITABLE = "nothing found", "unsuitable"

SPLIT = one_of(TRAIN, TEST, HELD_OUT, FOR_PARSER)
_CHOICES = Column("The categories that the source's word for it may mean", TEXTS)
LABEL_FILE = pl.Struct({"key": pl.String, "path": pl.String, "scheme": pl.String, "category": pl.String})
PAIR = {"photo": PHOTO, "product": Column("Hash of the product photo's bytes"), "path": Column("The product photo")}

# The corpus as it is now. These are rewritten when the sources change.
FILES = table(
    "files",
    "Hash of the source and the path",
    source=Column("The source that it was found in"),
    path=Column("The file, its link, or the line of a catalogue"),
    found=Column("False for a bad line, or a file that is named but does not exist", pl.Boolean),
    role=one_of("photo", "product", "labels", "other"),
    outcome=one_of(USED, DUPLICATE, REJECTED, NOT_APPLICABLE),
    reason=Column("Why it is not used", nullable=True),
)
COPIES = table("copies", "The path of a duplicate photo or product", value=Column("The path of its best copy"))
PHOTOS = table(
    "photos",
    "Hash of the photo's bytes",
    links=("key",),
    source=Column("The source of its best copy"),
    path=Column("Its best copy"),
    split=SPLIT,
    caption=Column("The source's own caption", nullable=True),
    labels=Column("The source's own label map, or its masks of one category each", pl.List(LABEL_FILE)),
)
LISTED_PAIRS = table(
    "listed_pairs",
    "Hash of the photo and the product",
    links=("photo", "product"),
    **PAIR,
    split=SPLIT,
    choices=_CHOICES,
)
LISTED_PRODUCTS = table(
    "listed_products",
    "Hash of the bytes of a product photo that is in no pair",
    links=("key",),
    path=PAIR["path"],
    choices=_CHOICES,
)
UNSORTED = table(
    "unsorted", "Hash of the bytes of a picture that may or may not be worn", links=("key",), path=Column("The picture")
)
DETAILS = table(
    "details",
    "Hash of the photo, the product and the category",
    links=("photo", "product"),
    photo=Column("The photo's key", nullable=True),
    product=Column("The product photo's key", nullable=True),
    category=Column("The product's, if the source is clear about it", nullable=True),
    skus=Column("The source's own names for the product", TEXTS),
    columns=Column("JSON: the source's other columns"),
)
SPLITS = table(
    "splits",
    "Hash of the bytes of a photo, or of a copy of it, whether or not it is still in the sources",
    links=("key",),
    is_test=Column("It is a test photo, until its source says otherwise", pl.Boolean),
    said_train=Column("A source has called it a training photo, and not taken that back", pl.Boolean),
    lot=Column("Its group of photos goes to test if this is below corpus.test_share", pl.Float64, nullable=True),
    shows=Column("A test photo's products and item ids", TEXTS),
    signature=Column("A test photo's 4x6 thumbnail, by which copies are known once it has gone", pl.Binary),
)

# What was learned about files, so that it is not worked out again.
FINGERPRINTS = table(
    "fingerprints",
    "Hash of the path, the file's size and times, and what it is read as",
    content=Column("Hash of the bytes"),
    length=Column("In bytes", pl.Int64),
    width=Column("Upright", pl.Int64),
    height=Column("Upright", pl.Int64),
    orientation=Column("EXIF", pl.Int64),
    signature=Column("A tiny thumbnail, for finding copies", pl.Binary),
)
COMPARISONS = table("comparisons", "Hash of two pictures' keys", same=Column("Copies of one picture", pl.Boolean))

# Lineage, which every asset records in the same way.
OUTCOMES = stage_table(
    "outcomes",
    "An input that gave no rows",
    stage=Column("The table that has no rows for it"),
    outcome=one_of(NOTHING_FOUND, REJECTED, UNSUITABLE),
    reason=Column("Why"),
)
INCOMPLETE = stage_table("incomplete", "An input that may lack some of its rows, and is computed again")
TRAINING_SETS = set_table(
    "training_sets",
    photo=PHOTO,
    target=Column("What is to be drawn: a product for the decomposer, the photo for an encoder"),
    references=Column("The segment, or the garments", TEXTS),
    categories=Column("Of the references", TEXTS),
)
MODELS = table(
    "models",
    "Hash of the recipe; the weights are in data/models/KEY",
    part=one_of("decomp", "comp", "parser"),
    training_set=Column("The set that it learns from"),
)
RECIPES = table(
    "recipes", "A recipe's or a model's key, or a hash of weights", recipe=Column("JSON: what it stands for")
)
HEADS = table("heads", "An asset, and its tau if it has one", value=Column("The key of what it last made"))
RATES = table("rates", "A job", value=Column("JSON: the units of work in its last large run, and the seconds"))
FAILED_SHARDS = table("failed_shards", "A stage's table", value=Column("The shards whose worker kept crashing"))
TAU_SCORERS = table("tau_scorers", "A tau", value=Column("Hash of the scorer that it was chosen for"))
FORGOTTEN = table(
    "forgotten",
    "The forgotten photo's key",
    signature=Column("Its 4x6 thumbnail, by which new copies are known", pl.Binary),
    spared=Column("Other photos with a like signature, which were there before and stay", TEXTS),
)

ALL = [each for each in [*globals().values()] if isinstance(each, Table)]
