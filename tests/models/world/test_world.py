"""The world, its measure, and the models that ship with it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bootcomp_models import Parser, cut_segments
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.embedding import VisionModel, cosine_distance
from bootcomp_models.files.hub import BUILT_IN_FOLDER, Model
from bootcomp_models.pixels import to_tensor
from bootcomp_models.text.categories import ATR, SUNGLASSES
from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_person, draw_product
from bootcomp_models.world.likeness import line_up, look_of, picks_out, product_look
from bootcomp_models.world.pretraining.__main__ import RECIPES

PEOPLE = [resident(f"unseen-{n}") for n in range(20)]


def patterned(person):
    return [garment for garment in person.outfit if garment.category != SUNGLASSES]


@given(st.integers(0, 10**6))
def test_the_measure_picks_out_every_truly_worn_garment(number):
    drawing = draw_person(person := resident(str(number)))
    assert len(patterned(person)) >= 3
    for garment in patterned(person):
        assert picks_out(look_of(drawing.image, np.isin(drawing.labels, ATR[garment.category])), garment)


def test_the_right_colours_in_a_wrong_pattern_do_not_pass():
    for garment in (garment for person in PEOPLE[:5] for garment in patterned(person)):
        others = line_up(garment)
        assert len(others) == 9
        assert {other.category for other in others} == {garment.category}
        twins = [other for other in others if other.colours == garment.colours]
        assert len({garment.pattern, *(twin.pattern for twin in twins)}) == 4
        assert not any(picks_out(product_look(draw_product(twin).image), garment) for twin in twins)
        assert not picks_out(None, garment)


def test_the_shipped_weights_are_small():
    assert 1e6 < sum(path.stat().st_size for path in BUILT_IN_FOLDER.rglob("*") if path.is_file()) <= 20e6


def test_the_shipped_parser_and_vae_are_accurate():
    drawings = [draw_person(person) for person in PEOPLE]
    photos, truth = [each.image for each in drawings], np.stack([each.labels for each in drawings])
    assert (np.stack(Parser("builtin:parser")(photos)) == truth)[truth > 0].mean() > 0.95
    backbone, pixels = Backbone.load(Model("builtin:backbone", "base"), device="cpu"), to_tensor(photos)
    assert (backbone.decode(backbone.encode(pixels)) - pixels).square().mean().sqrt() < 0.06


def test_the_shipped_scorer_prefers_the_true_product_to_its_twin():
    embed, wins = VisionModel("builtin:scorer"), []
    for person in PEOPLE:
        drawing = draw_person(person)
        segments = {each.category: each.image for each in cut_segments(drawing.image, drawing.labels)}
        for garment in patterned(person):
            twin = replace(garment, pattern=line_up(garment)[0].pattern)
            worn, true, wrong = embed(
                [segments[garment.category], draw_product(garment).image, draw_product(twin).image]
            )
            wins.append(bool(cosine_distance(worn, true) < cosine_distance(worn, wrong)))
    assert np.mean(wins) > 0.95


@pytest.mark.filterwarnings("ignore")
@pytest.mark.long
def test_the_recipes_rebuild_models_that_load(tmp_path):
    with torch.compiler.set_stance("force_eager"):
        for recipe in RECIPES.values():
            recipe.pretrain(tmp_path, steps=2)

    def files(folder):
        return sorted(path.relative_to(folder) for path in folder.rglob("*.*"))

    assert files(tmp_path) == files(BUILT_IN_FOLDER)
    rebuilt, shipped = (
        Backbone.load(Model(str(each / "backbone"), "base")).network() for each in (tmp_path, BUILT_IN_FOLDER)
    )
    assert [weight.shape for weight in rebuilt.parameters()] == [weight.shape for weight in shipped.parameters()]
    assert Parser(tmp_path / "parser").ids == Parser("builtin:parser").ids == ATR
