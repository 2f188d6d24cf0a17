"""Each layout, in miniature: the exact pairs, categories and splits, with every file accounted for."""

import io
import json
import os
import tarfile

import pytest
from PIL import ImageFile

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.parsed_segments import ParsedSegments
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.reading import read_source
from bootcomp_pipeline.store import tables
from tests.corpora import Corpus
from tests.pictures import label_map, person, product, put

EVERYTHING = "hat|sunglasses|upper garment|skirt|pants|dress|shoes|bag|scarf|other"


def viton(folder, split, numbers, maps="image-parse-v3"):
    for number in numbers:
        put(folder / split / "image" / f"{number}.jpg", person(number))
        put(folder / split / "cloth" / f"{number}.jpg", product(number))
        put(folder / split / "cloth-mask" / f"{number}.jpg", product(number).convert("L"))
        put(folder / split / maps / f"{number}.png", label_map(number, {4: 5, 6: 9, 7: 6}))
    put(
        folder / f"{split}_pairs.txt",
        "".join(f"{a}.jpg {b}.jpg\n" for a, b in zip(numbers, reversed(numbers), strict=True)),
    )


@pytest.mark.parametrize("inner", ["", "downloads/zalando-hd-resized"])
def test_viton_hd_pairs_by_name_and_never_by_its_shuffled_list(root, source, inner):
    viton(source / inner, "train", [1, 2, 3])
    viton(source / inner, "test", [4, 5], maps="image-parse")
    corpus = Corpus(root, source)
    assert corpus.pairs == [(str(n), str(n), "upper garment") for n in range(1, 6)]
    assert corpus.splits == {"1": "train", "2": "train", "3": "train", "4": "test", "5": "test"}
    assert all(row["labels"][0]["scheme"] == "viton-hd" for row in corpus.photos.values())
    assert corpus.accounts_for(source) == (15, 0, 0, 7)
    assert ParsedSegments(Weights(corpus.project)).label_ids("viton-hd") == {
        "hat": (1,), "sunglasses": (4,), "upper garment": (5, 6, 7), "skirt": (12,), "pants": (9,),
        "shoes": (18, 19), "scarf": (11,),
    }  # fmt: skip


def test_bad_files_are_rejected_with_their_reasons_and_picked_up_once_mended(root, source):
    viton(source, "train", range(1, 9))
    train = source / "train"
    good = {path: path.read_bytes() for path in source.rglob("*.*")}
    put(train / "image/1.jpg", good[train / "image/1.jpg"][:900])
    (train / "cloth/2.jpg").unlink()
    put(train / "image-parse-v3/3.png", label_map(3).convert("RGB"))
    put(train / "image-parse-v3/4.png", label_map(4).resize((100, 100)))
    (train / "image/5.jpg").unlink()
    put(train / "cloth/6.jpg", b"")
    (train / "image-parse-v3/7.png").unlink()
    corpus = Corpus(root, source)
    assert [pair[0] for pair in corpus.pairs] == ["7", "8"]
    assert {name: len(row["labels"]) for name, row in corpus.photos.items()} == {"2": 1, "6": 1, "7": 0, "8": 1}
    reasons = dict(corpus.files.drop_nulls("reason").select("path", "reason").rows())
    for file, reason in {
        "image/1.jpg": "truncated",
        "cloth/2.jpg": "missing",
        "image-parse-v3/3.png": "saved as RGB",
        "image/3.jpg": "3.png cannot be used",
        "image-parse-v3/4.png": "100x100, but its photo is 96x128",
        "image/5.jpg": "missing",
        "cloth/5.jpg": "no photo",
        "cloth/6.jpg": "empty",
    }.items():
        assert reason in reasons[str(train / file)]
    assert corpus.accounts_for(source) == (9, 0, 11, 10)

    for path, data in good.items():
        put(path, data)
    mended = Corpus(root, source)
    assert (len(mended.pairs), mended.rejected) == (8, {})


@pytest.mark.parametrize("lists", ["top level", "by category"])
def test_dresscode(root, source, lists):
    rows = {"train_pairs.txt": [], "test_pairs_paired.txt": []}
    for code, category in enumerate(["upper_body", "lower_body", "dresses"]):
        for offset, name in enumerate(rows):
            item = f"{2 * code + offset:06}"
            put(source / category / "images" / f"{item}_0.jpg", person(item))
            put(source / category / "images" / f"{item}_1.jpg", product(item))
            put(source / category / "label_maps" / f"{item}_4.png", label_map(item))
            put(source / category / "skeletons" / f"{item}_5.jpg", person(f"skeleton {item}"))
            rows[name].append(f"{item}_0.jpg\t{item}_1.jpg\t{code}\n")
            if lists == "by category":
                put(source / category / name, f"{item}_0.jpg\t{item}_1.jpg\n")
    for name, lines in rows.items() if lists == "top level" else []:
        put(source / name, "".join(lines))
    put(source / "test_pairs_unpaired.txt", "000001_0.jpg\t000000_1.jpg\t0\n")
    corpus = Corpus(root, source)
    categories = ["upper garment", "skirt|pants", "dress"]
    assert corpus.pairs == [(f"{n:06}_0", f"{n:06}_1", categories[n // 2]) for n in range(6)]
    assert corpus.splits == {f"{n:06}_0": ["train", "test"][n % 2] for n in range(6)}
    assert all(row["labels"][0]["scheme"] == "atr" for row in corpus.photos.values())
    assert corpus.accounts_for(source)[:3] == (18, 0, 0)


def inshop(folder, prefix=""):
    photos = [
        (1, "01_1_front", "train"),
        (1, "01_2_side", "train"),
        (2, "02_1_front", "query"),
        (2, "02_3_back", "gallery"),
    ]
    lines = ["6", "image_name item_id evaluation_status", "img/MEN/Tees/id_00000009/gone.jpg id_00000009 train"]
    for item, view, status in [*photos, (1, "01_6_flat", "train")]:
        name = f"img/WOMEN/Dresses/id_{item:08}/{view}.jpg"
        put(folder / prefix / name, person(view), quality=95)
        lines.append(f"{name}      id_{item:08} {status}")
    put(folder / "Eval" / "list_eval_partition.txt", "\r\n".join(lines))


@pytest.mark.parametrize("prefix", ["", "Img"])
def test_deepfashion_inshop(root, source, prefix):
    inshop(source, prefix)
    corpus = Corpus(root, source)
    assert corpus.splits == {"01_1_front": "train", "01_2_side": "train", "02_1_front": "test", "02_3_back": "test"}
    assert (corpus.pairs, list(corpus.rejected)) == ([], ["gone.jpg"])
    assert corpus.accounts_for(source) == (4, 0, 0, 2)


def test_deepfashion_multimodal_shares_its_photos_and_splits_with_inshop(root, source, tmp_path):
    inshop(other := tmp_path / "inshop")
    copy, new = "WOMEN-Dresses-id_00000001-01_1_front", "WOMEN-Dresses-id_00000002-02_4_full"
    put(source / "images" / f"{copy}.jpg", person("01_1_front").resize((192, 256)), quality=95)
    put(source / "images" / f"{new}.jpg", person("new"))
    put(source / "segm" / f"{copy}_segm.png", label_map("01_1_front", {4: 1, 9: 11}))
    put(source / "captions.json", json.dumps({f"{copy}.jpg": "She wears a top."}))
    corpus = Corpus(root, other, source)
    assert corpus.splits == {
        copy: "train",
        new: "test",
        "01_2_side": "train",
        "02_1_front": "test",
        "02_3_back": "test",
    }
    assert [(corpus.photos[name]["caption"], len(corpus.photos[name]["labels"])) for name in (copy, new)] == [
        ("She wears a top.", 1),
        (None, 0),
    ]
    assert (corpus.accounts_for(source), corpus.accounts_for(other)) == ((3, 0, 0, 1), (3, 1, 0, 2))
    assert ParsedSegments(Weights(corpus.project)).label_ids("deepfashion-multimodal") == {
        "hat": (7,), "sunglasses": (8,), "upper garment": (1, 2), "skirt": (3,), "pants": (5, 6), "dress": (4, 21),
        "shoes": (11,), "bag": (12,), "scarf": (9,),
    }  # fmt: skip


def shard(path, products):
    with tarfile.open(put(path, b""), "w") as archive:
        for item, pictures in products.items():
            members = {f"{item}.json": json.dumps(dict(enumerate(pictures))).encode()}
            for index, facts in enumerate(pictures):
                draw = product if facts.get("TYPE") == "SIMPLE" else person
                draw(f"{item}.{index}").save(buffer := io.BytesIO(), "JPEG")
                members[f"{item}.{index}.jpg"] = buffer.getvalue()
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def test_laion_fashion(root, source):
    worn = {"TYPE": "COMPLEX", "blip2_caption1": "a woman"}

    def alone(category):
        return {"TYPE": "SIMPLE", "CATEGORY": category, "blip2_caption1": "a thing"}

    shard(
        source / "TRAIN/0.tar",
        {7: [worn, {"TYPE": "PARTIAL_COMPLEX"}, alone("Bags"), alone("Bags")], 8: [alone("Feet")]},
    )
    shard(source / "TRAIN/1.tar", {9: [worn, alone("Lower Body"), {}], 10: [worn, alone("Waist")]})
    shard(source / "VALID/0.tar", {11: [worn, alone("Outwear")], 12: [worn, alone(None)]})
    put(source / "TRAIN/2.tar", b"half a download" * 99)
    corpus = Corpus(root, source)
    assert corpus.pairs == [
        ("10.0", "10.1", "other"),
        ("11.0", "11.1", "upper garment"),
        ("12.0", "12.1", EVERYTHING),
        *((f"7.{photo}", f"7.{bag}", "bag") for photo in (0, 1) for bag in (2, 3)),
        ("9.0", "9.1", "skirt|pants"),
    ]
    assert {name for name, split in corpus.splits.items() if split == "test"} == {"11.0", "12.0"}
    assert (corpus.photos["7.0"]["caption"], corpus.photos["7.1"]["caption"]) == ("a woman", None)
    assert corpus.accounts_for(source, in_archives=20) == (12, 0, 3, 9)
    (picture,) = Pictures(corpus.project).load([corpus.photos["9.0"]["key"]], 128, 96)
    assert picture.getpixel((0, 0)) == pytest.approx(person("9.0").getpixel((0, 0)), abs=6)


def test_nested_folders_with_any_names(root, source):
    names = [
        "a.JPG",
        "2024/spring/b c.jpeg",
        "2024/été #1.PNG",
        "d.webp",
        "e.TIFF",
        "f.avif",
        os.fsdecode(b"caf\xe9.png"),
    ]
    for index, name in enumerate(names):
        put(source / name, person(index))
    put(source / "no suffix", person("bare"), format="JPEG")
    put(source / "notes.txt", "Shot in May")
    put(source / "prices.csv", "sku,price\n1,2\n")
    put(source / "._a.JPG", b"\0\5\26\7")
    put(source / ".thumbnails/a.jpg", person("thumbnail"))
    put(source / "broken.jpg", "<html>404</html>")
    (source / "2024" / "again").symlink_to(source)
    corpus = Corpus(root, source)
    assert (len(corpus.photos), corpus.pairs, list(corpus.rejected)) == (8, [], ["broken.jpg"])
    assert set(corpus.splits.values()) == {"train", "test"}
    assert corpus.accounts_for(source) == (8, 0, 1, 4)
    assert len(Pictures(corpus.project).load([row["key"] for row in corpus.photos.values()], 8, 8)) == 8


def test_folders_named_train_and_test_are_splits(root, source):
    for name in ("Train/x/a", "Train/b", "test/c"):
        put(source / f"{name}.png", person(name))
    assert Corpus(root, source).splits == {"a": "train", "b": "train", "c": "test"}


def test_a_project_at_its_sources_root_reads_the_users_photos_under_data_and_none_of_its_own(source):
    put(source / "bootcomp.toml", "")
    for name in ("a", "data/b", "data/models/c", "data/reports/2024/d"):
        put(source / f"{name}.png", person(name))
    put(source / f"data/reports/{'0' * 32}/sheet.png", person("generated"))
    put(source / f"data/world/{'0' * 12}/people/train-00000.png", person("drawn"))
    first = Corpus(source, source)
    assert sorted(first.photos) == ["a", "b", "c", "d"]
    assert Corpus(source, source).counts == first.counts


@pytest.mark.parametrize("name", ["b", "b.png"])
def test_a_link_that_points_at_itself_costs_no_other_file(root, source, name):
    for each in ("a", "c", "d/e"):
        put(source / f"{each}.png", person(each))
    (source / name).symlink_to(name)
    corpus = Corpus(root, source)
    assert (sorted(corpus.photos), [*corpus.rejected]) == (["a", "c", "e"], ["b.png"] * (name == "b.png"))


def test_an_unknown_layout_is_told_what_was_found_and_what_is_accepted(source):
    for name in ("a.mp4", "b.mp4", "c.psd"):
        put(source / name, "?")
    with pytest.raises(BootCompError, match=r"(?s)2 \.mp4, 1 \.psd.*A source can be.*a catalogue.*VITON-HD"):
        read_source(source)


@pytest.mark.parametrize("mishap", ["gone", "empty", "all unreadable"])
def test_a_source_that_has_gone_is_an_error_and_deletes_nothing(root, source, tmp_path, mishap):
    put(tmp_path / "other" / "b.png", person("b"))
    put(source / "a.png", person("a"))
    before = Corpus(root, tmp_path / "other", source)
    put(source / "a.png", "?") if mishap == "all unreadable" else (source / "a.png").unlink()
    if mishap == "gone":
        source.rmdir()
    with pytest.raises(BootCompError, match=f"The source {source}"):
        Corpus(root, tmp_path / "other", source)
    assert len(before.project.store.read(tables.PHOTOS)) == 2


def test_sources_are_only_read_and_only_once(root, source, monkeypatch):
    viton(source, "train", [1, 2])

    def state():
        return {path: path.stat().st_ctime_ns for path in source.rglob("*")}

    before, first = state(), Corpus(root, source)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("a file was decoded again"))
    assert Corpus(root, source).pairs == first.pairs
    assert state() == before
