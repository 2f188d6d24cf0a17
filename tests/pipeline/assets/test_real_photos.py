"""The VITON-HD sample, with real SigLIP, SmolVLM and DINOv2."""

import re

import numpy as np
import pytest
from PIL import Image

from benchmarks.metrics_on_viton import wins
from bootcomp_models.images import load_image
from bootcomp_models.perception.classifier import Classifier
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS
from bootcomp_pipeline.assets.single_pair_corpus import PAIRS
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.project.categories import Categories
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store import tables
from tests.commands import init, report_of
from tests.pictures import put
from tests.shops import Shop, workers_in_process

pytestmark = pytest.mark.long

CLOTHES = re.compile(r"shirt|top\b|blouse|sweat|dress|jacket|pants|jeans|skirt|shorts|leotard|suit|sleeve|bra\b")


@pytest.fixture(scope="module")
def project(tmp_path_factory, viton):
    folder = init(tmp_path_factory.mktemp("viton") / "project", sources=[viton])
    with workers_in_process():
        Shop(folder).run(taus=["1.0"])
    return Project.open(folder)


def test_all_true_pairs_are_found_and_the_run_reaches_a_report(project):
    photos = dict(project.store.read(tables.PHOTOS, ["key", "path"]).rows())
    pairs = project.store.read(PAIRS)
    assert len(photos) == len(pairs) == 19
    assert all(
        path == photos[photo].replace("/image/", "/cloth/") for photo, path in pairs.select("photo", "path").rows()
    )
    report, _ = report_of(project.root)
    assert (report["filter"]["kept"], report["eval_set"]["outfits"]) == (9, 6)
    assert report["eval_set"]["empty_slots"] == ["lower garment", "shoes"]
    assert "truth" not in report


def test_each_top_is_cut_out_in_the_colours_of_its_product(project):
    tops = project.store.read(SEGMENTS, ["photo", "category", "image"]).filter(category="upper garment")
    pairs = tops.join(project.store.read(PAIRS), on="photo")
    assert len(pairs) == 19

    def middle(file):
        return np.median(np.asarray(load_image(file).resize((30, 40)))[15:27, 10:20], axis=(0, 1))

    worn, sold = (np.array([middle(each) for each in pairs[column]]) for column in ("image", "path"))
    distances = np.linalg.norm(worn[:, None] - sold[None], axis=-1)
    assert distances.diagonal().mean() < distances.mean() / 3


def test_the_captions_describe_the_clothes(project):
    captions = project.store.read(Captions.table)["caption"]
    assert captions.n_unique() == 9
    assert all(CLOTHES.search(caption.lower()) for caption in captions), list(captions)


def test_products_with_no_category_are_classed_as_upper_garments(viton):
    vocabulary, products = Vocabulary(Categories()), [*map(load_image, sorted(viton.glob("*/cloth/*.jpg")))]
    labels = vocabulary.labels(vocabulary.choices(None))
    words = Classifier("google/siglip-base-patch16-224", "cpu")(products, [list(labels)] * len(products))
    assert [labels[word] for word in words].count("upper garment") >= 17


def test_a_worn_top_finds_its_own_product_with_siglip(project):
    shop = Shop(project.root)
    shop.set(
        "models.embedder=google/siglip-base-patch16-224",
        "decomposition.sampling.height=512",
        "decomposition.sampling.width=384",
    )
    with workers_in_process():
        shop.run("single_pair_corpus")
        shop.run("parsed_segments")
    library = shop.library
    tops = library.segments().filter(category="upper garment")
    found = [library.search(key, kind="real", limit=1)["photo"][0] for key in tops["key"]]
    assert len(tops) == 19
    assert sum(hit == photo for hit, photo in zip(found, tops["photo"], strict=True)) >= 16


def test_dino_by_region_and_mp_lpips_prefer_the_true_product(viton):
    outcomes = wins(viton, side=256, wrong=3)
    assert len(outcomes["dino"]) == 57
    assert min(np.mean(outcomes[name]) for name in ("dino", "mp_lpips")) >= 0.8


def test_two_folders_are_paired_by_siglip_and_the_detector_finds_the_main_person_or_says_why_not(
    tmp_path, viton, test_data
):
    for photo in sorted(viton.glob("test/image/*.jpg"))[:4]:
        for folder, path in ("z", photo), ("a", viton / "test/cloth" / photo.name):
            put(tmp_path / "twins" / folder / photo.name, path.read_bytes())
    first, second = (
        load_image(each).resize((300, 448)) for each in sorted(test_data.glob("street-photos/images/*"))[:2]
    )
    (both := Image.new("RGB", (600, 448))).paste(first)
    both.paste(second, (300, 0))
    odd = {"two": both, "black": Image.new("RGB", (300, 448)), "top": load_image(min(viton.glob("train/cloth/*")))}
    odd |= {path.stem: load_image(path) for path in sorted(viton.glob("train/cloth/*"))[1:5]}
    for name, picture in odd.items():
        put(tmp_path / f"odd/{name}.png", picture)
    sources = [tmp_path / "twins", tmp_path / "odd"]
    shop = Shop(init(tmp_path / "project", sources=sources, models__detector="facebook/detr-resnet-50"))
    with workers_in_process() as launched:
        shop.run("single_pair_corpus"), shop.run("parsed_segments")
        launched.clear()
        assert (shop.run("parsed_segments"), launched) == ({}, [])
    assert [path.split("/")[-2] for path in shop.library.pairs()["path"]] == ["a"] * 4
    ((path, reason),) = (status := shop.status("parsed_segments")).rejections
    assert path.endswith("two.png") and reason.startswith("it shows 2 people")
    assert "nobody was found in the photo, for 6 of the inputs" in status.notes
