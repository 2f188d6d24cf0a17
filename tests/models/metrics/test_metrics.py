from functools import partial
from types import SimpleNamespace

import lpips
import numpy as np
import pytest
import torch
import torch_fidelity
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file
from torch_fidelity.feature_extractor_base import FeatureExtractorBase

from bootcomp_models.embedding import VisionModel
from bootcomp_models.files.hub import Model
from bootcomp_models.metrics import realism
from bootcomp_models.metrics.dift import Dift
from bootcomp_models.metrics.dists import Dists
from bootcomp_models.metrics.fidelity import Fidelity, Match, averaged, multiplied
from bootcomp_models.metrics.intervals import mean_of
from bootcomp_models.metrics.mp_lpips import MpLpips
from bootcomp_models.metrics.regions import product_mask
from bootcomp_models.perception.lpips import Lpips, squared_distance
from bootcomp_models.pixels import to_tensor
from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_person, draw_product
from tests.pictures import person, product, put

VGG = "timm/vgg16.tv_in1k"


@pytest.fixture(scope="module")
def vgg():
    return Lpips(VGG, "cpu")


def test_dino_averages_and_m_dino_multiplies_within_each_outfit():
    outfits = [[("top", 0.5), ("shoes", 0.7)], [("top", 0.9)], [("top", -0.2), ("top", -0.4)]]
    matches = [[Match(category, False, 0, value, 0) for category, value in outfit] for outfit in outfits]
    dino = averaged(matches, "dino")
    assert dino["value"] == pytest.approx((0.6 + 0.9 - 0.3) / 3)
    assert dino["by_category"]["top"]["value"] == pytest.approx((0.5 + 0.9 - 0.3) / 3)
    assert (dino["garments"], dino["by_category"]["shoes"]["outfits"]) == (5, 1)
    assert multiplied(matches, "dino")["value"] == pytest.approx((0.35 + 0.9 + 0) / 3)


def test_intervals_hold_the_true_mean_about_19_times_in_20():
    samples = np.random.default_rng(0).normal(size=(100, 40))
    held = [low < 0 < high for low, high in (mean_of(each)["interval"] for each in samples)]
    assert 88 <= sum(held) <= 99


class Extractor(FeatureExtractorBase):
    """The shipped ResNet, as torch-fidelity wants it."""

    def __init__(self, name, features_list, **_):
        super().__init__(name, features_list)
        self.embed = VisionModel("builtin:scorer", "cpu")

    get_provided_features_list = staticmethod(lambda: ("pooled",))
    get_default_feature_layer_for_metric = staticmethod(lambda _: "pooled")
    can_be_compiled = staticmethod(lambda: False)

    def forward(self, pixels):
        return (self.embed([Image.fromarray(each.permute(1, 2, 0).numpy()) for each in pixels]),)


@pytest.mark.parametrize("count", [20, 130], ids=["fewer than channels", "more"])
def test_fid_and_kid_agree_with_torch_fidelitys_entry_point(tmp_path, count):
    if "shipped" not in torch_fidelity.registry.FEATURE_EXTRACTORS_REGISTRY:
        torch_fidelity.register_feature_extractor("shipped", Extractor)
    sides = {"people": [*map(person, range(count))], "products": [*map(product, range(count))]}
    for name, images in sides.items():
        for index, image in enumerate(images):
            put(tmp_path / name / f"{index}.png", image)
    theirs = torch_fidelity.calculate_metrics(
        input1=str(tmp_path / "people"),
        input2=str(tmp_path / "products"),
        feature_extractor="shipped",
        kid_subset_size=count,
        kid_subsets=1,
        **{"fid": True, "kid": True, "cuda": False, "cache": False, "verbose": False, "save_cpu_ram": True},
    )
    features = [*map(VisionModel("builtin:scorer", "cpu"), sides.values())]
    assert realism.fid(*features)["value"] == pytest.approx(theirs["frechet_inception_distance"], rel=1e-4)
    assert realism.kid(*features)["value"] == pytest.approx(theirs["kernel_inception_distance_mean"], rel=1e-4)


def test_fid_and_kid_measure_a_known_shift_in_any_order():
    torch.manual_seed(0)
    first, second = torch.randn(500, 4), torch.randn(3000, 4)
    assert realism.fid(second, second * 2 + 1)["value"] == pytest.approx(4 * (1 + 1), rel=0.05)
    low, high = realism.kid(first, second)["interval"]
    assert low < 0 < high < realism.kid(first, second + 1)["interval"][0]
    for metric in (realism.fid, realism.kid):
        forwards, backwards = metric(first, second), metric(first.flip(0), second.flip(0))
        assert [backwards["value"], *backwards["interval"]] == pytest.approx([forwards["value"], *forwards["interval"]])


@pytest.mark.parametrize("net", ["vgg", "alex"])
def test_lpips_agrees_with_its_package(vgg, tmp_path, monkeypatch, net):
    """The package is handed the same backbone in place of its download: the real VGG, or a random AlexNet."""
    backbone = torchvision.models.alexnet()
    if net == "vgg":
        backbone.features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
        weights = load_file(Model(VGG, "").locate() / "model.safetensors")
        backbone.features.load_state_dict({k.removeprefix("features."): v for k, v in weights.items() if "feat" in k})
    save_file(backbone.features.state_dict(prefix="features."), tmp_path / "model.safetensors")
    ours = vgg if net == "vgg" else Lpips(tmp_path, "cpu")
    monkeypatch.setattr(torchvision.models, {"vgg": "vgg16", "alex": "alexnet"}[net], lambda **_: backbone)
    first, second = [person(1), product(1), person(2)], [person(3), product(2), person(2)]
    monkeypatch.setattr(torch, "load", partial(torch.load, weights_only=False))  # its own heads, in torch's old format
    theirs = lpips.LPIPS(net=net, verbose=False)(to_tensor(first), to_tensor(second)).detach().flatten()
    assert theirs[0] > 0.01
    assert squared_distance(ours(first), ours(second)) == pytest.approx(theirs, abs=1e-5)


def test_dists_agrees_with_its_package(monkeypatch):
    DISTS = pytest.importorskip("DISTS_pytorch").DISTS
    features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    weights = load_file(Model(VGG, "").locate() / "model.safetensors")
    features.load_state_dict({k.removeprefix("features."): v for k, v in weights.items() if "feat" in k})
    monkeypatch.setattr(torchvision.models, "vgg16", lambda **_: SimpleNamespace(features=features))
    monkeypatch.setattr(torch, "load", partial(torch.load, weights_only=False))
    others = [product(2), person(1), product(1)]
    theirs = DISTS()(*(to_tensor(each) / 2 + 0.5 for each in ([product(1)] * 3, others))).detach()
    assert theirs[0] > 0.1
    assert Dists(VGG, "cpu")(product(1), others) == pytest.approx(theirs.tolist(), abs=1e-4)


@pytest.mark.parametrize("matcher", ["patches", "dift"])
def test_mp_lpips_prefers_the_true_garment_in_every_category(vgg, matcher):
    features = VisionModel("facebook/dinov2-small", "cpu", 126).patches
    metric = MpLpips(vgg, features if matcher == "patches" else Dift(Model("builtin:backbone", ""), "cpu"), 128)
    wearers = {
        garment.category: (each, garment) for each in map(resident, map(str, range(60))) for garment in each.outfit
    }
    others = {garment.category: garment for n in range(60, 120) for garment in resident(str(n)).outfit}
    wins = []
    for category, (wearer, garment) in wearers.items():
        drawing, true = draw_person(wearer), draw_product(garment)
        worn = metric.worn(drawing.image, drawing.labels == true.labels.max())
        wins.append(
            metric(metric.product(true.image), worn)
            < metric(metric.product(draw_product(others[category]).image), worn)
        )
    assert len(wins) == 9
    assert sum(wins) >= 7


def test_an_absent_garment_gets_the_worst_score_and_a_thin_one_is_still_measured(vgg):
    dino = VisionModel("builtin:scorer", "cpu")
    belt = Image.new("RGB", (96, 128), "white")
    belt.paste("red", (5, 61, 90, 64))
    mask, metric = product_mask(belt), MpLpips(vgg, dino.patches, 128)
    present, absent = Fidelity(dino, metric, lambda _: belt, (128, 96))(
        belt, [("a", "", mask), ("b", "", mask & False)]
    )
    assert (mask.sum(), absent.absent, absent.dino, absent.mp_lpips) == (85 * 3, True, 0, metric.miss)
    white, black = (to_tensor([Image.new("RGB", (17, 17), colour)]) for colour in ("white", "black"))
    assert absent.mp_lpips == pytest.approx(float(squared_distance(vgg.embed(white), vgg.embed(black))))
    assert present.mp_lpips < metric.miss / 4
    assert present.dino > 0.9
