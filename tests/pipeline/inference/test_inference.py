"""`generate` in batches, `decompose`, and a domain other than fashion."""

import json
import shutil
from random import Random

import numpy as np
import pytest
import tomlkit
from PIL import Image

from bootcomp_models.diffusion.decomposer import Decomposer
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.provenance import recipe_in
from bootcomp_models.world.cast import random_person, resident
from bootcomp_models.world.drawing import draw_person
from bootcomp_pipeline.sources.reading import read_source
from bootcomp_pipeline.store.tables import TRAINING_SETS
from tests.corpora import Corpus
from tests.pictures import person, product, put
from tests.shops import Shop, workers_in_process


def test_a_batch_resumes_survives_a_bad_photo_and_never_replaces_other_work(shop, tmp_path):
    for name, picture in {
        "top": product("a"),
        "anna": person("a"),
        "wall": Image.new("RGB", (90, 90), "white"),
    }.items():
        put(tmp_path / f"{name}.png", picture)
    outfits = {
        "plain": {"top": "top.png"},
        "bad": {"top": "top.png", "@person": "wall.png"},
        "worn": {"top": "top.png", "@person": "anna.png", "@pose": "anna.png", "@negative_prompt": "hat"},
    }
    out, file = tmp_path / "out", put(tmp_path / "outfits.json", json.dumps(outfits))
    command = ["generate", f"--outfits={file}", f"--out={out}", "--images=2", "--sampler=euler", "--sheet"]
    with pytest.raises(BootCompError, match=r"2 of 6 pictures could not be made.*nobody was found"):
        shop.command(*command)
    made = {path.name: path.stat().st_mtime_ns for path in out.glob("*.png")}
    assert sorted(made) == ["plain-2.png", "plain.png", "worn-2.png", "worn.png"]
    assert recipe_in(out / "worn-2.png")["seed"] == recipe_in(out / "worn.png")["seed"] + 1
    assert recipe_in(out / "worn.png")["controlnet"] == "controlnet"
    assert Image.open(out / "sheets/worn.png").width == 5 * 288

    put(tmp_path / "wall.png", person("b"))
    assert "Kept 4" in shop.command(*command)
    assert made.items() < {path.name: path.stat().st_mtime_ns for path in out.glob("*.png")}.items()
    with pytest.raises(BootCompError, match="--overwrite"):
        shop.command(*command, "--text-scale=5")
    put(file, json.dumps({"a": outfits["plain"], "a-2": outfits["plain"]}))
    with pytest.raises(BootCompError, match="Rename the outfit 'a-2'"):
        shop.command(*command)
    for names in (["Look", "look"], ["caf\u00e9", "cafe\u0301"], ["CON"], ["nul.old"], ["a:b"]):
        put(file, json.dumps(dict.fromkeys(names, outfits["plain"])))
        with pytest.raises(BootCompError, match=f"Rename the outfit '{names[-1]}'"):
            shop.command(*command)


def test_decompose_needs_no_project_and_gives_the_pipelines_segments(shop, tmp_path):
    photos = [
        shop.photo("p0"),
        put(tmp_path / "broken.jpg", "?"),
        put(tmp_path / "wall.png", Image.new("RGB", (90, 90), "white")),
    ]
    models = [f"--checkpoint={shop.root / 'data/checkpoint'}", "--base=builtin:backbone"]
    good, broken, wall = json.loads(
        Shop(tmp_path).command("decompose", *photos, *models, f"--out={tmp_path / 'out'}", "--json")
    )
    assert "not a JPEG" in broken["rejected"]
    assert "nobody" in wall["rejected"]
    with pytest.raises(BootCompError, match="named by --checkpoint"):
        Shop(tmp_path).command("decompose", photos[0], "--checkpoint=./nowhere", models[1])
    assert not (tmp_path / "data").exists()
    library = shop.library
    segments = library.segments().filter(photo=library.trace(photos[0])["made from"]["key"])
    assert {part["category"] for part in good["parts"]} == set(segments["category"])
    for part in good["parts"]:
        stored = library.image(segments.filter(category=part["category"])["key"][0])
        assert Image.open(tmp_path / "out/p0" / part["segment"]).tobytes() == stored.tobytes()
    views = [view for part in good["parts"] for view in part["views"]]
    assert views
    assert all(0 < view["distance"] < 2 and recipe_in(tmp_path / "out/p0" / view["file"]) for view in views)


def test_decompose_fills_its_batches_across_photos_and_resumes(shop, tmp_path, monkeypatch):
    photos, draw, batches = [shop.photo(f"p{n}") for n in range(5)], Decomposer.draw, []

    def counting(decomposer, segments, *rest):
        batches.append(len(segments))
        return draw(decomposer, segments, *rest)

    def decompose(out, *arguments):
        batches.clear()
        return json.loads(shop.command("decompose", *arguments, f"--out={tmp_path / out}", "--json"))

    monkeypatch.setattr(Decomposer, "draw", counting)
    shop.set("compute.batch_size=5")
    whole = decompose("out", *photos)
    assert (set(batches[:-1]), sum(batches)) == (
        {5},
        sum(len(part["views"]) for each in whole for part in each["parts"]),
    )
    decompose("alone", photos[3])
    for path in tmp_path.glob("alone/p3/*.png"):
        together, alone = (np.asarray(Image.open(each), int) for each in (tmp_path / "out/p3" / path.name, path))
        assert np.abs(together - alone).max() <= 1

    assert (decompose("out", *photos), batches) == (whole, [])
    shutil.rmtree(tmp_path / "out/p3")
    assert decompose("out", *photos)[3]["folder"] == whole[3]["folder"]
    assert batches == [sum(len(part["views"]) for part in whole[3]["parts"])]
    for other in ([photos[0], "--steps=3"], [put(tmp_path / "p0.png", person("other"))]):
        with pytest.raises(BootCompError, match="exists already"):
            decompose("out", *other)


def test_masked_views_of_objects_train_a_decomposer_that_draws_new_views(shop, tmp_path):
    def view(folder, name, subject):
        drawing = draw_person(
            random_person(Random(f"{folder}/{name}".removeprefix(str(tmp_path))), resident(subject).outfit)
        )
        put(folder / f"images/{name}.png", drawing.image)
        put(folder / f"masks/{name}.png.png", Image.fromarray(drawing.labels > 0))

    for number in range(4):
        for name in "abc":
            view(tmp_path / f"views/doll/{number}", name, str(number))
    view(tmp_path / "scenes", "shelf", "new")
    put(
        tmp_path / "scenes/list.csv",
        "person,mask,category,caption,split\nimages/shelf.png,masks/shelf.png.png,Dolls,A shelf,train",
    )
    settings = tomlkit.loads((shop.root / "bootcomp.toml").read_text()).unwrap()
    settings |= {
        "sources": [str(tmp_path / "views"), str(tmp_path / "scenes")],
        "categories": {"extends": "none", "spellings": {"doll": []}},
    }
    toys = Shop(put(tmp_path / "toys/bootcomp.toml", tomlkit.dumps(settings)).parent)
    toys.set('models.parser=""', "decomposition.sampling.product_prompt=Another view of a {category}")
    with workers_in_process():
        assert toys.run("filtered_multi_garment_set")["single_pair_corpus"] == 12
        toys.run("eval_set")
    library, model = toys.library, toys.project.store.head("decomposition_model")
    examples = toys.project.store.read(TRAINING_SETS).filter(
        set=library.trace(model)["made from"]["training_set"]["key"]
    )
    assert set(examples["target"]) == set(examples["references"].explode()) <= set(library.segments()["key"])
    assert all(row["target"] != row["references"][0] for row in examples.to_dicts())
    assert library.trace(model)["made from"]["product_prompt"] == "Another view of a {category}"
    assert library.trace(tmp_path / "scenes/images/shelf.png")["made from"]["key"] in library.filtered()["photo"]

    options = [
        f"--mask={tmp_path / 'scenes/masks/shelf.png.png'}",
        "--category=doll",
        "--views=3",
        f"--out={tmp_path / 'out'}",
    ]
    toys.command("decompose", tmp_path / "scenes/images/shelf.png", *options)
    views = [tmp_path / f"out/shelf/doll{suffix}.png" for suffix in ("", "-2", "-3")]
    assert len({np.asarray(Image.open(path)).tobytes() for path in views}) == 3
    assert recipe_in(views[0])["sampling"]["product_prompt"] == "Another view of a {category}"


def test_generate_maps_known_spellings_and_refuses_what_the_encoder_never_learnt(shop, tmp_path):
    top, elsewhere = put(tmp_path / "top.png", product("a")), Shop(tmp_path)
    models = [f"--checkpoint={shop.root / 'data/checkpoint'}", "--base=builtin:backbone"]

    def generate(place, category, *more):
        place.command("generate", f"--garment={category}={top}", f"--out={tmp_path}", "--overwrite", *more)
        return recipe_in(file := tmp_path / "outfit.png")["garments"][0]["category"], Image.open(file).tobytes()

    assert (
        generate(shop, "Shirts") == generate(shop, "upper garment") != generate(shop, "Shirts", "--categories-as-typed")
    )
    assert generate(elsewhere, "shirts", *models)[0] == "upper garment"
    for typed, hint in ("uper garment", "mean 'upper garment'"), ("bottoms", "'pants'"), ("sunglasses", "Use one of"):
        for place, more in (shop, []), (elsewhere, models):
            with pytest.raises(BootCompError, match=f"(?s)not trained on the category '{typed}'.*{hint}"):
                generate(place, typed, *more)
    (shop.root / "data/checkpoint/comp/bootcomp.json").unlink()
    assert generate(elsewhere, "uper garment", *models, "--height=32", "--width=24", "--steps=1")[0] == "uper garment"


def test_no_output_comes_back_as_a_source_photo_unless_its_folder_is_added(shop, tmp_path):
    put((photos := tmp_path / "photos") / "anna.png", person("anna"))
    garment = f"--garment=top={shop.photo('p0-product')}"
    for out in (photos, photos / "generated"):
        shop.command("generate", garment, f"--out={out}", "--sheet")
    shop.command("decompose", shop.photo("p0"), f"--out={photos / 'decomposed'}")
    shop.command("search", shop.photo("p0-product"), f"--sheet={photos / 'hits.png'}")
    shop.command("export", "eval", photos / "eval")
    shop.command("export", "set", photos / "set", "--format=webdataset")
    corpus = Corpus(tmp_path / "project", photos)
    assert [*corpus.photos] == ["anna"]
    assert corpus.accounts_for(photos)[:3] == (1, 0, 0)
    for folder in ("generated", "decomposed", "eval/real"):
        assert len(read_source(photos / folder).entries) == len([*(photos / folder).rglob("*.png")])
    for name in ("anna.png", "outfit.png", "hits.png"):  # as if the photos' disk were not mounted
        (photos / name).unlink()
    shutil.rmtree(photos / "sheets")
    with pytest.raises(BootCompError, match="no usable photos"):
        read_source(photos)


def test_a_sheet_never_replaces_another_file(shop, tmp_path):
    mine = put(tmp_path / "sheets/outfit.png", person("mine")).read_bytes()
    with pytest.raises(BootCompError, match="--overwrite"):
        shop.command("generate", f"--garment=top={shop.photo('p0-product')}", f"--out={tmp_path}", "--sheet")
    assert (tmp_path / "sheets/outfit.png").read_bytes() == mine
