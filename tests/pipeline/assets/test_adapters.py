"""A project whose two models are adapters."""

import pytest
from diffusers import UNet2DConditionModel
from PIL import Image, ImageChops

from bootcomp_models.files.checksums import damaged_files
from tests.commands import bootcomp, computed, init
from tests.pictures import product, put


@pytest.mark.long
def test_adapters_are_trained_used_exported_and_pruned(tmp_path):
    methods = {f"{part}__training__method": "lora" for part in ("decomposition", "composition")}
    project = init(tmp_path / "project", **methods)
    bootcomp(project, "run")
    assert len([*project.glob("data/checkpoint/*comp/adapter_model.safetensors")]) == 2
    assert computed(bootcomp(project, "run", "--json")) == {}
    assert bootcomp(project, "verify", "--json")["problems"] == []

    bootcomp(project, "export", "encoder", exported := tmp_path / "exported", "--with-decomposer")
    for part in ("decomp", "comp"):
        assert not any(UNet2DConditionModel.from_pretrained(exported / part, output_loading_info=True)[1].values())
        assert damaged_files(exported / part) == []
    dress = ["generate", f"--garment=upper garment={put(tmp_path / 'top.png', product('top'))}"]
    bootcomp(project, *dress, "--out=own")
    bootcomp(project, *dress, "--out=merged", f"--checkpoint={exported}")
    difference = ImageChops.difference(*(Image.open(project / name / "outfit.png") for name in ("own", "merged")))
    assert max(most for _, most in difference.getextrema()) <= 1

    first, settings = (project / "data/checkpoint/comp").resolve(), project / "bootcomp.toml"
    settings.write_text(settings.read_text().replace('\nencoder = ""', f'\nencoder = "{exported}"'))
    assert computed(bootcomp(project, "run", "--until=composition_encoder", "--json")) == {"trained_encoder": 1}
    assert (project / "data/checkpoint/comp/diffusion_pytorch_model.safetensors").exists()
    bootcomp(project, "prune", "--yes")
    assert not first.exists()
