"""Labels that lie apart from their photos, and catalogues with other columns."""

import json

import numpy as np
import pytest
from pycocotools import mask as rle

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.label_maps import load_label_map
from bootcomp_pipeline.assets.parsed_segments import ParsedSegments
from bootcomp_pipeline.corpus.fingerprints import MASK, load_labels
from bootcomp_pipeline.corpus.scanning import list_sources
from bootcomp_pipeline.corpus.words import words_in_sources
from bootcomp_pipeline.project.locations import source_bytes
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.adding import add_source, create_project
from bootcomp_pipeline.sources.reading import read_source
from tests.corpora import Corpus, name
from tests.pictures import label_map, person, product, put
from tests.shops import Shop, workers_in_process


def regions(corpus, photo):
    """Each category's pixels, as the segments will see them."""
    found = {}
    for file in corpus.photos[photo]["labels"]:
        values = np.asarray(load_labels(source_bytes(file["path"], file["key"]), file["scheme"] or MASK))
        ids = (
            ParsedSegments(Weights(corpus.project)).label_ids(file["scheme"])
            if file["scheme"]
            else {file["category"]: [1]}
        )
        found |= {category: where for category in ids if (where := np.isin(values, ids[category])).any()}
    return found


def test_the_original_viton_pairs_by_number(root, source):
    for n in (1, 2):
        put(source / f"train/image/00000{n}_0.jpg", person(n))
        put(source / f"train/cloth/00000{n}_1.jpg", product(n))
        put(source / f"train/image-parse/00000{n}_0.png", label_map(n, {4: 5}))
    corpus = Corpus(root, source)
    assert corpus.pairs == [(f"00000{n}_0", f"00000{n}_1", "upper garment") for n in (1, 2)]
    assert corpus.accounts_for(source) == (6, 0, 0, 0)


@pytest.mark.parametrize("names", ["background\nskin\nBoots\ntee\n", "\ufeff3, tee\r\n\r\n2, Boots\r\n"])
@pytest.mark.parametrize("maps", ["labels", "masks"])
def test_a_folder_of_label_maps_is_read_by_its_list_of_names(root, source, names, maps):
    put(source / "labels.txt", names)
    for n, split in enumerate(("train", "test")):
        put(source / "images" / split / "a.jpg", person(n))
        put(source / maps / split / "a.png", label_map(n, {4: 3, 9: 2, 10: 2, 11: 1}))
    put(source / "images/train/b.jpg", person(2))
    put(source / maps / "train/gone.png", label_map(3))
    corpus = Corpus(root, source)
    assert corpus.accounts_for(source) == (5, 0, 1, 1)
    assert corpus.rejected == {"gone.png": "it is named gone, and belongs to no photo in the source"}
    n = ("train", "test").index(corpus.splits["a"])
    assert (regions(corpus, "a")["shoes"] == np.isin(label_map(n), (9, 10))).all()
    assert corpus.photos["b"]["labels"] == []


@pytest.mark.parametrize("names", ["hat\nshoes\n", "name\nbackground\nhat\n"])
def test_a_list_of_names_that_may_be_off_by_one_is_refused(source, names):
    put(source / "classes.txt", names)
    put(source / "images/a.jpg", person(0))
    put(source / "labels/a.png", label_map(0))
    with pytest.raises(BootCompError, match="not clear which value each name has"):
        read_source(source)


def box(left, top, right, bottom):
    (where := np.zeros((128, 96), bool))[top:bottom, left:right] = True
    return where


def coco(source, categories, shapes):
    put(source / "val/a.jpg", person(0))
    put(source / "val/b.jpg", person(1))
    content = {
        "images": [{"id": n, "file_name": f"{each}.jpg", "width": 96, "height": 128} for n, each in enumerate("ab")],
        "categories": [{"id": n, "name": each, "supercategory": ""} for n, each in enumerate(categories)],
        "annotations": [{"image_id": 0, "category_id": n, "segmentation": shape} for n, shape in shapes],
    }
    return put(source / "annotations/instances.json", json.dumps(content))


def polygon(left, top, right, bottom):
    return [[left, top, right, top, right, bottom, left, bottom]]


def test_coco_polygons_and_both_kinds_of_rle_give_labels_and_parts_cut_no_holes(root, source):
    packed = rle.encode(np.asfortranarray(box(10, 100, 20, 110).astype(np.uint8)))
    shapes = [
        (3, polygon(30, 30, 40, 40)),
        (0, polygon(10, 10, 60, 60)),
        (1, polygon(10, 10, 20, 40)),
        (2, {"size": [128, 96], "counts": packed["counts"].decode()}),
        (2, {"size": [128, 96], "counts": [90 * 128 + 120, 8, 5 * 128]}),
    ]
    coco(source, ["shirt, blouse", "sleeve", "shoe", "bag, wallet"], shapes)
    corpus = Corpus(root, source)
    got, bag = regions(corpus, "a"), box(30, 30, 40, 40)
    want = {
        "upper garment": box(10, 10, 60, 60) & ~bag,
        "shoes": box(10, 100, 20, 110) | box(90, 120, 91, 128),
        "bag": bag,
    }
    assert {each: got[each].tolist() for each in got} == {each: want[each].tolist() for each in want}
    assert corpus.photos["b"]["labels"] == []
    assert corpus.accounts_for(source, in_archives=1) == (3, 0, 0, 1)


def test_a_coco_file_that_knows_no_tops_gives_masks_and_leaves_the_rest_to_the_parser(root, source):
    coco(source, ["person", "handbag"], [(0, polygon(0, 0, 90, 120)), (1, polygon(30, 30, 40, 40))])
    corpus = Corpus(root, source)
    assert [(file["scheme"], file["category"]) for file in corpus.photos["a"]["labels"]] == [(None, "bag")]
    assert (regions(corpus, "a")["bag"] == box(30, 30, 40, 40)).all()


def test_a_bad_annotation_rejects_only_its_photo_and_a_bad_file_is_named(root, source):
    path = coco(source, ["shirt"], [(0, {"size": [5, 5], "counts": [25]})])
    corpus = Corpus(root, source)
    assert [*corpus.photos] == ["b"]
    assert "height and width are [5, 5]" in corpus.rejected["a.jpg"]
    with pytest.raises(BootCompError, match="Give the folder"):
        read_source(path)
    path.write_text(path.read_text()[:-9])
    with pytest.raises(BootCompError, match="looks like COCO annotations, but cannot be read"):
        read_source(source)


def test_fashionpedias_own_sample_is_cut_into_its_garments(root, test_data):
    create_project(root, "smoke", [test_data / "coco-sample"], ['models.parser=""'])
    with workers_in_process():
        (shop := Shop(root)).run("parsed_segments")
    worn = shop.library.segments().sort("category").group_by("photo").agg("category")["category"].to_list()
    assert sorted(worn) == [["dress", "shoes"], ["hat", "pants", "upper garment"]]


def test_the_street_photos_have_their_labels_and_every_garment_word_is_known(root, test_data):
    create_project(root, "smoke", [test_data / "street-photos"], [])
    (listing,) = list_sources(project := Project.open(root))
    assert len(listing.entries) == sum(name(each.photo) == name(each.labels) for each in listing.entries) == 800
    assert load_label_map(listing.entries[0].labels, 59).height == 448
    read = {each["word"]: each["categories"] for each in words_in_sources(project)[str(listing.path)]}
    assert [read[each] for each in ("pumps", "wedges", "cape", "skin")] == [
        ["shoes"],
        ["shoes"],
        ["outerwear"],
        ["other"],
    ]


def test_a_column_for_each_category_gives_a_pair_for_each_filled_cell(root, source):
    for n in range(2):
        put(source / f"p{n}.jpg", person(n))
    for n, each in enumerate(("top", "jeans", "boots", "gown")):
        put(source / f"{each}.jpg", product(n + 10))
    rows = [
        {
            "person": "p0.jpg",
            "upper": "top.jpg",
            "lower": "jeans.jpg",
            "overall": None,
            "shoe": "boots.jpg",
            "hat": "yes",
        },
        {"person": "p1.jpg", "overall": "gown.jpg", "bag": "lost.jpg"},
    ]
    put(source / "train.jsonl", "\n".join(map(json.dumps, rows)))
    corpus = Corpus(root, source)
    assert corpus.pairs == [
        ("p0", "boots", "shoes"),
        ("p0", "jeans", "skirt|pants"),
        ("p0", "top", "upper garment"),
        ("p1", "gown", "dress"),
    ]
    assert corpus.rejected == {"train.jsonl, line 2": "its garment of category bag 'lost.jpg' does not exist"}


def test_other_headings_are_mapped_when_a_source_is_added_and_move_with_it(root, source, tmp_path):
    put(source / "a.jpg", person(0))
    put(source / "b.jpg", product(0))
    put(source / "list.csv", "Export\nModel_Shot;Flat Lay;Kind;category\na.jpg;b.jpg;tee;42\n")
    create_project(root, "smoke", [], [])
    with pytest.raises(BootCompError, match=r"model_shot, flat lay, kind, category.*--column person=HEADING"):
        add_source(Project.open(root), source)
    with pytest.raises(BootCompError, match="no column 'Model'"):
        add_source(Project.open(root), source, None, ["person=Model"])
    assert "--column 'garment=Flat Lay'" in add_source(Project.open(root), source, None, ["person=model_shot"])
    assert add_source(Project.open(root), source, None, ["garment=Flat Lay", "category=Kind"]).endswith("1 pairs.")
    add_source(Project.open(root), source.rename(tmp_path / "moved"), source)
    ((entry,),) = (listing.entries for listing in list_sources(Project.open(root)))
    assert (name(entry.photo), name(entry.product), entry.category) == ("a", "b", "tee")
    assert [*Project.open(root).settings.columns] == [str(tmp_path / "moved")]
