import html
import io
import json

import datasets
import numpy as np
import polars as pl
import pytest
import webdataset
from markdown_it import MarkdownIt
from PIL import Image

from bootcomp_models import Composer, Decomposer
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.hub import BUILT_IN_FOLDER
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS
from bootcomp_pipeline.assets.single_pair_corpus import PRODUCTS
from bootcomp_pipeline.library import search
from bootcomp_pipeline.store import store
from tests.pictures import put


def kept_garment(shop):
    return shop.library.garments().filter(key=shop.library.filtered()["garments"][0][0]).row(0, named=True)


def test_a_garment_is_traced_to_its_file_and_on_to_its_encoder(shop):
    garment, heads = kept_garment(shop), shop.project.store
    node = json.loads(shop.command("trace", garment["key"][:10], "--json"))
    origin, (use,) = node["made from"], node["made from it"]["training sets"]
    assert (node["seed"], node["scores"]) == (garment["seed"], {"builtin:scorer": garment["distance"]})
    assert origin["photo"]["source file"] == shop.library.photos().filter(key=garment["photo"])["path"][0]
    assert (origin["segment"]["key"], origin["decomposer"]["key"]) == (
        garment["segment"],
        heads.head("decomposition_model"),
    )
    assert origin["decomposer"]["start"].startswith("builtin:backbone")
    assert (use["tau"], use["models"]) == ("1", [f"comp {heads.head('composition_encoder')}"])
    file = put(shop.root / "taken out.png", heads.fetch(GARMENTS, [garment["key"]])[0])
    assert shop.library.trace(file) == node
    assert f"seed: {garment['seed']}" in shop.command("trace", file)


def test_a_photo_and_a_model_are_traced_both_ways(shop):
    library = shop.library
    node = library.trace(shop.photo("p0"))
    photo, made = node["made from"]["key"], node["made from it"]
    assert {each["key"] for segment in made["segments"] for each in segment["garments"]} == {
        *library.garments().filter(photo=photo)["key"]
    }
    assert sorted(use["models"][0].split()[0] for use in made["training sets"]) == ["comp", "decomp"]
    assert library.trace(shop.photo("p7"))["made from it"]["training sets"] == []  # a test photo
    assert library.trace(shop.photo("p0-product"))["worn in"][0]["key"] == photo
    encoder = library.trace(shop.project.checkpoint)
    assert (encoder["kind"], encoder["made from"]["photos"]) == ("encoder", sorted(library.filtered()["photo"]))
    assert len(encoder["made from it"]["reports"]) == 1
    with pytest.raises(BootCompError, match="not a photo, product"):
        library.trace("x' OR 1=1")


def test_a_generated_picture_says_so_and_carries_its_recipe(shop, tmp_path):
    shop.command("generate", f"--garment=top={shop.photo('p0-product')}", "--seed=7", "--out", tmp_path)
    data = (file := tmp_path / "outfit.png").read_bytes()
    assert b"trainedAlgorithmicMedia" in Image.open(file).info["xmp"]
    assert str(shop.root).encode() not in data
    origin = shop.library.trace(file)["made from"]
    assert (origin["seed"], origin["encoder"]["training_set"]["tau"]) == (7, "1")
    assert origin["garments"][0]["source file"] == str(shop.photo("p0-product"))


@pytest.mark.parametrize("few", [2000, 0], ids=["exact", "over-fetching"])
def test_search_agrees_with_comparing_every_current_garment(shop, monkeypatch, few):
    monkeypatch.setattr(search, "_FEW", few)
    shop.remove("p1")
    shop.command("pin")
    shop.run("dreamsim_scores")  # which leaves superseded rows in the table
    library, tau = shop.library, shop.tau_keeping(3)
    garments = library.garments().join(shop.project.store.read(GARMENTS, ["key", "embedding"]), on="key")
    query, garments = garments.row(0, named=True), garments[1:]
    garments = garments.with_columns(similarity=garments["embedding"].to_numpy() @ query["embedding"]).sort(
        "similarity", descending=True
    )
    shop.run("filtered_multi_garment_set", [tau])
    middle = garments["distance"].median()
    for filters, rule in [
        ({"kind": "generated"}, pl.lit(True)),
        ({"kind": "generated", "category": "Tops"}, pl.col("category") == "upper garment"),
        ({"max_distance": middle}, pl.col("distance") < middle),
        ({"kept_at": tau}, pl.col("photo").is_in({*library.filtered(tau)["photo"]})),
    ]:
        hits, want = library.search(query["key"], limit=4, **filters), garments.filter(rule).head(4)
        assert hits["key"].to_list() == want["key"].to_list() != []
        assert hits["similarity"].to_list() == pytest.approx(want["similarity"].to_list(), abs=1e-5)


def test_search_by_picture_finds_the_real_product_and_draws_a_sheet(shop, tmp_path):
    hits = json.loads(
        shop.command("search", shop.photo("p2-product"), "--limit=7", "--sheet", tmp_path / "hits.png", "--json")
    )
    assert (hits[0]["kind"], hits[0]["path"]) == ("real", str(shop.photo("p2-product")))
    assert (len(hits), hits[0]["similarity"]) == (7, pytest.approx(1))
    assert Image.open(tmp_path / "hits.png").size == (5 * 192, 2 * 276)
    assert hits[0]["key"][:12] not in shop.command("search", hits[0]["key"][:12], "--kind=real")


def test_a_large_table_gets_an_index_that_finds_the_true_neighbours(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_FLAT_SEARCH_ROWS", 1000)
    vectors = np.random.default_rng(0).normal(size=(2000, 16)).astype(np.float32)
    rows = pl.DataFrame({"key": map(str, range(2000)), "embedding": vectors}).with_columns(
        recipe="key", input="key", embedder="key"
    )
    (database := store.Store(tmp_path)).write(PRODUCTS, rows)
    database.index_embeddings(PRODUCTS)
    table = database.open(PRODUCTS)
    assert ["embedding"] in [index.columns for index in table.list_indices()]
    assert [
        table.search(vectors[n], "embedding").distance_type("cosine").limit(1).to_list()[0]["key"] for n in range(9)
    ] == [*"012345678"]


def test_an_exported_set_opens_with_datasets(shop, tmp_path):
    shop.command("export", "set", tmp_path / "set")
    library, rows = (
        shop.library,
        datasets.load_dataset(str(tmp_path / "set"), split="train", cache_dir=str(tmp_path / "cache")),
    )
    distances = dict(library.garments().select("key", "distance").rows())
    for row, want in zip(rows, library.filtered(captions=True).to_dicts(), strict=True):
        assert (row["key"], row["caption"], row["categories"]) == (want["photo"], want["caption"], want["categories"])
        assert row["distances"] == [distances[key] for key in want["garments"]]
        for image, key in zip([row["photo"], *row["garments"]], [want["photo"], *want["garments"]], strict=True):
            assert np.array_equal(image, library.image(key))
    card = (tmp_path / "set/README.md").read_text()
    assert "6 photos" in card
    assert "builtin:scorer" in card
    with pytest.raises(BootCompError, match="exists already"):
        shop.command("export", "set", tmp_path / "set")


def test_an_exported_set_opens_with_webdataset(shop, tmp_path):
    shop.command("export", "set", tmp_path / "set", "--format=webdataset")
    library, samples = (
        shop.library,
        webdataset.WebDataset(str(tmp_path / "set/data/train-00000.tar"), shardshuffle=False),
    )
    for sample, want in zip(samples, library.filtered().to_dicts(), strict=True):
        assert json.loads(sample["json"])["garment_keys"] == want["garments"]
        assert np.array_equal(Image.open(io.BytesIO(sample["garment0.png"])), library.image(want["garments"][0]))


def test_an_exported_encoder_loads_anywhere_and_names_no_local_folder(shop, tmp_path, tiny):
    shop.command("export", "encoder", out := tmp_path / "model", "--with-decomposer")
    assert not any(path.is_symlink() for path in out.rglob("*"))
    for kind in (Composer, Decomposer):
        assert kind.from_pretrained(out, "builtin:backbone").sampling.steps == 2
    card = (out / "README.md").read_text()
    assert "on 6 photos" in card
    assert "DINO, garment region (dinov2)" in card
    texts = card + "".join(path.read_text() for path in out.rglob("*.json"))
    assert not any(str(folder) in texts for folder in (tiny("dinov2").parent, BUILT_IN_FOLDER, shop.root))


def test_users_text_stays_text_in_a_card(shop, tmp_path):
    text = "`<img src=x>` | [a](b) *c* _d_\n# e"
    (shop.root / "source/list.csv").rename(shop.root / f"source/{text}.csv")
    shop.set(f"sources={json.dumps([f'source/{text}.csv'])}", f"composition.sampling.outfit_prompt={json.dumps(text)}")
    shop.set("composition.training.seed=1")
    shop.run("trained_encoder")
    for what in ("set", "encoder"):
        shop.command("export", what, tmp_path / what)
        page = MarkdownIt("commonmark").enable("table").render((tmp_path / what / "README.md").read_text())
        assert html.escape(" ".join(text.split())) in page
