"""The real presets, with their models replaced by tiny folders of the same architectures."""

import json
import shutil

import pytest

from bootcomp_models.files.hub import BUILT_IN_FOLDER
from bootcomp_models.text.categories import SHOES, SUNGLASSES
from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_product
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS
from bootcomp_pipeline.assets.dreamsim_scores import SCORES
from bootcomp_pipeline.maintenance.check import check
from bootcomp_pipeline.project.project import Project
from tests.commands import bootcomp, computed, init, refusal, report_of
from tests.pictures import person, product, put
from tests.shops import Shop, workers_in_process

SMALL = {
    "tau": 1.0,
    "corpus__shards": 3,
    **{
        f"{module}__{setting}": value
        for module in ("decomposition", "composition")
        for setting, value in {
            "sampling__height": 128,
            "sampling__width": 96,
            "sampling__steps": 2,
            "training__steps": 2,
            "training__batch_size": 3,
        }.items()
    },
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Shoes with no captions. One pair has no category."""
    folder, lines = tmp_path_factory.mktemp("shop"), ["person,garment,category,split"]
    for n in range(6):
        (shoes,) = (each for each in resident(str(n)).outfit if each.category == SHOES)
        put(folder / f"people/{n}.jpg", person(n))
        put(folder / f"shoes/{n}.jpg", draw_product(shoes).image)
        lines.append(f"people/{n}.jpg,shoes/{n}.jpg,{'Boots' if n else ''},{'train' if n < 4 else 'test'}")
    return put(folder / "catalogue.csv", "\n".join(lines))


def tiny_settings(tiny, preset):
    released = {
        "models__generator": "generator",
        "models__decomposer": "sdxl-checkpoint",
        "models__encoder": "sdxl-checkpoint",
    }
    names = {
        "models__base": "sd15" if preset == "sd15" else "sdxl",
        **({} if preset == "sd15" else {"models__vae": "vae"}),
        **(released if preset == "released" else {}),
        "models__classifier": "siglip",
        "models__lpips": "alexnet",
        "models__embedder": "siglip",
        "models__captioner": "smolvlm",
        "scorer__dreamsim_folder": "dreamsim",
        "evaluation__dino_model": "dinov2",
        **({} if preset == "sdxl" else {"evaluation__fid_model": "dinov2"}),  # Inception's FID takes 10 s: once will do
    }
    folders = {setting: tiny(name) for setting, name in names.items()}
    return {
        **SMALL,
        **folders,
        "models__parser": BUILT_IN_FOLDER / "parser",
        "models__detector": "",  # DETR takes drawn figures for nobody
        "scorer__dreamsim_variant": "open_clip_vitb32",
    }


@pytest.mark.parametrize(
    "preset", ["released", *(pytest.param(name, marks=pytest.mark.long) for name in ("sdxl", "sd15"))]
)
def test_a_real_preset_runs_end_to_end(tmp_path, tiny, shop, monkeypatch, preset):
    """`sd15` runs on two launched ranks. The others' workers run in this process, which saves minutes of starting."""
    ranks = {"compute__devices": 2 if preset == "sd15" else 0}
    source = shop.parent / "people" if preset == "released" else shop  # `released` needs no pairs
    project = init(tmp_path / "project", preset, [source], **tiny_settings(tiny, preset), **ranks)
    monkeypatch.setenv("TORCH_HOME", str(tiny("torch_home")))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def run():
        if preset == "sd15":
            return bootcomp(project, "run", "--json", HF_HUB_OFFLINE="1")
        with workers_in_process():
            return json.loads(Shop(project).command("run", "--json"))

    counts = run()
    assert counts["decomposition_model"]["computed"] == (preset != "released")
    assert counts["trained_encoder"]["computed"] == counts["eval_report"]["computed"] == 1

    store, (report, page) = Project.open(project).store, report_of(project)
    assert set(store.read(SCORES)["scorer"]) == {report["filter"]["scorer"]} == {"dreamsim open_clip_vitb32"}
    assert set(store.read(Captions.table)["author"]) == {str(tiny("smolvlm"))}
    assert SUNGLASSES not in set(store.read(GARMENTS)["category"])
    card = json.loads((project / "data/checkpoint/comp/bootcomp.json").read_text())
    assert card["sampling"]["zero_snr"] == report["sampling"]["zero_snr"] == (preset == "released")
    assert card["fit"] == ("auto" if preset == "released" else "pad")
    assert ("scarf" in card["categories"]) == (preset == "released")  # which it knew from its start
    assert report["eval_set"]["origin"] == ("generated" if preset == "released" else "products")
    assert ("<b>generated</b> garments" in page.read_text()) == (preset == "released")
    if preset == "sdxl":
        assert report["metrics"]["fid"]["label"] == "FID (Inception-v3)"
        assert report["metrics"]["fid"]["value"] > 0
        assert computed(run()) == {}


@pytest.mark.parametrize(
    ("preset", "model"),
    [
        ("released", "stable-diffusion-xl-base-1.0"),
        ("sdxl", "stable-diffusion-xl-base-1.0"),
        ("sd15", "stable-diffusion-v1-5"),
    ],
)
def test_without_its_weights_a_preset_fails_before_any_work(tmp_path, shop, preset, model):
    project = init(tmp_path / "project", preset, [shop])
    message = refusal(
        project, "run", HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "empty"), HF_HUB_CACHE=str(tmp_path / "empty")
    )
    assert f"{model}' named by models.base" in message
    assert not (project / "data/lancedb").exists()


@pytest.mark.parametrize("setting", ["models.encoder", "models.captioner", "evaluation.dino_model"])
def test_a_model_that_is_needed_last_is_missed_first(tmp_path, tiny, shop, setting):
    settings = tiny_settings(tiny, "released") | {setting.replace(".", "__"): "./nowhere"}
    project = init(tmp_path / "project", "released", [shop], **settings)
    assert f"nowhere' named by {setting}" in refusal(project, "run")
    assert not (project / "data/lancedb").exists()


def test_photos_alone_need_a_given_decomposer(tmp_path):
    project = init(tmp_path / "project", "sdxl", [put(tmp_path / "photos/a.png", product("a")).parent])
    assert "set models.decomposer" in refusal(project, "run")


def test_the_rest_of_dreamsim_is_fetched_before_any_work(tmp_path, tiny, shop):
    for name in ("dino_vitb16_pretrain.pth", "dino_vitb16_single_lora/adapter_config.json"):
        put(tmp_path / "dreamsim" / name, "")
    put(tmp_path / "dreamsim/facebookresearch_dino_main/hubconf.py", "raise OSError('DINO cannot be downloaded')")
    scorer = {"scorer__dreamsim_folder": tmp_path / "dreamsim", "scorer__dreamsim_variant": "dino_vitb16"}
    project = init(tmp_path / "project", "released", [shop], **tiny_settings(tiny, "released") | scorer)
    assert "DINO cannot be downloaded" in refusal(project, "run")
    assert not (project / "data/lancedb").exists()


@pytest.mark.long
def test_check_does_not_ask_for_a_unet_that_no_stage_reads(tmp_path, tiny, shop):
    base = shutil.copytree(tiny("sdxl"), tmp_path / "base", ignore=shutil.ignore_patterns("unet"))
    project = init(tmp_path / "project", "released", [shop], **tiny_settings(tiny, "released") | {"models__base": base})
    assert [found for _, is_well, found in check(Project.open(project)) if not is_well] == []
