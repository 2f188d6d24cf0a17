import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bootcomp_models import Parser
from bootcomp_models.errors import NobodyFound, SeveralPeople
from bootcomp_models.perception.detector import Box, main_person
from bootcomp_models.perception.main_person import MainPersonParser
from bootcomp_models.text.categories import ARM, FACE, LEG, OUTERWEAR, PANTS, UPPER
from bootcomp_models.try_on.masks import parts_of_skin, try_on_mask
from tests.pictures import label_map, person

MAIN = Box(0.1, 0.1, 0.4, 0.9)


@given(st.permutations([MAIN, Box(0.7, 0.3, 0.8, 0.6), Box(0.11, 0.1, 0.4, 0.7)]))
def test_passers_by_and_a_second_box_on_one_person_leave_the_main_one(boxes):
    assert main_person(boxes) == MAIN


@pytest.mark.parametrize(
    ("boxes", "outcome"),
    [([], NobodyFound), ([Box(0.4, 0.4, 0.45, 0.5)], NobodyFound), ([MAIN, Box(0.6, 0.15, 0.9, 0.9)], SeveralPeople)],
)
def test_a_photo_may_have_no_main_person(boxes, outcome):
    assert type(main_person(boxes)) is outcome


def test_only_the_main_persons_garments_are_labelled():
    photo, truth = Image.new("RGB", (192, 128), "white"), np.asarray(label_map("a"))
    photo.paste(person("a"), (0, 0))
    photo.paste(person("b").resize((48, 64)), (140, 60))
    boxes = [Box(0.02, 0.02, 0.48, 0.98), Box(0.73, 0.47, 0.98, 0.97)]
    (labels,) = MainPersonParser(Parser("builtin:parser"), lambda _: boxes, 128, 192, "pad")([photo])
    assert not labels[:, 110:].any()
    assert (labels[:, :96] == truth)[truth > 0].mean() > 0.7


def band(top, bottom, left=30, right=60):
    (mask := np.zeros((128, 96), bool))[top:bottom, left:right] = True
    return mask


def test_skin_is_told_apart_by_where_it_lies_against_the_clothes():
    body = {FACE: band(5, 20), ARM: band(40, 80, 20, 26), LEG: band(85, 115)}
    found = parts_of_skin(body[FACE] | body[ARM] | body[LEG], band(20, 85) | band(115, 125))
    assert all((found[name] == body[name]).all() for name in body)


def test_a_coat_goes_over_the_top_and_is_a_top_to_a_parser_that_knows_no_coats():
    parts = {FACE: band(5, 20), UPPER: band(20, 60), PANTS: band(60, 120), ARM: band(25, 70, 22, 29)}
    assert (try_on_mask(parts, ["coat"]) == try_on_mask(parts, [UPPER])).all()
    mask = try_on_mask({**parts, OUTERWEAR: band(0, 0)}, ["coat"])
    assert mask[parts[UPPER] | parts[ARM]].all()
    assert not mask[parts[FACE] | band(90, 120)].any()
