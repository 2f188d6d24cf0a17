"""A real daemon and a real browser. The tests share one project, and run in order."""

import os
import re
import sys
import time
from urllib.request import urlopen

import dagster as dg
import pytest
from playwright.sync_api import expect

from tests.commands import asset_nodes, bootcomp, free_port, serving
from tests.shops import Shop, workers_in_process

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def shop(tmp_path_factory, tiny):
    shop = Shop.create(tmp_path_factory.mktemp("served"), tiny)
    shop.set("automation.scan_seconds=5", f"automation.report_port={free_port()}")
    with workers_in_process():
        shop.run()
    return shop


@pytest.fixture(scope="module")
def address(shop):
    with serving(shop.root, f"{sys.executable} -m bootcomp_pipeline ui") as (address, _):
        yield address


@pytest.fixture
def instance(shop, address):
    with dg.DagsterInstance.from_config(str(shop.project.dagster_home)) as instance:
        yield instance


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


def runs_after(instance, action, at_least):
    """What Dagster runs from now until both sensors have twice found nothing to do."""
    known = {run.run_id for run in instance.get_runs()}
    action()

    def new_runs():
        return [record for record in instance.get_run_records(ascending=True) if record.dagster_run.run_id not in known]

    def resting(since):
        sensors = instance.all_instigator_state()
        ticks = [instance.get_ticks(each.instigator_origin_id, each.selector_id, after=since) for each in sensors]
        return len(sensors) == 2 and all(sum(tick.status.name == "SKIPPED" for tick in each) >= 2 for each in ticks)

    started = time.time()
    wait_for(
        lambda: (
            len(records := new_runs()) >= at_least
            and all(record.dagster_run.is_finished for record in records)
            and resting(max([started, *(record.end_time for record in records)]))
        )
    )
    runs = [record.dagster_run for record in new_runs()]
    assert all(run.is_success for run in runs)
    return [(key.path[0], run.tags.get("dagster/partition")) for run in runs for key in sorted(run.asset_selection)]


def test_a_tau_added_in_the_ui_runs_its_own_four_assets(shop, address, instance, page):
    tau = f"{float(shop.tau_keeping(3)):.5f}".rstrip("0")

    def add_tau():
        page.goto(f"{address}/assets/filtered_multi_garment_set")
        page.get_by_role("button", name=re.compile("Materialize")).first.click(timeout=60_000)
        page.get_by_text("Add a partition").click()
        page.get_by_placeholder("name").fill(f"{tau}0")
        page.get_by_role("button", name="Save").click()

    assets = ["filtered_multi_garment_set", "captions", "trained_encoder", "eval_report"]
    assert runs_after(instance, add_tau, 4) == [(asset, tau) for asset in assets]
    assert sorted(instance.get_dynamic_partitions("tau")) == [tau, "1"]
    assert {node["staleStatus"] for node in asset_nodes(address, "staleStatus").values()} == {"FRESH"}
    link = instance.get_latest_materialization_event(dg.AssetKey("eval_report")).asset_materialization.metadata[
        "report"
    ]
    assert f"tau {tau}" in urlopen(link.value).read().decode()


def test_a_backfill_from_the_ui_is_one_run_and_an_unchanged_one_sets_nothing_off(address, instance, page):
    def backfill():
        page.goto(f"{address}/assets/dreamsim_scores")
        page.get_by_role("button", name=re.compile("Materialize")).first.click(timeout=60_000)
        page.get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name=re.compile("Launch")).click()

    assert runs_after(instance, backfill, 1) == [("dreamsim_scores", None)]
    page.goto(f"{address}/assets/dreamsim_scores")
    expect(page.get_by_text("builtin:scorer").first).to_be_visible(timeout=60_000)
    if screenshot := os.environ.get("BOOTCOMP_SCREENSHOT"):  # how docs/dagster.png is made
        page.goto(f"{address}/asset-groups")
        page.get_by_text("decomposition").first.wait_for()
        page.keyboard.press("Alt+e")
        page.wait_for_timeout(5000)
        page.screenshot(path=screenshot)


def test_new_photos_refresh_their_rows_and_the_filter_once_and_train_nothing(shop, instance):
    bootcomp(shop.root, "taus", "--remove", min(instance.get_dynamic_partitions("tau")))
    steps = runs_after(instance, lambda: [shop.add(name) for name in "abcdef"], 6)
    rows = ["human_photos", "parsed_segments", "decomposed_garments", "dreamsim_scores"]
    assert steps == [*((asset, None) for asset in rows), ("filtered_multi_garment_set", "1"), ("captions", "1")]
    assert len(shop.library.filtered()) == 12
    assert [shop.status(name).state for name in ("decomposition_model", "trained_encoder")] == ["up to date", "stale"]
