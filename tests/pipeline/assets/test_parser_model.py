"""The project's own parser, on a tiny backbone with random weights, and layers of clothing."""

import os
import signal

import numpy as np
import pytest
import torch
from PIL import Image

from bootcomp_models import Parser
from bootcomp_models.errors import BootCompError
from bootcomp_models.files.history import History
from bootcomp_models.text.categories import ATR_NAMES
from bootcomp_models.training import parser as training
from bootcomp_pipeline.assets.parser_model.labels import LabelSets
from bootcomp_pipeline.assets.single_pair_corpus import SinglePairCorpus
from bootcomp_pipeline.lineage.origins import origins_of
from bootcomp_pipeline.project.categories import Categories
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.adding import add_source, create_project
from bootcomp_pipeline.sources.schemes import ATR, scheme_of
from tests.pictures import label_map, person, product, put
from tests.shops import Shop, workers_in_process


def labelled_folder(folder, count, names=ATR_NAMES):
    put(folder / "labels.txt", "\n".join(names))
    for n in range(count):
        put(folder / f"images/{n}.png", person(n))
        put(folder / f"labels/{n}.png", label_map(n))
    return folder


@pytest.fixture
def shop(tmp_path, tiny):
    for n in range(3):
        put(tmp_path / f"own/{n}.png", person(f"own {n}"))
    size = ["parser_training.height=112", "parser_training.width=84", "parser_training.steps=6"]
    settings = ["models.parser=train", f"models.parser_backbone={tiny('dinov2')}", *size]
    create_project(tmp_path / "project", "smoke", [tmp_path / "own"], settings)
    with workers_in_process() as launched:
        yield Shop(tmp_path / "project", launched)


def test_it_learns_from_a_source_of_its_own_and_parses_the_other_photos(shop, tmp_path):
    with pytest.raises(BootCompError, match="--only parser"):
        shop.run("parsed_segments")
    add_source(shop.project, labelled := labelled_folder(tmp_path / "labelled", 40), only="parser")
    shop.set("parser_training.steps=60")
    assert shop.run("parsed_segments")["parser_model"] == 1
    assert "IoU on held-out photos" in "".join(shop.said)
    own = shop.library.photos().filter(source=str(tmp_path / "own"))
    assert {*shop.library.segments()["photo"]} == {*own["key"]}
    assert shop.run("parsed_segments") == {}

    parser, wide = Parser(folder := shop.project.checkpoint / "parser"), Image.new("RGB", (192, 128), "white")
    assert {"face", "hair", "arm", "leg"} <= {*parser.names.values()}
    wide.paste(person("new"), (48, 0))
    found, in_wide = (np.isin(each, parser.ids["shoes"]) for each in parser([person("new"), wide]))
    truth = np.isin(label_map("new"), (9, 10))
    assert (found & truth).sum() / (found | truth).sum() > 0.3
    assert in_wide.shape == (128, 192)
    assert History.read(folder).held_out > 0
    assert str(labelled) in origins_of(shop.project, folder.resolve().parent.name)
    assert shop.library.trace(folder)["kind"] == "parser"

    shop.set("parser_training.steps=2")
    assert shop.dry_run("parsed_segments").keys() == {"parser_model", "parsed_segments"}
    shop.run("parsed_segments")
    shop.command("prune", "--yes")
    assert [*shop.project.data.glob("models/*"), *shop.project.data.glob("training/*")] == [folder.resolve().parent]


def test_a_stopped_training_resumes_to_the_same_weights(shop, tmp_path, monkeypatch):
    add_source(shop.project, labelled_folder(tmp_path / "labelled", 6))
    shop.run("parser_model")
    whole = (weights := (shop.project.checkpoint / "parser").resolve() / "model.safetensors").read_bytes()
    weights.parent.rename(tmp_path / "first")
    loss_of, calls = training.loss_of, []

    def interrupted(*arguments):
        calls.append(len(calls) == 7 and os.kill(os.getpid(), signal.SIGTERM))
        return loss_of(*arguments)

    monkeypatch.setattr(training, "loss_of", interrupted)
    with pytest.raises(BootCompError, match="at step 3"):
        shop.run("parser_model")
    shop.run("parser_model")
    assert (len(calls), weights.read_bytes() == whole) == (18, True)


def test_a_source_says_nothing_about_what_it_has_no_label_for():
    layers = scheme_of(["", "coat", "shirt", "suit", "skin", "belt"])
    sets = LabelSets(Categories(extends="fashion-2"), [[{"scheme": each, "category": None}] for each in (ATR, layers)])
    background, coat, shirt, suit, skin, belt = sets.of_scheme(layers)
    assert (coat, shirt, skin, suit) == ({"outerwear"}, {"upper garment"}, {"face", "arm", "leg"}, {*sets.labels})
    assert background == belt == {*sets.labels} - coat - shirt - skin
    assert sets.of_scheme(ATR)[0] == {"background"}
    assert sets.of_scheme(ATR)[4] == coat | shirt


def test_the_loss_does_not_choose_among_the_labels_that_a_pixel_may_have():
    allowed = torch.tensor([[1.0, 0, 0], [0, 1, 1]]).T[None, :, None]
    logits = torch.tensor([[9.0, 0, 0], [0, 9, -9]]).T[None, :, None]
    first, second, wrong = (
        training.loss_of(logits[:, order], torch.zeros(1, 3), allowed) for order in ([0, 1, 2], [0, 2, 1], [1, 0, 2])
    )
    assert first == pytest.approx(second)
    assert wrong > first + 1


@pytest.mark.parametrize(("tells_layers", "category"), [(True, "outerwear"), (False, "upper garment")])
def test_a_coat_pairs_with_its_own_segment_or_else_with_the_top(tmp_path, tells_layers, category):
    source = labelled_folder(tmp_path / "source", 1, ["background", "shirt", "coat" if tells_layers else "top"])
    put(source / "labels/0.png", Image.fromarray(np.repeat(np.uint8([0, 1, 2]), 32)[None].repeat(128, 0)))
    put(source / "coat.png", product(0))
    put(source / "list.csv", "person,garment,category\nimages/0.png,coat.png,Coats\n")
    create_project(tmp_path / "project", "smoke", [source], [])
    with workers_in_process():
        (shop := Shop(tmp_path / "project")).run("parsed_segments"), shop.run("single_pair_corpus")
    assert {*shop.library.segments()["category"]} == {"upper garment", category}
    pairs = SinglePairCorpus(Weights(shop.project))
    assert pairs.as_worn(pairs.complete_pairs())["category"].to_list() == [category]
