"""Awkward photos and label files, through to their segments."""

import numpy as np
import pytest
from PIL import Image

from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_person
from bootcomp_pipeline.project import locations
from bootcomp_pipeline.project.locations import read_bytes
from tests.pictures import label_map, person, product, put
from tests.shops import Shop, workers_in_process


@pytest.fixture
def shop(tmp_path):
    put(tmp_path / "bootcomp.toml", 'preset = "smoke"\nsources = ["source"]\n')
    with workers_in_process() as launched:
        yield Shop(tmp_path, launched)


def segments_of(shop, name):
    library = shop.library
    (key,) = (key for key, path in library.photos().select("key", "path").rows() if f"/{name}." in path)
    rows = library.segments().filter(photo=key)
    return {
        category: np.asarray(library.image(key), dtype=int) for key, category in rows.select("key", "category").rows()
    }


@pytest.mark.parametrize("map_is_sideways", [False, True])
def test_a_rotated_photo_is_cut_upright_with_its_label_map_aligned(shop, map_is_sideways):
    photo, labels = (shop.root / "source/upper_body" / name for name in ("images/1_0.png", "label_maps/1_4.png"))
    put(photo, person(1))
    put(labels, label_map(1))
    shop.run("parsed_segments")
    upright, exif = segments_of(shop, "1_0"), Image.Exif()
    exif[0x0112] = 6
    put(photo, person(1).rotate(90, expand=True), exif=exif)
    put(labels, label_map(1).rotate(90, expand=True) if map_is_sideways else label_map(1))
    assert shop.run("parsed_segments")["parsed_segments"] == len(upright) >= 3
    np.testing.assert_equal(segments_of(shop, "1_0"), upright)


def test_a_wide_photo_is_padded_and_an_empty_label_map_is_nothing_found(shop):
    folder, labels = shop.root / "source/dresses", np.zeros((96, 192), np.uint8)
    put(folder / "images/2_0.png", person(2))
    put(folder / "label_maps/2_4.png", Image.new("P", (96, 128)))
    labels[20:80, 60:120] = 7
    put(folder / "images/1_0.png", Image.new("RGB", (192, 96), "red"))
    put(folder / "label_maps/1_4.png", Image.fromarray(labels))
    assert shop.run("parsed_segments") == {"human_photos": 2, "parsed_segments": 1}
    red = segments_of(shop, "1_0")["dress"][..., 0] > 200
    assert red.any(axis=0).sum() == pytest.approx(red.any(axis=1).sum(), abs=3)  # the square is still square
    assert "no garment was found in the photo, for 1 of the inputs" in shop.command("status")
    assert (shop.run("parsed_segments"), len(shop.launched)) == ({}, 1)


def test_a_mask_stands_in_for_the_parser_in_its_own_category(shop):
    model = resident("a")
    mask = np.zeros((128, 96), np.uint8)
    mask[:32, :24] = 255
    put(shop.root / "source/a.png", draw_person(model).image)
    put(shop.root / "source/mask.png", Image.fromarray(mask))
    put(shop.root / "source/list.csv", "person,category,mask\na.png,Boots,mask.png\n")
    shop.run("parsed_segments")
    segments = shop.library.segments()
    assert set(segments["category"]) == {garment.category for garment in model.outfit}
    assert segments.filter(category="shoes")["box"].to_list() == [[0, 0, 23, 31]]


def test_a_product_with_a_coarse_category_gets_one_of_its_choices(shop, tiny):
    for name in "ab":
        put(shop.root / f"source/{name}.png", person(name))
        put(shop.root / f"source/{name} product.png", product(name))
    put(
        shop.root / "source/list.csv",
        "person,garment,category\na.png,a product.png,Bottoms\nb.png,b product.png,Belts\n",
    )
    shop.set(f"models.classifier={tiny('siglip')}")
    assert shop.run("single_pair_corpus") == {"human_photos": 2, "single_pair_corpus": 1}
    assert shop.library.pairs()["category"][0] in ("skirt", "pants")


def test_many_rejections_warn_without_blocking_and_status_lists_them(shop):
    put(shop.root / "source/a.png", person("a"))
    put(shop.root / "source/bad \x1b[31m.jpg", "?")
    assert shop.run("parsed_segments")["parsed_segments"] >= 3
    assert any(line.startswith("Warning: 50% of") for line in shop.said)
    assert "bad \\x1b[31m.jpg: it is not a JPEG" in shop.command("status")
    assert shop.status("human_photos").rejections[0][1].startswith("it is not a JPEG")


def test_a_photo_that_changes_during_the_run_is_rejected_alone_and_tried_again(shop, monkeypatch):
    for name in "abc":
        put(shop.root / f"source/{name}.png", person(name))
    with monkeypatch.context() as patch:
        patch.setattr(locations, "read_bytes", lambda location: read_bytes(location.replace("/b.png", "/a.png")))
        shop.run("parsed_segments")
    assert shop.library.segments()["photo"].n_unique() == 2
    assert "b.png: it has changed" in shop.command("status")
    assert shop.run("parsed_segments") == {"parsed_segments": len(resident("b").outfit)}
