"""A model that cannot be loaded is an error that names it and its setting. Nothing is swapped in."""

import os
import shutil

import pytest
import torch
from huggingface_hub.utils import filter_repo_objects
from safetensors.torch import load_file, save_file

from bootcomp_models import BootCompError, Parser
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.dreamsim_scorer import DreamSim
from bootcomp_models.embedding import VisionModel, cosine_distance
from bootcomp_models.files.hub import Model
from bootcomp_models.metrics.realism import Inception
from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_person
from tests.pictures import put

PEOPLE = [draw_person(resident(name)).image for name in "abc"]


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.makedirs, (str(self.folder),)


def bin_file(weights):
    return weights.with_name({"model": "pytorch_model"}.get(weights.stem, weights.stem) + ".bin")


def as_bin(weights):
    torch.save(load_file(weights), bin_file(weights))
    weights.unlink()


def as_fp16(weights):
    weights.rename(weights.with_suffix(".fp16.safetensors"))


def with_code(weights):
    torch.save({**load_file(weights), "trap": Trap(weights.parent / "ran")}, bin_file(weights))
    weights.unlink()


def lose_a_weight(weights):
    save_file(dict(list(load_file(weights).items())[1:]), weights)


@pytest.mark.parametrize("part", ["unet/diffusion_pytorch_model", "text_encoder/model"])
@pytest.mark.parametrize("damage", [with_code, lose_a_weight, lambda weights: weights.write_bytes(b"half a download")])
def test_damaged_weights_and_pickles_with_code_are_refused(tiny, tmp_path, part, damage):
    folder = shutil.copytree(tiny("sdxl"), tmp_path / "mine")
    damage(folder / f"{part}.safetensors")
    with pytest.raises(BootCompError, match=r"mine' named by models\.base"):
        Backbone.load(Model(str(folder), "models.base")).network()
    assert not [*folder.rglob("ran")]


@pytest.mark.parametrize("save_as", [as_bin, as_fp16])
def test_a_repository_with_only_bin_files_or_only_fp16_loads_and_one_format_is_downloaded(
    tiny, tmp_path, monkeypatch, save_as
):
    remote, cache = shutil.copytree(tiny("sdxl"), tmp_path / "remote"), tmp_path / "cache"
    for weights in [*remote.glob("[ut]*/*.safetensors")]:
        save_as(weights)
    put(remote / "vae/diffusion_pytorch_model.bin", "a second format, which is not wanted")

    def snapshot_download(_, *, allow_patterns, local_files_only, **__):
        files = [str(path.relative_to(remote)) for path in remote.rglob("*.*")]
        for name in () if local_files_only else filter_repo_objects(files, allow_patterns=allow_patterns):
            put(cache / name, (remote / name).read_bytes())
        return cache

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    got, want = Backbone.load("someone/sdxl", device="cpu"), Backbone.load(tiny("sdxl"), device="cpu")
    torch.testing.assert_close(got.network().state_dict(), want.network().state_dict(), atol=0, rtol=0)
    assert torch.equal(got.text(["a hat"]).context, want.text(["a hat"]).context)
    assert not (cache / "vae/diffusion_pytorch_model.bin").exists()


@pytest.mark.parametrize("is_zip", [True, False], ids=["today's format", "the format before torch 1.6"])
def test_an_inception_file_that_holds_code_is_refused_unrun(tmp_path, monkeypatch, is_zip):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    file = put(tmp_path / "hub/checkpoints/weights-inception-2015-12-05-6726825d.pth", "")
    torch.save(Trap(tmp_path / "ran"), file, _use_new_zipfile_serialization=is_zip)
    with pytest.raises(BootCompError, match="could run code"):
        Inception("cpu")
    assert not (tmp_path / "ran").exists()


def test_dinos_own_loader_cannot_run_a_pickles_code(tmp_path):
    for name in ("dino_vitb16_pretrain.pth", "dino_vitb16_single_lora/adapter_config.json"):
        put(tmp_path / name, "")
    torch.save(Trap(tmp_path / "ran"), put(tmp_path / "checkpoints/dino.pth", ""))
    loader = "import torch\ndef dino_vitb16(): torch.hub.load_state_dict_from_url('file:///dino.pth')"
    put(tmp_path / "facebookresearch_dino_main/hubconf.py", loader)
    with pytest.raises(BootCompError, match="Weights only load failed"):
        DreamSim("dino_vitb16", tmp_path, "cpu")
    assert not (tmp_path / "ran").exists()


def test_a_model_of_the_wrong_kind_is_not_a_parser(tiny):
    with pytest.raises(BootCompError, match="named by parser"):
        Parser(tiny("dinov2"))


@pytest.mark.parametrize("name", ["dinov2", "siglip", "builtin:scorer", "dreamsim"])
def test_an_embedding_does_not_depend_on_its_batch(tiny, name):
    if name == "dreamsim":
        embed = DreamSim("open_clip_vitb32", tiny(name), "cpu")
    else:
        embed = VisionModel(name if ":" in name else tiny(name), "cpu")
    together = embed(PEOPLE)
    assert cosine_distance(together, torch.cat([embed([each]) for each in PEOPLE])).max() < 1e-9
    assert cosine_distance(together, together.roll(1, 0)).min() > 1e-6


def test_dreamsim_gives_its_packages_own_distance(tiny):
    from dreamsim import dreamsim

    ours = cosine_distance(*DreamSim("open_clip_vitb32", tiny("dreamsim"), "cpu")(PEOPLE[:2]))
    model, preprocess = dreamsim(device="cpu", cache_dir=str(tiny("dreamsim")), dreamsim_type="open_clip_vitb32")
    assert float(ours) == pytest.approx(float(model(*map(preprocess, PEOPLE[:2]))), abs=1e-5)


def test_a_dreamsim_adapter_with_the_wrong_keys_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny("dreamsim"), tmp_path / "cache", copy_function=os.symlink)
    adapter = folder / "open_clip_vitb32_single_lora" / "adapter_model.safetensors"
    renamed = {f"other.{name}": weight for name, weight in load_file(adapter).items()}
    adapter.unlink()
    save_file(renamed, adapter)
    with pytest.raises(BootCompError, match="missing adapter keys"):
        DreamSim("open_clip_vitb32", folder, "cpu")


def test_dreamsim_leaves_torchs_cache_to_the_user(tiny, tmp_path, monkeypatch):
    """Inception is looked for in that cache, so a changed or pinned one would have it downloaded again."""
    dino = tmp_path / "dino"
    for name in ("dino_vitb16_pretrain.pth", "dino_vitb16_single_lora/adapter_config.json"):
        put(dino / name, "")
    put(dino / "facebookresearch_dino_main/hubconf.py", "raise ImportError('reached through the hub folder')")
    with pytest.raises(BootCompError, match="reached through the hub folder"):
        DreamSim("dino_vitb16", dino, "cpu")
    DreamSim("open_clip_vitb32", tiny("dreamsim"), "cpu")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "mine"))
    assert torch.hub.get_dir() == str(tmp_path / "mine/hub")
