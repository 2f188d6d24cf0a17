"""Feeds, twin folders and sources of products alone. Here a picture's size says whether it is worn."""

import csv
import io
import json
from pathlib import Path

import pytest
from PIL import Image

from bootcomp_models.errors import BootCompError
from bootcomp_models.images import png_bytes
from bootcomp_pipeline.assets.human_photos.worker import ShotWorker
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.inference.outfits_file import outfit_from_options
from bootcomp_pipeline.project.categories import Categories
from bootcomp_pipeline.project.locations import download_path
from bootcomp_pipeline.sources.adding import add_source, create_project
from bootcomp_pipeline.sources.google_categories import WORDS
from bootcomp_pipeline.sources.reading import read_source
from bootcomp_pipeline.store.tables import LISTED_PAIRS
from tests.corpora import name
from tests.pictures import person, product, put
from tests.shops import Shop, workers_in_process
from tests.web import website

SHOPIFY = "Handle,Title,Body (HTML),Type,Option1 Name,Option1 Value,Variant SKU,Image Src,Image Position,Image Alt Text,Variant Image"  # noqa: E501
NEWER = "URL handle,Title,Description,Type,Option1 name,Option1 value,SKU,Product image URL,Image position,Image alt text,Variant image URL"  # noqa: E501


def packshot(seed):
    return product(seed).resize((128, 128))


@pytest.fixture
def shop(root, tiny, monkeypatch):
    def sort(self, jobs):
        return [[{"shot": "product" if each.width == each.height else "worn"}] for each in self.originals(jobs)]

    monkeypatch.setattr(ShotWorker, "__call__", sort)
    create_project(root, "smoke", [], [f"models.classifier={tiny('siglip')}"])
    with workers_in_process() as launched:
        yield Shop(root, launched)


def table(heading, rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([heading.split(","), *rows])
    return text.getvalue()


def pairs_of(shop):
    photos = dict(shop.library.photos().select("key", "path").rows())
    return sorted(
        (name(photos[row["photo"]]), name(row["path"]), row.get("sku")) for row in shop.library.pairs().to_dicts()
    )


@pytest.mark.parametrize("heading", [SHOPIFY, NEWER])
def test_shopify_pairs_within_a_product_and_never_across_colours(shop, source, heading):
    for n, each in enumerate(("tee-on", "tee-on2", "on-red", "third", "mystery")):
        put(source / f"{each}.png", person(n))
    for n, each in enumerate(("tee-back", "tee", "first", "second")):
        put(source / f"{each}.png", packshot(n))
    rows = [
        ["tee", "Tee", "<p>Soft,</p>\n<img src='x.jpg'>", "T-Shirts", "Size", "S", "T-S", "tee-on.png", 1, "", ""],
        ["tee", "", "", "", "", "M", "T-M", "tee-back.png", 4, "", ""],
        ["TEE", "", "", "", "", "", "", "tee.png", "2.0", "", ""],
        ["tee", "", "", "", "", "", "", "tee-on2.png", 3, "", ""],
        ["top", "Top", "", "Blouses", "Colour", "Red", "R", "first.png", 1, "", "first.png"],
        ["top", "", "", "", "", "Dark red", "D", "second.png", 2, "", "second.png"],
        ["top", "", "", "", "", "", "", "on-red.png", 3, "", ""],
        ["top", "", "", "", "", "", "", "third.png", 4, "Worn, in dark red", ""],
        ["top", "", "", "", "", "", "", "mystery.png", 5, "", ""],
        ["card", "Gift card", "", "", "", "", "G", "", "", "", ""],
    ]
    assert "1 pictures are of products with several colours" in add_source(
        shop.project, put(source / "export.csv", table(heading, rows))
    )
    shop.run("single_pair_corpus")
    assert pairs_of(shop) == [
        ("on-red", "first", "R"),
        ("tee-on", "tee", "T-S"),
        ("tee-on2", "tee", "T-S"),
        ("third", "second", "D"),
    ]
    assert shop.library.photos().group_by("split").len().sort("len")["len"].to_list() == [2, 3]
    back = shop.library.trace(source / "tee-back.png")
    assert (back["skus"], back["columns"]["Title"]) == (["T-S", "T-M"], "Tee")
    assert shop.library.rejections()["reason"].to_list() == ["it has no picture"]
    assert shop.run("single_pair_corpus") == {}


@pytest.mark.parametrize("form", ["feed.tsv", "feed.txt", "rss.xml", "atom.xml"])
def test_googles_forms_give_the_same_pictures(source, form):
    links = ["https://cdn.example/w_1,h_2/a.jpg?v=1", "https://cdn.example/b", "https://cdn.example/c.jpg"]
    fields = {"id": "A", "item_group_id": "G", "google_product_category": "5,598", "image_link": links[0]}
    tags = "".join(
        f"<g:{k}>{v}</g:{k}>" for k, v in [*fields.items(), *(("additional_image_link", each) for each in links[1:])]
    )
    space = 'xmlns:g="http://base.google.com/ns/1.0"'
    content = {
        "rss.xml": f"<rss {space}><channel><title>Shop</title><item>{tags}</item></channel></rss>",
        "atom.xml": f'<feed xmlns="http://www.w3.org/2005/Atom" {space}><entry><id>tag:x</id>{tags}</entry></feed>',
    }.get(form) or table(",".join([*fields, "Additional Image Link"]), [[*fields.values(), ",".join(links[1:])]], "\t")
    put(source / form, content)
    listing = read_source(source)
    assert [listing.links[each.location] for each in listing.pictures] == links
    assert {(each.words, each.details.skus, each.group) for each in listing.pictures} == {
        (("outerwear",), ("A",), "feed/G")
    }


def test_a_picture_that_google_lists_under_several_colours_belongs_only_to_the_one_that_leads_with_it(source):
    red, blue, worn = (f"https://cdn.example/{each}.jpg" for each in ("red", "blue", "worn"))
    rows = [["R1", "G", red, f"{blue},{worn}"], ["R2", "G", red, f"{blue},{worn}"], ["B", "G", blue, f"{red},{worn}"]]
    listing = read_source(put(source / "f.csv", table("id,item_group_id,image_link,additional_image_link", rows)))
    paired = [(each.details.skus[0], listing.links[each.location]) for each in listing.pictures if each.product]
    assert paired == [("R1", red), ("R2", red), ("B", blue)]
    assert len(listing.links) == 3


def test_a_feed_cannot_name_files_outside_its_folder(source, tmp_path):
    put(tmp_path / "private.png", person(0))
    put(source / "a.png", person(1))
    names = ["a.png", "../private.png", str(tmp_path / "private.png"), f"file://{tmp_path}/private.png"]
    listing = read_source(put(source / "feed.csv", table("id,image_link", enumerate(names))))
    assert ([name(each.location) for each in listing.pictures], len(listing.rejections)) == (["a"], 3)


def test_a_feed_that_only_lies_among_photos_is_not_downloaded(source):
    put(source / "a.png", person(0))
    put(source / "feed.csv", "id,image_link\n1,https://cdn.example/b.jpg\n")
    listing = read_source(source)
    assert (len(listing.entries), listing.links) == (1, {})
    assert "add that file itself" in listing.summary


def test_a_feed_on_a_server_is_fetched_once_and_search_and_trace_give_its_skus(shop, tmp_path, monkeypatch):
    with website() as site:
        rows = [
            [
                f"SKU-{n}",
                "Shoes",
                site.link(f"/{n}.png", png_bytes(packshot(n))),
                site.link(f"/on{n}", n < 3 and png_bytes(person(n))),
                f"=€{n}",
            ]
            for n in range(4)
        ]
        feed = site.link(
            "/feed?key=1", table("id,product_type,image_link,lifestyle_image_link,price", rows, "\t").encode()
        )
        with pytest.raises(BootCompError, match="--allow-host"):
            add_source(shop.project, feed)
        assert "8 links" in shop.command("add", feed, "--allow-host", "127.0.0.1")
        assert shop.dry_run("single_pair_corpus")["human_photos"]["computed"] == 4
        shop.run("parsed_segments"), shop.run("single_pair_corpus")
        assert shop.library.rejections().select("path", "reason").rows() == [
            (rows[3][3], "its server answered 404 Not Found")
        ]
        (hit,) = json.loads(shop.command("search", put(tmp_path / "query.png", packshot(3)), "--limit=1", "--json"))
        assert (hit["sku"], hit["columns"]["price"], hit["photo"]) == ("SKU-3", "=€3", None)
        sold = shop.library.segments().drop_nulls("sku")
        assert sorted(sold.select("category", "sku").rows()) == [("shoes", f"SKU-{n}") for n in range(3)]
        assert shop.library.trace("SKU-1") == shop.library.trace(rows[1][2])
        monkeypatch.chdir(shop.root)
        assert Image.open(outfit_from_options(["shoes=SKU-2"]).garments[0][1]).tobytes() == packshot(2).tobytes()

        site.link("/on3", png_bytes(person(3)))
        site.asked.clear()
        assert shop.run("single_pair_corpus") == {"human_photos": 1, "single_pair_corpus": 1}
        assert site.asked == {"/on3": 1}

        shop.command("forget", rows[0][3], "--yes")
        shop.run("single_pair_corpus")
        assert (download_path(shop.root, rows[0][3]).read_bytes(), site.asked) == (b"", {"/on3": 1})
        assert sorted(shop.library.pairs()["sku"]) == ["SKU-1", "SKU-2", "SKU-3"]
        assert "Everything matches" in shop.command("verify")


@pytest.mark.parametrize(("people", "products"), [("a", "b"), ("z", "b")])
def test_two_folders_with_equal_names_are_paired_by_what_they_show(shop, source, people, products):
    for n in range(4):
        put(source / people / "tops" / f"{n}.png", person(n))
        put(source / products / "tops" / f"{n + 1}.PNG", packshot(n))
    assert "3 file names in common" in add_source(shop.project, source)
    shop.run("human_photos")
    listed = shop.project.store.read(LISTED_PAIRS)
    photos = dict(shop.library.photos().select("key", "path").rows())
    assert {Path(path).parts[-3] for path in photos.values()} == {people}
    assert sorted((name(photos[photo]), name(path)) for photo, path in listed.select("photo", "path").rows()) == [
        (n, n) for n in "123"
    ]


def test_two_folders_of_people_with_equal_names_stay_photos(shop, source):
    for n in range(4):
        put(source / f"day{n % 2}" / f"IMG_{n // 2}.png", person(n))
    add_source(shop.project, source)
    assert shop.run("single_pair_corpus") == {"human_photos": 4}


def test_a_source_may_hold_only_products(shop, source, tmp_path):
    put(source / "hats/a.png", packshot(0))
    put(tmp_path / "range/b.png", packshot(1))
    put(tmp_path / "range/list.csv", "Code;Picture;category;Stock\n007;b.png;Pumps;3\n")
    shop.command("add", source, "--only", "products")
    shop.command("add", tmp_path / "range", "--column", "garment=Picture", "--column", "sku=Code")
    shop.run("single_pair_corpus")
    assert sorted(shop.library.products().select("category", "sku").rows()) == [("hat", None), ("shoes", "007")]
    assert shop.library.photos().is_empty()
    assert shop.library.search(packshot(1), category="shoes")["columns"][0]["Stock"] == "3"


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("Clothing > Shirts & Tops", "upper garment"),
        ("Clothing > Outerwear > Coats & Jackets", "outerwear"),
        ("Clothing > Outerwear > Rain Pants", "pants"),
        ("Clothing > One-Pieces > Jumpsuits & Rompers", "dress"),
        ("Clothing > Skorts", "skirt"),
        ("Clothing > Suits > Skirt Suits", "other"),
        ("Clothing > Underwear & Socks > Bra Accessories", "other"),
        ("Clothing Accessories > Hair Accessories > Wig Accessories > Wig Caps", "other"),
        ("Clothing Accessories > Scarves & Shawls", "scarf"),
        ("Handbags, Wallets & Cases > Handbags", "bag"),
        ("Shoe Accessories > Boot Liners", "other"),
        ("Shoes", "shoes"),
    ],
)
def test_googles_taxonomy_is_read(text, meaning):
    choices = Vocabulary(Categories(extends="fashion-2")).choices
    assert choices(f"Apparel & Accessories > {text}") == [meaning]
    assert all(map(choices, WORDS.values()))
