import polars as pl
from playwright.sync_api import expect

from tests.commands import report_of


def test_the_report_opens_with_its_answer_and_names_every_dropped_photo(shop, page):
    shop.run(taus=[tau := shop.tau_keeping(2)])
    report, path = report_of(shop.root)
    page.goto(path.as_uri())
    dino = report["metrics"]["dino"]
    for text in (
        "for 2 steps, on 2 photos",
        "kept 2 of 6",
        f"{dino['garments'] - dino['absent']} of {dino['garments']} garments",
        "Most photos were dropped",
    ):
        expect(page.locator("h1 ~ div").first).to_contain_text(text)

    listed = pl.read_csv(path.parent / page.locator("#dropped a").get_attribute("href"))
    dropped = (
        shop.library.photos()
        .filter(split="train")
        .join(shop.library.filtered(tau), left_on="key", right_on="photo", how="anti")
    )
    assert sorted(listed.select("key", "path").rows()) == sorted(dropped.select("key", "path").rows())
    assert (listed["distance"] >= float(tau)).all()
    assert page.locator("#dropped .name").all_inner_texts() == [
        "/".join(each.split("/")[-2:]) for each in listed["path"]
    ]
