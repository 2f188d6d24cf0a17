import json
import os

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.project.categories import Categories
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.sources.adding import create_project
from bootcomp_pipeline.sources.reading import read_source
from tests.corpora import Corpus
from tests.pictures import person, product, put
from tests.workbooks import workbook

CLEAN = """person,garment,category,caption,split,price
People/a.jpg,Shop/top.jpg,Tops,"A man, smiling",train,3
People/a.jpg,Shop/jeans.jpg,trousers,,train,4
People/b.jpg,Shop/tee.jpg,T-Shirt,=1+1,test,5
People/c.jpg,,,,train,
"""
ROWS = pl.read_csv(CLEAN.encode())


@pytest.fixture
def shop(tmp_path):
    for name in "abc":
        put(tmp_path / "shop/People" / f"{name}.jpg", person(name))
    for name in ("top", "jeans", "tee"):
        put(tmp_path / "shop/Shop" / f"{name}.jpg", product(name))
    return tmp_path / "shop"


@pytest.mark.parametrize("given", ["file", "folder"])
def test_a_catalogue_gives_its_exact_pairs_categories_and_splits(tmp_path, shop, given):
    file = put(shop / "list.csv", CLEAN)
    corpus = Corpus(tmp_path / "project", source := file if given == "file" else shop)
    assert corpus.pairs == [("a", "jeans", "pants"), ("a", "top", "upper garment"), ("b", "tee", "upper garment")]
    assert corpus.splits == {"a": "train", "b": "test", "c": "train"}
    assert {name: row["caption"] for name, row in corpus.photos.items()} == {
        "a": "A man, smiling",
        "b": "=1+1",
        "c": None,
    }
    assert corpus.counts[str(source)] == {
        "found": 7,
        "used": 6,
        "duplicate": 0,
        "rejected": 0,
        "not applicable": 1,
        "missing": 0,
    }


SAVED_AS = {
    "semicolons.csv": ROWS.write_csv(separator=";"),
    "tabs.tsv": ROWS.write_csv(separator="\t"),
    "excel.CSV": "\ufeffsep=,\r\n" + CLEAN.replace("\n", "\r\n"),
    "titled.csv": "Spring catalogue,,,\nOne row for each person; see the wiki\n\n" + CLEAN,
    "gaps.csv": CLEAN.replace("\n", "\n,,,,,\n\n"),
    "headings.csv": CLEAN.replace("person,garment,category", " Person , GARMENT,Category "),
    "windows.csv": CLEAN.replace("People/", ".\\people\\").replace("Shop/", "SHOP\\").replace(".jpg", ".JPG"),
    "joined.csv": CLEAN.replace("People/b", CLEAN.partition("\n")[0] + "\nPeople/b"),
    "nulls.csv": ROWS.write_csv(null_value="N/A").replace("train", " Train"),
    "rows.jsonl": ROWS.write_ndjson() + "\n",
    "book.xlsx": workbook({"Spring": [("Catalogue",), (), ROWS.columns, *ROWS.rows()]}),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "rows.parquet": None,
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_catalogue_as_users_save_it_gives_the_clean_ones_result(shop, name):
    put(shop / name, SAVED_AS[name]) if SAVED_AS[name] else ROWS.write_parquet(shop / name)
    listing = read_source(shop / name)
    assert (listing.entries, listing.rejections) == (read_source(put(shop / "clean.csv", CLEAN)).entries, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("person", "photo"), "no 'person' column. Its columns are: photo, garment"),
        (CLEAN.replace("garment", "garments"), "'garments'. Rename it 'garment'"),
        (CLEAN.replace("price", "Split"), "two 'split' columns"),
        (CLEAN.replace('smiling"', "smiling"), "unclosed quote"),
        (CLEAN.encode() + b"\x81", "not UTF-8, UTF-16 or Windows-1252"),
        ("", "no 'person' column"),
        ("person\nnobody.jpg\n", "no usable photos.*line 2.*'nobody.jpg' does not exist"),
    ],
    ids=["no person", "slip", "twice", "open quote", "an encoding", "empty", "nothing usable"],
)
def test_an_ambiguous_catalogue_gets_a_message_that_names_the_cause(shop, content, message):
    with pytest.raises(BootCompError, match=message):
        read_source(put(shop / "list.csv", content))


def test_bad_rows_are_recorded_and_the_rest_go_on(tmp_path, shop):
    lines = [
        "person,garment,category,split",
        "People/a.jpg,Shop/top.jpg,Blazerz,train",
        "People/b.jpg,Shop/gone.jpg,top,train",
        "People/c.jpg,,,holdout?",
        "C:\\Users\\me\\d.jpg,,,",
        ",Shop/tee.jpg,top,",
        "People/a.jpg,Shop/jeans.jpg,jeans,train,surplus",
    ]
    corpus = Corpus(tmp_path / "project", put(shop / "list.csv", "\n".join(lines)))
    assert (sorted(corpus.photos), corpus.pairs) == (["a", "b"], [])
    reasons = ["'Shop/gone.jpg' does not exist", "'holdout?'", "relative to the catalogue", "no person", "more cells"]
    for line, reason in enumerate(reasons, start=3):
        assert reason in corpus.rejected[f"list.csv, line {line}"]
    assert "'Blazerz' is not known" in corpus.rejected["top.jpg"]


def test_a_broken_json_line_is_one_bad_row(shop):
    lines = [json.dumps({"person": "People/a.jpg"}), '{"person": ', json.dumps({"person": ["People/b.jpg"]})]
    listing = read_source(put(shop / "list.jsonl", "\n".join(lines)))
    assert (len(listing.entries), [each.location[-6:] for each in listing.rejections]) == (1, ["line 2", "line 3"])


@pytest.mark.parametrize(
    ("word", "choices"),
    [
        ("Tops", ["upper garment"]),
        ("T Shirts", ["upper garment"]),
        ("UPPER_BODY", ["upper garment"]),
        ("Dresses", ["dress"]),
        ("shoe", ["shoes"]),
        ("Women > Skirts", ["skirt"]),
        ("Bottoms", ["skirt", "pants"]),
        ("dress shirt", ["dress", "upper garment"]),
        ("Belts", ["other"]),
        ("bag charm", []),
    ],
)
def test_users_spellings(word, choices):
    assert Vocabulary(Categories()).choices(word) == choices


def test_the_vocabulary_is_a_setting():
    vocabulary = Vocabulary(
        Categories(extends="none", coarse=Categories().coarse, spellings={"jacket": ["Blouson"], "pants": []})
    )
    assert [vocabulary.choices(word) for word in ("blousons", "bottoms", "top")] == [["jacket"], ["pants"], []]


@pytest.mark.parametrize(
    ("category", "pairs", "reason"),
    [("", 1, "has no category"), ("bottoms", 1, "could mean skirt or pants"), ("cape", 0, "'cape' is not known")],
)
def test_a_mask_with_no_exact_category_is_rejected_without_its_photo(tmp_path, shop, category, pairs, reason):
    put(shop / "mask.png", Image.new("L", (96, 128), 255))
    table = f"person,garment,mask,category\nPeople/a.jpg,Shop/top.jpg,mask.png,{category}"
    corpus = Corpus(tmp_path / "project", put(shop / "list.csv", table))
    assert (corpus.photos["a"]["labels"], len(corpus.pairs)) == ([], pairs)
    assert reason in corpus.rejected["mask.png"]


@given(
    st.lists(st.sampled_from(["café", "€20", "“Größe”", "½", "ÉTÉ", "top", "©"]), min_size=1, max_size=6).map(" ".join),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_text_is_read_in_each_encoding_that_spreadsheets_write(tmp_path_factory, caption, encoding):
    put(folder := tmp_path_factory.mktemp("shop") / "café.png", "")
    text = f"person\tcaption\r\ncafé.png\t{caption}\r\n"
    (entry,) = read_source(put(folder.with_name("list.txt"), text.encode(encoding))).entries
    assert entry.caption == caption


def test_lone_surrogates_and_endless_captions_stop_nothing(tmp_path, shop):
    rows = [
        {
            "person": "People/a.jpg",
            "caption": "Half an emoji \ud83d",
            "garment": "Shop/top.jpg",
            "category": "t\udc00p",
        },
        {"person": "People/\ud83d.jpg"},
        {"person": "People/b.jpg", "caption": "and on " * 2000},
        {"person": "People/c.jpg", "split": "\udfff"},
    ]
    file = put(shop / os.fsdecode(b"\xe9t\xe9.jsonl"), "\n".join(map(json.dumps, rows)))
    create_project(tmp_path / "project", "smoke", [file], [])
    corpus = Corpus(tmp_path / "project", *Project.open(tmp_path / "project").settings.sources)
    assert {name: row["caption"] for name, row in corpus.photos.items()} == {"a": "Half an emoji \ufffd", "b": None}
    assert "10,000 characters" in corpus.rejected["b.jpg, its caption"]
    assert len(corpus.rejected) == 5
