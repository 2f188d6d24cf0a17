from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_person
from bootcomp_pipeline.corpus import splits as splitting
from bootcomp_pipeline.corpus.splits import SplitConstraints
from tests.corpora import Corpus
from tests.pictures import person, product, put


def assign_splits(photos, test_share):
    return {name: placing.split for name, placing in splitting.assign_splits(photos, test_share).items()}


def large(image):
    return image.resize((576, 768), Image.Resampling.BICUBIC)


def put_copies(folder, name, image):
    exif = Image.Exif()
    exif[0x0112] = 6
    put(folder / f"{name} resaved.jpg", image, quality=60)
    put(folder / f"{name} small.jpg", image.resize((image.width * 3 // 8, image.height * 3 // 8)), quality=85)
    put(folder / f"{name} web.webp", image.resize((image.width // 2 + 1, image.height // 2), Image.Resampling.LANCZOS))
    put(folder / f"{name} sideways.jpg", image.rotate(90, expand=True), exif=exif)


@pytest.mark.parametrize("best_first", [True, False])
def test_copies_count_once_and_the_best_stands_whichever_came_first(tmp_path, best_first):
    def add_best():
        for name in "abc":
            put(tmp_path / "source" / f"{name}.png", large(person(name)).resize((600, 800)))

    def add_copies():
        for name in "abc":
            put_copies(tmp_path / "source", name, large(person(name)))

    for add in (add_best, add_copies) if best_first else (add_copies, add_best):
        add()
        corpus = Corpus(tmp_path / "project", tmp_path / "source")
        assert len(corpus.photos) == 3
    assert sorted(corpus.photos) == ["a", "b", "c"]
    assert corpus.accounts_for(tmp_path / "source") == (3, 12, 0, 0)


def test_one_pose_with_any_one_garment_in_another_colour_or_pattern_counts_again(tmp_path):
    model = resident("model")
    variants = [model]
    for index, garment in enumerate(model.outfit[:3]):
        shifted = tuple((red, green, (blue + 60) % 256) for red, green, blue in garment.colours)
        for change in ({"colours": shifted}, {"pattern": "hoops" if garment.pattern != "hoops" else "stripes"}):
            outfit = (*model.outfit[:index], replace(garment, **change), *model.outfit[index + 1 :])
            variants.append(replace(model, outfit=outfit))
    for index, variant in enumerate(variants):
        put(tmp_path / "source" / f"{index}.jpg", large(draw_person(variant).image), quality=90)
    assert len(Corpus(tmp_path / "project", tmp_path / "source").photos) == 7


def test_real_photos_are_merged_with_their_copies_and_with_nothing_else(tmp_path, viton):
    originals = sorted([*viton.glob("*/image/*.jpg"), *viton.glob("*/cloth/*.jpg")])
    for index, path in enumerate(originals):
        put(tmp_path / "source" / f"{index}.jpg", path.read_bytes())
        put_copies(tmp_path / "source", index, Image.open(path))
    printed = Image.open(originals[-1])
    width, height = printed.size
    ImageDraw.Draw(printed).rectangle([0.48 * width, 0.45 * height, 0.52 * width, 0.48 * height], "magenta")
    put(tmp_path / "source" / "with a logo.jpg", printed, quality=95)
    corpus = Corpus(tmp_path / "project", tmp_path / "source")
    assert sorted(name.partition(" ")[0] for name in corpus.photos) == sorted(
        [*map(str, range(len(originals))), "with"]
    )


def test_a_test_photo_or_product_never_reaches_training(tmp_path):
    shop = tmp_path / "shop"
    for name in "abcd":
        put(shop / f"{name}.png", large(person(name)))
        put(shop / f"product {name}.png", large(product(name)))
    put(shop / "copy of a.jpg", large(person("a")).resize((900, 1200)))
    put(shop / "copy of product a.jpg", large(product("a")))
    rows = [
        "a.png,product a.png,test",
        "copy of a.jpg,,train",
        "b.png,copy of product a.jpg,train",
        "c.png,product a.png,",
    ]
    lines = ["person,garment,split", *rows, "d.png,product d.png,train"]
    corpus = Corpus(tmp_path / "project", put(shop / "list.csv", "\n".join(lines)))
    assert corpus.splits == {"copy of a": "test", "b": "held out", "c": "test", "d": "train"}


products = st.sets(st.sampled_from("abcdefghijkl"), max_size=2)
stated = st.sets(st.sampled_from(["train", "test"]))


@given(st.lists(st.builds(SplitConstraints, stated, products), max_size=20), st.randoms())
def test_no_product_is_on_both_sides_and_order_plays_no_part(ties, rng):
    photos = {f"photo {n}": each for n, each in enumerate(ties)}
    splits = assign_splits(photos, 0.3)
    train, test = (
        {each for name in photos if splits[name] == side for each in photos[name].shows} for side in ("train", "test")
    )
    assert not train & test
    assert all(splits[name] == "test" for name, each in photos.items() if "test" in each.splits)
    assert assign_splits(dict(rng.sample(list(photos.items()), len(photos))), 0.3) == splits


def test_a_made_up_split_is_stable_and_keeps_a_products_photos_together():
    photos = {f"photo {n}": SplitConstraints(shows={f"product {n // 3}"}) for n in range(3000)}
    splits = assign_splits(photos, 0.1)
    assert np.mean([split == "test" for split in splits.values()]) == pytest.approx(0.1, abs=0.03)
    assert all(splits[f"photo {n}"] == splits[f"photo {n - n % 3}"] for n in range(3000))
    assert assign_splits(dict(list(photos.items())[:1000]), 0.1).items() <= splits.items()


def test_more_copies_than_candidates_still_count_once(tmp_path):
    for quality in range(50, 95):
        put(tmp_path / "source" / f"{quality}.jpg", large(person("a")), quality=quality)
    assert list(Corpus(tmp_path / "project", tmp_path / "source").photos) == ["94"]
