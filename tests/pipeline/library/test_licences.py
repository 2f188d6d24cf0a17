import json
import shutil

import pytest

from bootcomp_models.files.hub import BUILT_IN_FOLDER
from bootcomp_pipeline.project.licences import flag_of, licence_of_model, licence_of_source
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.settings_file import for_new_project, settings_from
from tests.pictures import put


@pytest.mark.parametrize(
    ("preset", "flagged"), [("commercial", []), ("sdxl", ["parser"]), ("released", ["decomposer", "encoder", "parser"])]
)
def test_each_presets_models_are_known(tmp_path, preset, flagged):
    project = Project(tmp_path, settings := settings_from(for_new_project(preset)))
    names = settings.models.model_dump() | {"scorer": settings.scorer.name, "dino": settings.evaluation.dino_model}
    flags = {key: flag_of(licence_of_model(project, name)) for key, name in names.items() if name not in ("", "train")}
    assert {key: flag for key, flag in flags.items() if flag} == dict.fromkeys(flagged, "non-commercial")
    assert flag_of(licence_of_source(project, tmp_path, ["VITON-HD"])) == "non-commercial"


def test_a_models_card_lists_a_parser_that_it_descends_from_even_after_that_is_replaced(shop, tmp_path):
    shutil.copytree(BUILT_IN_FOLDER / "parser", folder := tmp_path / "their-parser")
    put(folder / "README.md", "---\ntags: [x]\nlicense: cc-by-nc-4.0\n---\n")
    put(folder / "notes.txt", "This makes it another model.")
    shop.set(f"models.parser={folder}")
    shop.run("composition_encoder")
    shop.set("models.parser=builtin:parser")
    shutil.rmtree(folder)
    shop.command("export", "encoder", tmp_path / "out")
    card = (tmp_path / "out/README.md").read_text()
    for row in (
        "their-parser | cc-by-nc-4.0 | NON-COMMERCIAL",
        "list.csv | unknown | UNKNOWN",
        "builtin:scorer | Apache",
    ):
        assert row in card
    assert str(tmp_path) not in card
    shop.set('licences={"source/list.csv" = "our own photos"}')
    found = json.loads(shop.command("check", "--json"))["licences"]["found"]
    assert found.startswith("1 non-commercial") and "our own photos" in found
