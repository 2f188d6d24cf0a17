import json

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.inference.outfits_file import read_outfits
from tests.commands import bootcomp, refusal
from tests.pictures import product, put


def pixels(path):
    return np.asarray(Image.open(path), dtype=int)


def test_the_command_reproduces_the_authors_images(tmp_path, vectors, cases, composition_case):
    case, garments = composition_case, load_file(vectors / "vectors/garments.safetensors")["resized"]
    outfit = {"text": case["prompt"]}
    for category, index in zip(case["categories"], case["garments"], strict=True):
        outfit.setdefault(category, []).append(put(tmp_path / f"{index}.png", Image.fromarray(garments[index])).name)
    put(tmp_path / "outfits.json", json.dumps({"look": outfit}))
    options = {
        "checkpoint": vectors / "checkpoint",
        "base": vectors / "base",
        "height": cases["height"],
        "width": cases["width"],
        "steps": cases["num_inference_steps"],
        "text-scale": case["text_scale"],
        "garment-scale": case["garment_scale"],
        "seed": case["seed"],
    }
    bootcomp(
        tmp_path,
        "generate",
        "--outfits=outfits.json",
        "--out=out",
        *(f"--{k}={v}" for k, v in options.items()),
        CUDA_VISIBLE_DEVICES="",
    )
    want = (load_file(vectors / case["file"])["image"][0] * 255).round().transpose(1, 2, 0)
    assert np.abs(pixels(tmp_path / "out/look.png") - want).max() <= 1


def test_without_a_seed_an_outfit_has_its_own_noise_whatever_is_beside_it(tmp_path, tiny):
    put(tmp_path / "top.png", product("a"))
    models = [
        f"--checkpoint={tiny('sdxl-checkpoint')}",
        f"--base={tiny('sdxl')}",
        "--height=32",
        "--width=24",
        "--steps=2",
    ]
    for out, names in ("both", "ab"), ("alone", "b"):
        put(tmp_path / "outfits.json", json.dumps({name: {"top": "top.png"} for name in names}))
        written = bootcomp(tmp_path, "generate", "--outfits=outfits.json", f"--out={out}", "--json", *models)
        assert written == [f"{out}/{name}.png" for name in names]
    first, second, again = (pixels(tmp_path / name) for name in ("both/a.png", "both/b.png", "alone/b.png"))
    assert np.abs(second - again).max() <= 1 < np.abs(first - second).mean()


def test_files_are_checked_before_any_model_and_nothing_is_overwritten(tmp_path):
    models = ["--checkpoint=./none", "--base=./none", "--out=."]
    put(tmp_path / "broken.png", "?")
    put(tmp_path / "top.png", product("a"))
    assert "gone.png: No such file" in refusal(tmp_path, "generate", "--garment=top=gone.png", *models)
    assert "broken.png: it is not a JPEG" in refusal(tmp_path, "generate", "--garment=top=broken.png", *models)
    assert "named by --checkpoint" in refusal(tmp_path, "generate", "--garment=top=top.png", *models)
    assert "both --checkpoint and --base" in refusal(tmp_path, "generate", "--garment=top=top.png")
    put(tmp_path / "outfit.png", "mine")
    assert "--overwrite" in refusal(tmp_path, "generate", "--garment=top=top.png", *models)


def test_an_outfits_file_may_have_lists_and_windows_paths_and_keeps_categories_as_typed(tmp_path):
    shirt, jacket = (put(tmp_path / "Shop" / f"{name}.png", product(name)) for name in ("shirt", "jacket"))
    text = '\ufeff{"look": {"Upper Garment": ["shop\\\\Shirt.PNG", "Shop/jacket.png"], "Text": "On a beach"}}'
    (outfit,) = read_outfits(put(tmp_path / "outfits.json", text))
    assert (outfit.garments, outfit.prompt) == ([("Upper Garment", shirt), ("Upper Garment", jacket)], "On a beach")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": {"top": "gone.png"}}', "'gone.png', does not exist"),
        ('{"a": {"top": "top.png", "top": "top.png"}}', "'top' appears twice"),
        ('{"../a": {"top": "top.png"}}', "not a valid file name"),
        ('{"a": {"text": "nothing on"}}', "0 garments"),
        ('{"top": "top.png"}', "not a JSON object"),
        ('{"a": {"top": "top.png",}}', "line 1 column"),
        ("[]", "no outfits"),
    ],
)
def test_a_wrong_outfits_file_is_told_why(tmp_path, text, message):
    put(tmp_path / "top.png", product("a"))
    with pytest.raises(BootCompError, match=message):
        read_outfits(put(tmp_path / "outfits.json", text))
