"""A real daemon and a real browser. The tests share one project, and run in order."""

import os
import re
import sys
import time
from functools import partial
from urllib.request import urlopen

import dagster as dg
import pytest
from playwright.sync_api import expect

from tests.commands import asset_nodes, bootcomp, free_port, graphql, serving, staleness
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


def launch_partition(page, address, text):
    """As a user does, who takes longer between the two clicks than the sensors do between ticks."""
    page.goto(f"{address}/assets/filtered_multi_garment_set")
    page.get_by_role("button", name=re.compile("Materialize")).first.click(timeout=60_000)
    page.get_by_text("Add a partition").click()
    page.get_by_placeholder("name").fill(text)
    page.get_by_role("button", name="Save").click()
    page.wait_for_timeout(8000)
    page.get_by_role("button", name=re.compile("Launch")).click()


def failure_shown(page, address, instance, partition):
    wait_for(
        lambda: (runs := instance.get_runs(dg.RunsFilter(tags={"dagster/partition": partition}))) and runs[0].is_failure
    )
    page.goto(f"{address}/runs/{instance.get_runs(dg.RunsFilter(tags={'dagster/partition': partition}))[0].run_id}")
    return page.locator("body")


def stale_assets(address):
    return {name for (name, _), state in staleness(partial(graphql, address)).items() if state == "STALE"}


def assert_unsynced(page, address, *assets):
    """The API reports exactly these, and the page of each unpartitioned model or set says the same."""
    wait_for(lambda: stale_assets(address) == {*assets}, 120)
    for name in ("decomposition_model", "eval_set", "composition_encoder"):
        page.goto(f"{address}/assets/{name}")
        expect(page.get_by_text("Latest materialization").first).to_be_visible(timeout=60_000)
        page.wait_for_timeout(2000)
        expect(page.get_by_text("Unsynced").first).to_be_visible(visible=name in assets, timeout=30_000)


def test_a_tau_typed_in_another_spelling_runs_as_that_tau(shop, address, instance, page):
    tau = f"{float(shop.tau_keeping(3)):.5f}".rstrip("0")
    steps = runs_after(instance, lambda: launch_partition(page, address, f"{tau}0"), 4)
    assert sorted(steps) == [
        ("eval_report", tau),
        ("filtered_multi_garment_set", tau),
        ("filtered_multi_garment_set", f"{tau}0"),
        ("trained_encoder", tau),
    ]
    assert sorted(instance.get_dynamic_partitions("tau")) == [tau, "1"]
    assert_unsynced(page, address)
    report = instance.get_latest_materialization_event(dg.AssetKey("eval_report")).asset_materialization
    assert f"tau {tau}" in urlopen(report.metadata["report"].value).read().decode()
    bootcomp(shop.root, "taus", "--remove", tau)


def test_a_partition_that_is_no_tau_says_what_one_is(address, instance, page):
    launch_partition(page, address, "abc")
    expect(failure_shown(page, address, instance, "abc")).to_contain_text(
        "Tau must be a number above 0", timeout=60_000
    )
    wait_for(lambda: instance.get_dynamic_partitions("tau") == ["1"])


def test_edited_settings_show_their_stale_models_and_a_tau_that_keeps_nothing_says_how_to_go(
    shop, address, instance, page
):
    shop.set("composition.training.steps=3")
    assert_unsynced(page, address, "trained_encoder", "composition_encoder", "eval_report")
    shop.set("composition.training.steps=2", "tau=0.001")
    expect(failure_shown(page, address, instance, "0.001")).to_contain_text(
        "bootcomp taus --remove 0.001", timeout=60_000
    )
    assert_unsynced(page, address, "composition_encoder")
    shop.set("tau=1.0")
    bootcomp(shop.root, "taus", "--remove", "0.001")
    assert_unsynced(page, address)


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


def set_shards(shop, address, count, *stale):
    shop.set(f"corpus.shards={count}")
    wait_for(lambda: len(asset_nodes(address, "partitionKeys")["parsed_segments"]["partitionKeys"]) == count)
    wait_for(
        lambda: stale_assets(address) == {*stale} and "MISSING" not in staleness(partial(graphql, address)).values()
    )


def test_with_more_shards_new_photos_refresh_their_rows_once_and_train_nothing(shop, address, instance, page):
    set_shards(shop, address, 5)
    steps = runs_after(instance, lambda: [shop.add(name) for name in "abcdef"], 6)
    rows = ["human_photos", "parsed_segments", "decomposed_garments", "dreamsim_scores"]
    assert steps == [*((asset, None) for asset in rows), ("filtered_multi_garment_set", "1"), ("captions", "1")]
    assert len(shop.library.filtered()) == 12
    assert_unsynced(page, address, "trained_encoder", "composition_encoder", "eval_report")
    set_shards(shop, address, 2, "trained_encoder", "composition_encoder", "eval_report")
