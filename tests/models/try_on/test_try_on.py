from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from bootcomp_models import BootCompError, Composer, Outfit
from bootcomp_models.errors import NobodyFound
from bootcomp_models.files.hub import BUILT_IN_FOLDER
from bootcomp_models.text.categories import ATR, ATR_NAMES, DRESS, SPELLINGS, UPPER
from bootcomp_models.try_on.framing import Frame
from bootcomp_models.try_on.masks import BODY, try_on_mask
from bootcomp_models.world.cast import Garment, resident
from bootcomp_models.world.drawing import draw_person
from bootcomp_models.world.joints import keypoints_of
from tests.pictures import person, product

TOP = [(UPPER, product("top"))]


@pytest.fixture(scope="module")
def composer(tmp_path_factory):
    ((checkpoint := tmp_path_factory.mktemp("untrained")) / "comp").symlink_to(BUILT_IN_FOLDER / "backbone/unet")
    return Composer.from_pretrained(checkpoint, "builtin:backbone", height=128, width=96, steps=2, device="cpu")


@given(st.integers(1, 300), st.integers(1, 300), st.randoms())
def test_a_frame_holds_its_subject_and_keeps_its_proportions(width, height, rng):
    (left, right), (top, bottom) = (sorted(rng.sample(range(side + 1), 2)) for side in (width, height))
    subject = np.zeros((height, width), bool)
    subject[top:bottom, left:right] = True
    frame, photo = Frame.around(subject, (width, height), (48, 64)), Image.new("L", (width, height), 9)
    assert Image.fromarray(subject).crop(frame.in_photo).histogram()[-1] == subject.sum()
    assert frame.cut(photo).size == (48, 64)
    assert frame.laid_on(photo, frame.cut(photo)).tobytes() == photo.tobytes()
    painted = np.asarray(frame.laid_on(photo, Image.new("L", (48, 64), 200))) == 200
    assert painted[subject].all()
    assert Image.fromarray(painted).getbbox() == frame.in_photo
    (across, down), (shown_across, shown_down) = (
        np.subtract(box[2:], box[:2]) for box in (frame.in_photo, frame.in_window)
    )
    assert abs(across * shown_down - down * shown_across) <= 1.5 * (across + down + shown_across + shown_down)


@pytest.mark.parametrize("category", [name for name in SPELLINGS if name != "bag"])
def test_the_mask_has_room_for_the_longest_cut_and_spares_the_rest(category):
    covered, spared = [], []
    for wearer in map(resident, "abcdefgh"):
        labels = draw_person(wearer).labels
        parts = {name: np.isin(labels, ids) for name, ids in ATR.items()}
        parts |= {
            name: np.isin(labels, [n for n, each in enumerate(ATR_NAMES) if name in each.lower()]) for name in BODY
        }
        mask, garment = try_on_mask(parts, [category]), Garment(category, "plain", ((0, 0, 0),) * 2, long=True)
        new = np.isin(draw_person(type(wearer)(**{**vars(wearer), "outfit": (garment,)})).labels, ATR[category])
        covered.append(
            mask[new & ~parts["bag"] & ~parts["scarf"] & ~parts["shoes" if category != "shoes" else "bag"]].mean()
            if category != "scarf"
            else mask[new].mean()
        )
        spared.append(1 - mask.mean())
    assert np.mean(covered) > 0.85
    assert np.mean(spared) > (0.4 if category in (DRESS, UPPER, "pants", "skirt") else 0.8)


@pytest.mark.parametrize("size", [(96, 128), (701, 333), (333, 901)])
def test_any_photo_keeps_its_size_and_every_pixel_outside_the_mask(composer, size):
    figure = person("a").resize((side := min(size[0], size[1] * 3 // 4), side * 4 // 3))
    photo = Image.new("RGB", size, figure.getpixel((0, 0)))
    photo.paste(figure, (size[0] - figure.width, size[1] - figure.height))
    own = Image.new("L", size)
    own.paste(255, (size[0] - 60, size[1] - 90, size[0] - 30, size[1] - 50))
    for mask in (None, own):
        (dressed,) = composer([Outfit(TOP, person=photo, mask=mask)])
        inside = np.asarray(composer.person_finder.canvas(photo, [UPPER], mask, (96, 128)).mask) > 0
        changed = (np.asarray(dressed) != np.asarray(photo)).any(axis=-1)
        assert not changed[~inside].any()
        assert changed[inside].mean() > 0.5
        assert 0 < inside.mean() < 0.45


def test_a_mask_made_for_a_photo_as_it_is_stored_is_turned_with_it(composer):
    mask = Image.new("L", (96, 128))
    mask.paste(255, (10, 30, 50, 80))
    sideways = person("a").transpose(Image.Transpose.ROTATE_90)
    sideways.getexif()[ExifTags.Base.Orientation] = 6
    canvas = composer.person_finder.canvas(sideways, [UPPER], mask.transpose(Image.Transpose.ROTATE_90), (96, 128))
    assert (canvas.photo.tobytes(), canvas.mask.tobytes()) == (person("a").tobytes(), mask.tobytes())


def test_a_call_can_change_what_the_encoder_is_told(composer, monkeypatch):
    usual, (told,) = composer([Outfit(TOP)])[0], composer([Outfit(TOP)], garment_prompt="blue backdrop")
    monkeypatch.setattr(composer, "sampling", replace(composer.sampling, garment_prompt="blue backdrop"))
    assert usual.tobytes() != told.tobytes() == composer([Outfit(TOP)])[0].tobytes()


def test_an_inpainting_generator_is_told_the_mask(tiny):
    composer = Composer.from_pretrained(tiny("sdxl-checkpoint"), tiny("inpainter"), height=64, width=48, steps=2)
    mask = Image.new("1", (96, 128))
    mask.paste(1, (20, 30, 70, 80))
    first, second = composer([Outfit(TOP, person=person(name), mask=mask) for name in "ab"])
    assert first.getpixel((0, 0)) == person("a").getpixel((0, 0))
    assert first.crop((30, 40, 60, 70)).tobytes() != second.crop((30, 40, 60, 70)).tobytes()
    with pytest.raises(BootCompError, match="needs a person"):
        composer([Outfit(TOP)])


def test_mistakes_are_named(composer):
    for condition in ("person", "pose"):
        with pytest.raises(NobodyFound):
            composer([Outfit(TOP, **{condition: Image.new("RGB", (300, 200), "white")})])
    with pytest.raises(BootCompError, match="where 'wings' is worn"):
        composer([Outfit([("wings", product("a"))], person=person("a"))])
    with pytest.raises(BootCompError, match="the mask is 9x9"):
        composer([Outfit(TOP, person=person("a"), mask=Image.new("L", (9, 9), 255))])


def test_the_estimator_finds_the_joints_within_two_pixels(composer):
    found = [composer.person_finder._pose_estimator(person(name)) for name in "abcdef"]
    assert np.linalg.norm(np.subtract(found, [keypoints_of(resident(name)) for name in "abcdef"]), axis=-1).mean() < 2


@pytest.mark.parametrize(
    ("channels", "size", "width"), [(2048, (576, 768), 16), (2048, (768, 1024), 24), (768, (512, 512), 8)]
)
def test_a_pose_maps_lines_are_as_wide_as_its_controlnet_was_trained_on(composer, monkeypatch, channels, size, width):
    arm = [None] * 5 + [
        (100, 100),
        None,
        (100, 300),
        None,
        (100, 400),
        None,
        None,
        (400, 100),
        None,
        (400, 200),
        None,
        None,
    ]
    monkeypatch.setattr(composer.person_finder, "_pose_estimator", lambda _: arm)
    monkeypatch.setattr(composer.backbone.text.encoders[0].config, "hidden_size", channels - 32)
    pose_map = composer.adapters.draw_pose(composer.person_finder.keypoints(person("a"), size), size)
    across_the_upper_arm = np.asarray(pose_map)[200, :200]
    assert across_the_upper_arm.any(axis=-1).sum() == pytest.approx(width, abs=1)
