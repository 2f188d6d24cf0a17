"""Validation, more steps, fine-tuning, the decomposer's report and the first run's estimates, in a project."""

import json

import dagster as dg
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bootcomp_models.errors import BootCompError, CannotFit
from bootcomp_models.files.history import History
from bootcomp_models.metrics.dists import Dists
from bootcomp_models.training.stepping import Stepper
from bootcomp_models.world.cast import resident
from bootcomp_pipeline.assets import trial
from bootcomp_pipeline.assets.decomposition_report import DecompositionReport
from bootcomp_pipeline.lineage.validation import held_out_photos
from bootcomp_pipeline.orchestration import run
from bootcomp_pipeline.orchestration import trial as trying
from bootcomp_pipeline.orchestration.instance import open_instance
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store.store import frame
from bootcomp_pipeline.store.tables import LISTED_PAIRS, SPLITS
from tests.commands import report_of
from tests.shops import Shop, workers_in_process


def encoder_bytes(shop):
    return (shop.project.checkpoint / "comp/diffusion_pytorch_model.safetensors").read_bytes()


def worn(name):
    return [garment.category for garment in resident(name).outfit]


def train_for(shop, steps):
    shop.set(f"composition.training.steps={steps}")
    return json.loads(shop.command("run", "--until=composition_encoder", "--json"))["trained_encoder"].get("steps")


@pytest.mark.long
def test_more_steps_go_on_from_the_last_run_until_prune_frees_its_state(shop):
    shop.set("composition.training.decay_share=0")
    assert [train_for(shop, steps) for steps in (6, 10, 10)] == [6, 4, None]
    continued = encoder_bytes(shop)
    assert train_for(shop, 4) == 4  # no state is from so early
    assert "states to train on from" in shop.command("prune", "--yes")
    assert not any((shop.project.data / "states").iterdir())
    assert train_for(shop, 10) == 10
    assert encoder_bytes(shop) == continued


@pytest.mark.long
def test_a_state_is_not_used_if_it_is_damaged_or_from_other_settings(shop):
    shop.set("composition.training.decay_share=0")
    assert train_for(shop, 3) == 3
    (state,) = shop.project.data.glob("states/*/step-*3/model.safetensors")
    state.write_bytes(state.read_bytes()[:-1] + b"x")
    assert train_for(shop, 4) == 4
    shop.set("composition.training.learning_rate=2e-4")
    assert train_for(shop, 5) == 5


@pytest.mark.long
def test_a_run_that_overfits_ten_photos_stops_early_and_its_report_shows_the_best_step(shop):
    for n in range(4):
        shop.add(f"more{n}")
    shop.set(
        *(
            f"composition.training.{each}"
            for each in ("steps=auto", "optimizer=muon", "learning_rate=2e-3", "batch_size=4")
        )
    )
    counts = json.loads(shop.command("run", "--json"))
    report, page = report_of(shop.root)
    training = report["training"]
    assert (training["examples"], training["held_out"]) == (9, 1)
    assert training["published_step"] == min(training["validation_loss"][1:], key=lambda each: each[1])[0]
    assert training["published_step"] < training["steps"] == counts["trained_encoder"]["steps"] < 400
    assert f"<b>step {training['published_step']}</b>" in page.read_text()


def test_held_out_photos_are_not_trained_on_and_their_loss_is_in_dagster(shop, monkeypatch):
    seen, step = set(), Stepper.__call__
    monkeypatch.setattr(
        Stepper,
        "__call__",
        lambda self, *given: seen.update(each.target for each in self.steps.examples) or step(self, *given),
    )
    shop.set("composition.training.validation_share=0.34")
    assert shop.run("composition_encoder") == {"trained_encoder": 1}
    history, photos = History.read(shop.project.checkpoint / "comp"), shop.library.photos().filter(split="train")
    assert (len(seen), history.held_out, [step for step, _ in history.validations]) == (4, 2, [0, 2])
    assert seen < {*photos["key"]}
    with open_instance(shop.project) as instance:
        made = instance.get_latest_materialization_event(dg.AssetKey("trained_encoder")).asset_materialization
    assert f"{history.validations[-1][1]:.4f}" in made.metadata["loss"].value


class Links:
    def __init__(self, shown):
        self.pairs = pl.DataFrame(shown, {"photo": pl.String, "product": pl.String}, orient="row")

    def read(self, table, columns):
        return self.pairs if table is LISTED_PAIRS else frame(SPLITS)


@given(st.lists(st.integers(0, 60), min_size=30, max_size=60), st.floats(0.01, 0.5))
def test_no_product_is_on_both_sides_of_the_validation_split(products, share):
    shown = [(f"photo {n}", f"product {product}") for n, product in enumerate(products)]
    store = Links(shown)
    held = held_out_photos(store, store.pairs, share)
    assert 0 < len(held) <= len(shown) // 2
    if len({*products}) > 1:
        assert not {each for photo, each in shown if photo in held} & {
            each for photo, each in shown if photo not in held
        }


def test_a_fine_tuned_encoder_has_both_training_sets_in_its_lineage(shop):
    first = (shop.project.checkpoint / "comp").resolve().parent.name
    shop.command("pin")
    shop.add("new")
    shop.remove("p0")
    shop.set("models.encoder=data/checkpoint")
    assert shop.run("composition_encoder")["trained_encoder"] == 1
    shop.command("prune", "--yes")
    origin = shop.library.trace(shop.project.checkpoint)["made from"]
    assert origin["fine-tuned from"]["key"] == first != origin["key"]
    sets = origin["training_set"], origin["fine-tuned from"]["training_set"]
    assert sets[0]["key"] != sets[1]["key"]
    assert [each["rows"] for each in sets] == [6, 6]
    assert origin["key"] in shop.command("forget", shop.photo("p0"), "--yes")  # which only the first was trained on


def test_the_decomposers_report_compares_views_and_cut_outs_with_the_real_products(shop):
    shop.set("models.lpips=timm/vgg16.tv_in1k")
    for category in ("shoes", "upper garment"):
        name = next(each for each in (f"{category}-{n}" for n in range(99)) if category in worn(each))
        shop.add(name, sells=worn(name).index(category), split="test")
    assert shop.run("decomposition_report")["decomposition_report"] == 1
    asset = DecompositionReport(Weights(shop.project))
    report, pairs = json.loads(asset.page.with_suffix(".json").read_text()), asset.pairs
    assert len(pairs) == 2
    assert {*pairs["photo"]} < {*shop.library.photos().filter(split="test")["key"]}
    assert [*report["metrics"]] == ["dists", "lpips", "dino", "fid"]

    dists = Dists("timm/vgg16.tv_in1k")
    for pair in pairs.to_dicts():
        real, *others = (shop.library.image(pair[name]) for name in ("product", "garment", "segment"))
        got = report["metrics"]["dists"]["by_category"][pair["category"]]
        assert [got["value"] / 100, got["cut_out"]["value"] / 100] == pytest.approx(dists(real, others), abs=1e-4)
    assert asset.page.read_text().count("real product</figcaption>") == 2

    shop.command("forget", pairs["photo"][0], "--yes")
    assert not asset.page.exists()


def test_with_no_test_pairs_the_decomposers_report_says_so(shop):
    """The shop's test products are of categories that it has no training pairs of."""
    assert "cannot be measured" in DecompositionReport(Weights(shop.project)).page.read_text()


@pytest.mark.long
def test_a_first_dry_run_has_a_time_for_every_model_and_tries_them_only_once(tmp_path, tiny):
    shop = Shop.create(tmp_path, tiny)
    plan = json.loads(shop.command("run", "--dry-run", "--json"))
    timed = {name for name, each in plan.items() if each["seconds"]}
    assert timed == {
        "parsed_segments",
        "decomposition_model",
        "decomposed_garments",
        "dreamsim_scores",
        "decomposition_report",
        "trained_encoder",
        "eval_report",
    }
    assert plan["trained_encoder"]["disk_bytes"] > plan["parsed_segments"]["disk_bytes"] > 0
    assert "Trying" not in shop.command("run", "--dry-run")


def test_a_training_that_cannot_fit_a_gpu_stops_the_run_before_any_work(tmp_path, tiny, monkeypatch):
    def no_room(*_):
        raise CannotFit("Training ran out of memory on a single sample.")

    def in_process(command, _, folder):
        trial.main(folder)
        raise BootCompError((folder / "failure.txt").read_text())

    monkeypatch.setattr(run, "visible_gpus", lambda: 1)
    monkeypatch.setattr(trying, "run_child", in_process)
    monkeypatch.setattr(trial, "follow_parent", lambda _: None)
    monkeypatch.setattr(Stepper, "__init__", no_room)
    with workers_in_process() as launched, pytest.raises(BootCompError, match="out of memory"):
        (shop := Shop.create(tmp_path, tiny)).run()
    assert (launched, shop.status("human_photos").state) == ([], "not made")
