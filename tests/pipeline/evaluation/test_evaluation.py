"""`evaluate`, `calibrate` and `ablate`, and what they rest on."""

import json
import shutil

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.evaluation.calibration import error_rates, suggest
from bootcomp_pipeline.project.taus import Arm, tau_key
from tests.commands import report_of
from tests.pictures import put


def flat(value, path=()):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {name: leaf for key, each in items for name, leaf in flat(each, (*path, key)).items()}
    return {path: value}


@given(
    st.floats(1e-9, 1), st.booleans(), st.none() | st.integers(1, 10**9), st.none() | st.integers(0, 99), st.randoms()
)
def test_an_arm_has_one_key_however_it_is_spelled(tau, segmented, photos, seed, rng):
    number, *variants = (arm := Arm(tau, segmented, photos, seed)).key.split("+")
    rng.shuffle(variants)
    assert Arm.of(" + ".join([number, *variants]).upper()) == arm


@pytest.mark.parametrize("text", ["0.4+", "0.4+n0", "0.4+n5+n6", "0.4+seed-1", "0.4+../x", "segmented", "2+n5"])
def test_a_wrong_variant_is_refused(text):
    with pytest.raises(BootCompError, match=r"[Tt]au"):
        tau_key(text)


@pytest.fixture
def out(shop, tmp_path):
    """The exported eval set, of two outfits."""
    for name in ("late", "later", "last"):
        shop.add(name, sells=0, split="test")
    shop.run()
    shop.command("export", "eval", tmp_path / "eval")
    return tmp_path / "eval"


def test_an_exported_eval_set_scores_as_the_report_did_in_any_order_and_batch_size(shop, out):
    outfits = json.loads((out / "outfits.json").read_text())
    put(out / "reversed.json", json.dumps(dict(reversed(outfits.items()))))
    want = flat(report_of(shop.root)[0]["metrics"])
    for file, size in ("outfits.json", 1), ("reversed.json", 5):
        options = [f"--outfits={out / file}", f"--set=compute.batch_size={size}", f"--real={out / 'real'}", "--json"]
        (result,) = json.loads(shop.command("evaluate", out / "bootcomp", *options)).values()
        got = {path: value for path, value in flat(result["metrics"]).items() if "floor" not in path}
        assert got == pytest.approx({path: want[path] for path in got}, abs=1e-4)


def test_other_methods_share_a_table_with_ours_and_pay_for_missing_pictures(shop, out, tmp_path):
    first, second = sorted(shutil.copytree(out / "bootcomp", theirs := tmp_path / "theirs").iterdir())
    first.rename(first.with_suffix(".PNG"))
    second.write_text("broken")
    lacking, ours = json.loads(shop.command("evaluate", theirs, "--json")).values()
    assert "not a JPEG" in lacking["missing"][second.stem]
    assert lacking["metrics"]["dino_whole_image"]["value"] < 0.75 * ours["metrics"]["dino_whole_image"]["value"]
    assert lacking["metrics"]["dino"]["absent"] >= lacking["metrics"]["dino"]["garments"] / 2
    assert "lacks 1 pictures" in shop.command("evaluate", theirs)
    with pytest.raises(BootCompError, match="named after an outfit"):
        shop.command("evaluate", out / "real")


def test_the_suggested_tau_separates_true_pairs_from_wrong_ones():
    distances = pl.DataFrame({"distance": [0.1, 0.2, 0.9, 0.15, 0.6, 0.7, 0.8, 0.9], "true": [True] * 3 + [False] * 5})
    assert suggest(distances) == pytest.approx(0.4, abs=0.01)
    assert error_rates(distances, 0.2) == {"wrong_pass": 1 / 5, "true_fail": 2 / 3}


def test_calibrating_trains_nothing_and_counts_the_photos_that_the_filter_keeps(shop):
    for n in range(5):
        shop.add(f"t{n}", sells=0)
    shop.launched.clear()
    before = json.loads(shop.command("calibrate", "--json"))
    assert {job for job, _ in shop.launched} == {"products", "segments"}
    assert before["photos_kept_is_estimate"]
    assert sum(before["pairs"].values()) == len(shop.library.pairs().filter(split="train"))
    (best,) = (row for row in before["taus"] if row["tau"] == before["suggested_tau"])
    assert best["wrong_pass"] + best["true_fail"] <= 0.2
    shop.run("dreamsim_scores")
    shop.set(f"tau={shop.tau_keeping(3)}")
    after = json.loads(shop.command("calibrate", "--json"))
    assert [row["photos_kept"] for row in after["taus"] if row["tau"] == shop.project.settings.tau] == [3]


def test_another_scorer_does_not_inherit_a_tau(shop):
    shop.set(f"tau={(tau := shop.tau_keeping(3))}")
    shop.run("captions")
    shop.set("scorer.model=lpips")
    shop.launched.clear()
    with pytest.raises(BootCompError, match="chosen for the scorer 'builtin:scorer'"):
        shop.run()
    assert shop.launched == []
    shop.run("dreamsim_scores")
    assert set(shop.library.garments()["scorer"]) == {"lpips"}
    assert f"filtered_multi_garment_set [{tau}] failed" in shop.daemon()
    shop.run("filtered_multi_garment_set", [tau])
    shop.run("filtered_multi_garment_set")
    assert shop.status("filtered_multi_garment_set").state == "up to date"


def test_a_presets_tau_is_for_the_presets_scorer(shop):
    shop.set("preset=demo", "tau=0.2", "scorer.model=lpips")
    with pytest.raises(BootCompError, match="bootcomp calibrate"):
        shop.run("filtered_multi_garment_set")


def test_second_chances_redraw_only_what_failed_and_every_tau_reuses_them(shop):
    strict, loose = shop.tau_keeping(2), shop.tau_keeping(4)
    first = shop.library.garments().join(shop.library.photos().filter(split="train"), left_on="photo", right_on="key")
    shop.set("decomposition.second_chances=2")
    shop.launched.clear()
    shop.run("filtered_multi_garment_set", [strict])
    assert shop.launched[0] == ("garments", (first["distance"] >= float(strict)).sum())
    shop.launched.clear()
    shop.command("prune", "--yes")
    shop.run("filtered_multi_garment_set", [loose])
    assert shop.launched == []

    drawn = shop.library.garments().join(first, on="segment", how="semi").sort("attempt")
    assert drawn["seed"].is_unique().all()
    assert drawn["attempt"].max() == 2
    for tau in strict, loose:
        winners = drawn.filter(pl.col("distance") < float(tau)).unique("segment", keep="first")
        lost = first.join(winners, on="segment", how="anti")
        want = winners.join(lost, on="photo", how="anti")["key"]
        assert set(shop.library.filtered(tau)["garments"].explode()) == set(want)
    assert shop.library.trace(drawn["key"][-1])["made from"]["sampling"]["attempt"] == 2


@pytest.mark.long
def test_one_command_runs_the_ablations_as_partitions_and_compares_them(shop, page):
    result = json.loads(shop.command("ablate", "--size=3", "--seeds=2", "--json"))
    assert result["partitions"] == ["1+segmented", "1+segmented+seed1", "1", "1+seed1", "1+n3", "1+n3+seed1"]
    assert [job for job, _ in shop.launched].count("training") == 5
    library = shop.library
    whole, segmented = library.filtered("1"), library.filtered("1+segmented")
    products, used = set(library.pairs().filter(split="train")["product"]), set(segmented["garments"].explode())
    assert segmented.select("photo", "categories").equals(whole.select("photo", "categories"))
    assert used - set(library.segments()["key"]) == products
    small, other = (set(library.filtered(key)["photo"]) for key in ("1+n3", "1+n3+seed1"))
    assert len(small) == len(other) == 3
    assert small != other
    shop.run("filtered_multi_garment_set", ["1+n4"])
    assert small < set(shop.library.filtered("1+n4")["photo"])
    assert library.trace(shop.project.store.head("trained_encoder", "1+seed1"))["made from"]["seed"] == 1

    page.goto(f"file://{result['report']}")
    assert page.locator("section").count() == 3
    expect(page.locator("table.figures").first).to_contain_text("±")
    assert page.locator("section").first.locator("svg").first.locator("circle").count() == 4
    assert page.evaluate("document.images.length > 0 && [...document.images].every(image => image.naturalWidth > 0)")
    with pytest.raises(BootCompError, match="keeps only 6"):
        shop.run("filtered_multi_garment_set", ["1+n7"])
