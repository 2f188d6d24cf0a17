import subprocess
import sys

import numpy as np

from bootcomp_models import Parser, cut_segments
from bootcomp_models.files.hub import Model
from bootcomp_models.perception import parser
from tests.pictures import person, put


class Boxes:
    """Another kind of parser, with a file format of its own."""

    @staticmethod
    def label_names(model, download):
        path = model.locate(download=download) / "labels.txt"
        return dict(enumerate(path.read_text().split())) if path.exists() else {}

    def __init__(self, model, device):
        pass

    def __call__(self, photos):
        return [np.pad(np.full((photo.height - 8, photo.width - 8), 2, np.uint8), 4) for photo in photos]


def test_another_kind_of_parser_is_one_class_and_one_entry(tmp_path, monkeypatch):
    monkeypatch.setattr(parser, "KINDS", (Boxes, *parser.KINDS))
    put(tmp_path / "labels.txt", "background face jeans")
    put(tmp_path / "model.safetensors", "")
    assert parser.label_names(Model(str(tmp_path), "parser")) == {0: "background", 1: "face", 2: "jeans"}
    boxes, photo = Parser(tmp_path), person("a")
    assert [each.category for each in cut_segments(photo, boxes([photo])[0], boxes.ids)] == ["pants"]
    assert Parser("builtin:parser").ids["shoes"] == (9, 10)


def test_a_parsers_labels_and_a_bases_folders_are_known_without_torch():
    script = """
import sys
from bootcomp_models.diffusion.backbones import family_of
from bootcomp_models.files.hub import Model
from bootcomp_models.perception.parser import label_names
names, family = label_names(Model("builtin:parser", "")), family_of(Model("builtin:backbone", ""))
print(len(names), names[4], family.DENOISER, "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["18", "Upper-clothes", "unet", "False"]
