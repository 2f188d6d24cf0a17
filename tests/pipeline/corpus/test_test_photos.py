"""A test photo never reaches training, however a source marks it and whatever happens to its files."""

import io
import json
import shutil

import polars as pl
import pytest

from bootcomp_models.errors import BootCompError
from tests.corpora import Corpus
from tests.pictures import person, product, put
from tests.workbooks import workbook

ROWS = [
    ("person", "garment", "category", "split"),
    ("a.png", "pa.png", "top", "train"),
    ("b.png", "pb.png", "top", "test"),
]


def table(rows=ROWS, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def parquet(columns):
    pl.DataFrame(columns).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def x(tmp_path):
    return tmp_path / "x"


@pytest.fixture
def splits(tmp_path):
    return lambda *sources, **settings: Corpus(tmp_path / "project", *sources, **settings).splits


@pytest.fixture
def shop(x):
    for name in "ab":
        put(x / f"{name}.png", person(name))
        put(x / f"p{name}.png", product(name))
    return x


def people(folder, names):
    return [put(folder / f"{name}.png", person(name)) for name in names]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.xlsx", workbook({"Notes": [("Shot in May",)], "Spring": [("Our catalogue",), (), *ROWS]})),
        ("list.xlsx", workbook({"Train": [row[:3] for row in ROWS[:2]], "Test": [row[:3] for row in ROWS[::2]]})),
        ("list.txt", table(separator="\t").encode("utf-16")),
        ("list.json", json.dumps([dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]])),
        ("lists/all.csv", table().replace("\n", "\n../").replace(",p", ",../p").removesuffix("../")),
    ],
    ids=["excel", "a sheet for each split", "unicode text", "json", "in another folder"],
)
def test_a_catalogue_is_read_whatever_its_format_and_place(shop, splits, name, content):
    put(shop / name, content)
    assert splits(shop) == {"a": "train", "b": "test"}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("list.csv", table().replace("person", "persons"), "no 'person' column. Its columns are: persons"),
        ("list.csv", table().replace("person", "photo"), "no 'person' column. Its columns are: photo"),
        ("list.xlsx", workbook({"A": [("model", "split"), ("b.png", "test")]}), "no 'person' column"),
        ("lists/all.csv", table(), "none of its paths, taken relative to that file, exists"),
        ("feed.jsonl", '{"image": "https://shop.example/B.PNG?v=2"}', "no 'person' column"),
        ("feed.parquet", parquet({"images": [["b.png"]]}), "no 'person' column"),
        ("held.txt", "b.png test\n", "no 'person' column"),
        ("list.csv", table().encode() + b"\x81\x8d", "Save it again"),
    ],
    ids=["persons", "photo", "excel", "paths", "addresses", "parquet", "a list", "an encoding"],
)
def test_a_table_that_names_the_pictures_and_cannot_be_read_stops_and_says_why(shop, splits, name, content, cause):
    put(shop / name, content)
    with pytest.raises(BootCompError, match=f"(?s){cause}.*treated as a catalogue"):
        splits(shop)


def test_a_table_that_names_no_picture_changes_nothing(x, splits):
    people(x, "abc")
    before = splits(x)
    for name, content in {
        "prices.csv": "person,price\nAnna,3\n",
        "staff.csv": "person,person,rôle\n".encode("cp1252") + b"\x81",
        "other.csv": "photo\nelsewhere.png\n",
        "notes.txt": "The cover is a.png, for now.",
        "stock.xlsx": workbook({"A": [("person", "sku"), ("Ben", "7")]}),
        "broken.xlsx": "?",
        "broken.parquet": "?",
        "outfits.json": '{"look": {"top": "a.png"}}',
    }.items():
        put(x / name, content)
    assert splits(x) == before


@pytest.mark.parametrize(
    ("lists", "sources"),
    [
        (("train/c.csv", "test/c.csv"), ["."]),
        (("train/c.csv", "test/c.csv"), ["train/c.csv", "test/c.csv"]),
        (("train.csv", "test.csv"), ["."]),
        (("train.csv", "test.csv"), ["train.csv", "test.csv"]),
        (("shop_train.csv", "shop_val.csv"), ["."]),
        (("list.csv", "test/list.csv"), ["."]),
        (("list.csv", "test/list.csv"), ["list.csv", "test/list.csv"]),
    ],
)
def test_a_catalogues_name_or_folder_is_its_split(x, splits, lists, sources):
    for file, names in zip(lists, ("abcdef", "uvwxyz"), strict=True):
        people((x / file).parent, names)
        put(x / file, "person\n" + "".join(f"{name}.png\n" for name in names))
    found = splits(*(x / each for each in sources))
    assert {found[name] for name in "uvwxyz"} == {"test"}
    assert "train" not in lists[0] or {found[name] for name in "abcdef"} == {"train"}


@pytest.mark.parametrize(
    ("folders", "sources"),
    [
        (("train", "test"), ["train", "test"]),
        (("train/images", "test/images"), ["train/images", "test/images"]),
        (("train2017", "val2017"), ["."]),
        ((".", "test"), ["."]),
        (("2024", "2025/Validation/shoes"), ["."]),
    ],
)
def test_a_folders_name_is_its_split(x, splits, folders, sources):
    people(x / folders[0], "abcdef")
    people(x / folders[1], "uvwxyz")
    found = splits(*(x / each for each in sources))
    assert {found[name] for name in "uvwxyz"} == {"test"}
    assert "train" not in folders[0] or {found[name] for name in "abcdef"} == {"train"}


@pytest.mark.parametrize(
    ("folder", "source"), [("gallery", "."), ("test shoot", "."), ("train", "train"), ("dev/photos", "dev/photos")]
)
def test_other_names_leave_a_source_with_both_splits(x, splits, folder, source):
    people(x / folder, "abcdef")
    (x / ("training" if "dev" in folder else "test")).mkdir()
    assert set(splits(x / source).values()) == {"train", "test"}


def test_half_a_mount_moves_no_photo(x, splits, tmp_path):
    people(x / "left", range(15))
    people(x / "right", range(15, 30))
    whole = splits(x, corpus={"test_share": 0.001})
    (tested,) = (name for name in whole if whole[name] == "test")
    for half in ("left", "right"):
        (x / half).rename(tmp_path / "away")
        assert splits(x, corpus={"test_share": 0.001}).items() < whole.items()
        (tmp_path / "away").rename(x / half)
    people(x / "more", range(30, 60))
    assert splits(x, corpus={"test_share": 0.001})[tested] == "test"


@pytest.mark.parametrize("originals_stay", [True, False])
def test_larger_copies_keep_their_photos_splits(x, splits, originals_stay):
    files = people(x, range(20))
    before = splits(x, corpus={"test_share": 0.5})
    for name, file in enumerate(files):
        put(x / f"large/{name}.jpg", person(name).resize((384, 512)), quality=92)
        originals_stay or file.unlink()
    after = splits(x, corpus={"test_share": 0.5})
    assert {after[name] for name in before if before[name] == "test"} == {"test"}
    assert not originals_stay or after == before


def test_a_test_share_moves_photos_to_test_and_never_back(x, splits):
    people(x, range(30))
    small, large, again = (splits(x, corpus={"test_share": share}) for share in (0.1, 0.6, 0.1))
    assert [*small.values()].count("test") < [*large.values()].count("test")
    assert again == large


def test_only_its_sources_change_of_mind_frees_a_test_photo(x, splits, tmp_path):
    people(x / "train", "ab")
    people(x / "test", "bcd")
    assert splits(x) == {"a": "train", "b": "test", "c": "test", "d": "test"}
    (x / "test/d.png").rename(x / "train/d.png")
    put(x / "train/c.jpg", person("c").resize((192, 256)))
    assert splits(x) == {"a": "train", "b": "test", "c": "test", "d": "train"}
    shutil.rmtree(x / "test")
    assert splits(x) == {"a": "train", "b": "test", "c": "test", "d": "train"}


def test_a_test_photos_product_stays_out_of_training_while_the_photo_is_missing(shop, splits):
    people(shop, "c")
    put(shop / "list.csv", table([*ROWS, ("c.png", "pb.png", "top", "train")]))
    assert splits(shop)["c"] == "held out"
    (shop / "b.png").unlink()
    assert splits(shop)["c"] == "held out"


def test_a_test_photo_is_not_learnt_as_another_photos_product(shop, splits):
    put(shop / "b again.jpg", person("b").resize((192, 256)))
    put(shop / "list.csv", table().replace("pa.png", "b again.jpg"))
    assert splits(shop) == {"a": "held out", "b": "test"}


def test_products_are_never_taken_for_people(shop, tmp_path):
    put(shop / "list.txt", table(separator="\t"))
    roles = Corpus(tmp_path / "project", shop).files.filter(pl.col("role") != "other")["role"]
    assert sorted(roles) == ["photo", "photo", "product", "product"]


@pytest.mark.parametrize("left", ["", table(ROWS[:1])], ids=["nothing", "a header"])
def test_a_catalogue_that_a_failed_export_has_emptied_turns_no_product_into_a_person(shop, splits, left):
    put(shop / "list.csv", table())
    splits(shop)
    put(shop / "list.csv", left)
    with pytest.raises(BootCompError, match=r"pa\.png was a product"):
        splits(shop)
