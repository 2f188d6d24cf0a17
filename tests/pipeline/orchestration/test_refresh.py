"""Change one thing, and only that is recomputed."""

import shutil

import polars as pl
import pytest

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.hub import BUILT_IN_FOLDER
from bootcomp_models.world.cast import resident
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS
from bootcomp_pipeline.assets.single_pair_corpus import PRODUCTS
from bootcomp_pipeline.lineage.stage import shard_of
from bootcomp_pipeline.lineage.task import WorkerCrashed
from bootcomp_pipeline.orchestration import launching
from bootcomp_pipeline.orchestration.instance import open_instance
from tests.commands import report_of
from tests.pictures import put
from tests.shops import Shop

ROWS = ["human_photos", "parsed_segments", "decomposed_garments", "dreamsim_scores"]
FILTER = ["filtered_multi_garment_set"]
ENCODER = ["trained_encoder", "composition_encoder", "eval_report"]
GARMENTS_ON = [
    "decomposed_garments",
    "dreamsim_scores",
    "decomposition_report",
    *FILTER,
    "captions",
    "eval_set",
    *ENCODER,
]


def at(tau, *assets):
    return [f"{asset} [{tau}]" for asset in assets]


def test_a_photo_without_a_product_computes_its_own_rows_and_no_decomposer(shop):
    shop.add("new")
    assert list(shop.dry_run("dreamsim_scores")) == ROWS
    counts = shop.run()
    assert (counts["human_photos"], counts["captions"], counts["trained_encoder"]) == (1, 1, 1)
    assert 1 <= counts["decomposed_garments"] == counts["dreamsim_scores"] <= counts["parsed_segments"] <= 7
    assert "decomposition_model" not in counts
    shop.remove("new")
    assert shop.run() == {}  # the store has everything for the corpus as it was


def test_settings_invalidate_exactly_what_they_affect(shop, tiny):
    original = (shop.root / "bootcomp.toml").read_text()
    moved = shutil.copytree(BUILT_IN_FOLDER / "backbone", shop.root / "moved")
    for assignments, stale in {
        ("compute.batch_size=3", "compute.devices=2", "corpus.shards=5", "composition.training.micro_batch_size=1"): [],
        ("decomposition.training.gradient_checkpointing=true", f"models.base={moved}"): [],
        ("composition.sampling.text_scale=3.0",): ["eval_report"],
        ("composition.training.steps=3",): ENCODER,
        (f"scorer.model={tiny('dinov2')}",): ["dreamsim_scores", *FILTER, "captions", *ENCODER],
        ("decomposition.sampling.steps=3",): [name for name in GARMENTS_ON if name != "eval_set"],
        ("decomposition.training.seed=1",): [
            "decomposition_model",
            *(name for name in GARMENTS_ON if name != "eval_set"),
        ],
    }.items():
        put(shop.root / "bootcomp.toml", original)
        shop.set(*assignments)
        assert list(shop.dry_run()) == stale, assignments
        if not stale:
            shop.set("compute.devices=0")
            assert shop.run() == {}
    plan = shop.dry_run()
    assert plan["decomposition_model"]["why"] == "seed 0 -> 1"
    assert plan["decomposed_garments"]["seconds"] > 0
    assert shop.launched == []


def test_another_embedder_redraws_nothing(shop, tiny):
    before = shop.library.garments()
    shop.set(f"models.embedder={tiny('dinov2')}")
    assert shop.run() == {}
    assert shop.library.garments().sort("key").equals(before.sort("key"))
    for table in (GARMENTS, PRODUCTS):
        assert shop.project.store.read(table, ["embedding"])["embedding"].dtype.size == 16


@pytest.mark.long
def test_a_new_tau_runs_through_by_itself_and_nothing_upstream_does(shop):
    assert shop.daemon() == []
    tau = shop.tau_keeping(3)
    for text in (f"{tau}00", "0,4", "../x"):
        shop.add_tau(text)
    assert shop.daemon() == at(tau, *FILTER, "trained_encoder", "eval_report")  # its photos have their captions
    assert [job for job, _ in shop.launched] == ["training", "evaluation"]
    assert [line.split()[0] for line in shop.command("taus").splitlines()[1:-1]] == [tau, "1"]

    encoder = (shop.project.checkpoint / "comp").resolve()
    shop.set(f"tau={tau}")
    assert shop.daemon() == ["composition_encoder"]
    assert (shop.project.checkpoint / "comp").resolve() != encoder
    with pytest.raises(BootCompError, match="project's own tau"):
        shop.command("taus", "--remove", tau)
    shop.command("taus", "--remove", "1.0")
    shop.add("new")
    assert not any("[1]" in step for step in shop.daemon())


@pytest.mark.long
def test_a_new_pair_refreshes_rows_and_the_filter_but_only_marks_models_stale(shop):
    shop.add("new", sells=0)
    assert shop.daemon() == [ROWS[0], "single_pair_corpus", *ROWS[1:], *at(1, *FILTER, "captions")]
    assert "training" not in dict(shop.launched)
    assert [shop.status(name).state for name in ("decomposition_model", "trained_encoder")] == ["stale"] * 2
    assert "decomposition_model is stale (training set changed) until you run it" in shop.skip_message

    assert "decomposition_model" not in shop.run(taus=[shop.tau_keeping(4)])  # nor does trying a tau retrain it
    assert any("decomposition_model" in line and "stale" in line for line in shop.said)
    shop.set("automation.retrain=true")
    assert shop.daemon()[:3] == ["decomposition_model", "decomposed_garments", "dreamsim_scores"]
    assert shop.status("eval_report").state == "up to date"


def test_the_daemon_starts_no_first_run_and_no_redrawing(shop, tmp_path, tiny):
    shop.set("decomposition.sampling.steps=3")
    assert not any(step.startswith("decomposed_garments") for step in shop.daemon())
    assert "decomposed_garments is stale (steps 2 -> 3)" in shop.skip_message
    (fresh := Shop.create(tmp_path / "fresh", tiny)).set("automation.retrain=true")
    fresh.run("human_photos")
    assert (fresh.daemon(), shop.launched) == ([], [])


def test_a_pinned_decomposer_keeps_its_garments_whatever_pairs_arrive(shop):
    shop.command("pin")
    assert shop.run() == {}
    shop.add("new", sells=0)
    counts = shop.run("decomposed_garments")
    assert "decomposition_model" not in counts
    assert counts["decomposed_garments"] <= counts["parsed_segments"]
    shop.command("pin", "--undo")
    assert shop.status("decomposition_model").state == "stale"


@pytest.mark.parametrize("crashes", [1, 99])
def test_a_failed_shard_is_retried_and_then_named_as_what_holds_up_the_filter(shop, monkeypatch, crashes):
    for name in "abcdef":
        shop.add(name)
    launch, left = launching.launch, iter(range(crashes))

    def crash_in_one_shard(context, task):
        if task.job == "scores" and "0001" in task.inputs["shard"] and next(left, None) is not None:
            raise WorkerCrashed("The worker stopped unexpectedly.")
        return launch(context, task)

    monkeypatch.setattr(launching, "launch", crash_in_one_shard)
    steps = shop.daemon()
    unscored = shop.library.garments().filter(pl.col("distance").is_null()).select(shard_of("photo", 3))
    if crashes == 1:
        assert (steps[-1], len(unscored)) == ("captions [1]", 0)
        return
    assert steps == [*ROWS[:-1], *["dreamsim_scores failed"] * 2, "filtered_multi_garment_set [1] failed"]
    assert set(unscored["shard"]) == {"0001"}
    assert "shard 0001 failed" in shop.last_failure[0].step_failure_data.user_failure_data.description
    (line,) = (line for line in shop.command("status").splitlines() if line.startswith(FILTER[0]))
    assert "waiting, because dreamsim_scores" in line
    assert "shard 0001 failed" in line
    monkeypatch.setattr(launching, "launch", launch)
    assert shop.run("dreamsim_scores") == {"dreamsim_scores": len(unscored)}


def test_the_projects_own_checkpoint_means_the_model_that_is_there_now(shop):
    decomposer, first = (shop.project.store.head(name) for name in ("decomposition_model", "composition_encoder"))
    shop.set("models.decomposer=./data/checkpoint")
    assert (shop.dry_run(), shop.run()) == ({}, {})
    assert (shop.project.checkpoint / "decomp").resolve().parent.name == decomposer
    shop.set("models.encoder=./data/checkpoint")
    assert shop.run("composition_encoder") == {"trained_encoder": 1}
    assert shop.run("composition_encoder") == {}
    shop.command("prune", "--yes")
    assert shop.project.settings.models.encoder == f"./data/models/{first}"
    assert shop.run("composition_encoder") == {}


def test_trying_a_tau_spares_a_stale_decomposer_and_samples_it_as_it_was_trained(shop):
    garments, tau = shop.library.garments().sort("key"), shop.tau_keeping(3)
    shop.set("automation.retrain=true", "decomposition.sampling.zero_snr=true")
    shop.set("decomposition.sampling.product_prompt=A drawing of {category}")
    assert shop.run("filtered_multi_garment_set", [tau]) == {"filtered_multi_garment_set": 3}
    assert shop.library.garments().sort("key").equals(garments)
    shop.set("decomposition.sampling.height=64")
    with pytest.raises(BootCompError, match=r"trained for other settings \(height 128 -> 64"):
        shop.run("filtered_multi_garment_set", [tau])
    assert shop.run("decomposition_model") == {"decomposition_model": 1}


def test_a_dry_run_of_a_copied_project_forecasts_only_what_is_new(finished_shop, tmp_path):
    copy = Shop(shutil.copytree(finished_shop.root, tmp_path / "copy", symlinks=True))
    assert copy.dry_run() == {}
    copy.add("new")
    plan = copy.dry_run("dreamsim_scores")
    assert ([*plan], plan["human_photos"]["computed"]) == (ROWS, 1)


def test_outfits_of_one_garment_are_pointed_out_before_training_and_in_the_report(shop):
    assert report_of(shop.root)[0]["warnings"] == []
    put(shop.root / "source/list.csv", "person,garment,category,caption,split\n")
    for n in range(5):
        categories = [garment.category for garment in resident(f"p{n}").outfit]
        shop.add(f"p{n}", sells=categories.index("shoes"), split="train" if n < 4 else "test")
    shop.run()
    warning = "4 of the 4 kept outfits have only one garment"
    (place,) = (n for n, line in enumerate(shop.said) if warning in line)
    assert any(line.startswith("trained_encoder") for line in shop.said[place:])
    report, page = report_of(shop.root)
    assert warning in report["warnings"][0]
    assert warning in page.read_text()


def test_a_run_with_nothing_to_do_starts_no_dagster_run_but_restores_a_lost_link(shop):
    with open_instance(shop.project) as instance:
        before = instance.get_runs_count()
        assert (shop.run(), instance.get_runs_count()) == ({}, before)
    (link := shop.project.checkpoint / "comp").unlink()
    assert (shop.run(), link.exists()) == ({}, True)
