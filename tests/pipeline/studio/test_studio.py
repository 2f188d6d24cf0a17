"""The studio in Chromium. The tests share one server."""

import io
import shutil
import sys
from urllib.request import urlopen

import pytest
from PIL import Image
from playwright.sync_api import expect

from bootcomp_models.files.provenance import recipe_in
from bootcomp_models.keys import file_key
from tests.commands import serving
from tests.pictures import product, put
from tests.shops import Shop, workers_in_process

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def studio(finished_shop, tmp_path_factory):
    shop = Shop(shutil.copytree(finished_shop.root, tmp_path_factory.mktemp("studio") / "shop", symlinks=True))
    shop.add("s", sells=0, split="test")  # a top, beside a dress and a skirt that the encoder has not learnt
    with workers_in_process():
        shop.run()
    with serving(shop.root, f"{sys.executable} -m bootcomp_pipeline studio") as (shop.address, shop.server):
        yield shop


@pytest.fixture
def visit(studio, page):
    def visitor(tab="Dress a person"):
        new = page.context.browser.new_page(viewport={"width": 1500, "height": 1100})
        new.on("request", lambda request: requests.append(request.url))
        new.goto(studio.address)
        new.get_by_role("tab", name=tab).click()
        pages.append(new)
        return new

    pages, requests = [], []
    yield visitor
    for each in pages:
        each.close()
    assert [url for url in requests if not url.startswith((studio.address, "data:", "blob:"))] == []


def give(page, area, path):
    """Fills the first empty upload in that area."""
    with page.expect_response(lambda response: "/upload?" in response.url):
        page.locator(f"{area} input[type=file]").first.set_input_files(path)
    page.locator(f"{area} .image-frame img").first.wait_for(state="attached")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def result_of(page):
    return urlopen(page.locator("#people img").first.get_attribute("src", timeout=60_000)).read()


def test_it_listens_on_loopback_only(studio):
    assert {each.laddr.ip for each in studio.server.net_connections("tcp") if each.status == "LISTEN"} == {"127.0.0.1"}


def test_an_example_dresses_a_person_and_a_photo_tries_it_on(visit, studio, tmp_path):
    page = visit()
    press(page, "An outfit")
    page.locator("#garments .image-frame img").first.wait_for()
    page.get_by_text("Try-on, pose and face").click()
    give(page, "#conditions", put(tmp_path / "anna.png", Image.open(studio.photo("p0")).resize((192, 256))))
    press(page, "Dress")
    assert Image.open(io.BytesIO(result := result_of(page))).size == (192, 256)
    assert recipe_in(result)["prompt"].startswith("A model wearing")
    assert [each["category"] for each in recipe_in(result)["garments"]] == ["upper garment"]


def test_two_visitors_at_once_each_get_their_own_garments(visit, tmp_path):
    pages, files = [visit(), visit()], [put(tmp_path / name / "top.png", product(name)) for name in "ab"]
    for page, file in zip(pages, files, strict=True):
        give(page, "#garments", file)
    for page in pages:
        press(page, "Dress")
    results = [*map(result_of, pages)]
    assert [[each["key"] for each in recipe_in(result)["garments"]] for result in results] == [
        [file_key(each)] for each in files
    ]
    assert len({Image.open(io.BytesIO(result)).tobytes() for result in results}) == 2


def test_a_photo_comes_apart(visit):
    page = visit("Take a photo apart")
    page.locator("#photo-examples button.gallery-item").first.click()
    page.locator("#photo .image-frame img").wait_for()
    press(page, "Take apart")
    expect(page.locator("#parts")).to_contain_text("shoes, worn")
    expect(page.locator("#parts")).to_contain_text("distance")


def test_a_hit_can_be_worn(visit, studio):
    page = visit("Search garments")
    give(page, "#query", studio.root / "source/p1-product.png")
    press(page, "Search")
    expect(page.locator("#hits .caption-label").first).to_contain_text("1.00")
    with page.expect_response(lambda response: "queue/data" in response.url):
        page.locator("#hits img").first.click()
    page.wait_for_timeout(500)
    press(page, "Add the selected garment to the outfit")
    page.locator("#garments .image-frame img").first.wait_for()
    press(page, "Dress")
    (worn,) = recipe_in(result_of(page))["garments"]
    pair = studio.library.pairs().filter(path=str(studio.root / "source/p1-product.png")).row(0, named=True)
    assert (worn["category"], worn["file"]) == (pair["category"], f"{pair['product'][:12]}.png")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Add a photo of a person first."),
        ("text", "it is not a JPEG"),
        (Image.new("RGB", (99, 99), "white"), "Nobody was found"),
    ],
    ids=["empty", "not a picture", "nobody"],
)
def test_a_bad_upload_gets_a_plain_message(visit, tmp_path, content, message):
    page = visit("Take a photo apart")
    if content:
        give(page, "#photo", put(tmp_path / "upload.png", content))
    press(page, "Take apart")
    expect(page.locator(".toast-body")).to_contain_text(message)
    expect(page.locator(".toast-body")).not_to_contain_text("/tmp")


def test_the_slider_shows_what_a_tau_keeps_and_starts_it(visit, studio):
    page, tau = visit("Review the filter"), round(float(studio.tau_keeping(4)), 6)
    expect(page.locator("#kept h2")).to_have_text("6 of 6 photos kept")
    page.get_by_label("number input for Tau").fill(str(tau))
    expect(page.locator("#kept h2")).to_have_text("4 of 6 photos kept")
    expect(page.locator("#passing img")).to_have_count(4)
    expect(page.locator("#failing img")).to_have_count(2)
    press(page, "Train and evaluate at this tau")
    expect(page.locator("#runs")).to_contain_text(f"Tau {tau} is done", timeout=180_000)
    assert len(studio.library.filtered(tau)) == 4
    assert studio.status("eval_report", str(tau)).state == "up to date"


def test_a_newly_trained_encoder_is_used_at_once(visit, studio, tmp_path):
    def dressed():
        give(page := visit(), "#garments", put(tmp_path / "top.png", product("a")))
        press(page, "Dress")
        return recipe_in(result := result_of(page))["encoder"], Image.open(io.BytesIO(result)).tobytes()

    before = dressed()
    studio.set("composition.training.learning_rate=1e-2")
    with workers_in_process():
        studio.run("composition_encoder")
    encoder, pixels = dressed()
    assert encoder == studio.project.store.head("composition_encoder") != before[0]
    assert pixels != before[1]
