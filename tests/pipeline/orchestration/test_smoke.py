"""The whole graph on the smoke preset. The tests share one project, and run in order."""

import shutil
import sys

import dagster as dg
import lancedb
import numpy as np
import polars as pl
import pytest
from PIL import Image
from playwright.sync_api import expect

from bootcomp_models import Composer, Decomposer
from bootcomp_models.settings import RELEASED_COMPOSER
from tests.commands import (
    MATERIALIZE,
    asset_nodes,
    bootcomp,
    computed,
    free_port,
    init,
    refusal,
    report_of,
    serving,
    shell,
)

GRAPH = {
    "human_photos": ("shard", {"source_files"}),
    "single_pair_corpus": ("shard", {"human_photos"}),
    "parser_model": (None, {"human_photos"}),
    "parsed_segments": ("shard", {"human_photos", "parser_model"}),
    "decomposition_model": (None, {"single_pair_corpus", "parsed_segments"}),
    "decomposed_garments": ("shard", {"parsed_segments", "decomposition_model"}),
    "dreamsim_scores": ("shard", {"decomposed_garments", "parsed_segments"}),
    "filtered_multi_garment_set": ("tau", {"dreamsim_scores"}),
    "captions": ("tau", {"filtered_multi_garment_set"}),
    "trained_encoder": ("tau", {"filtered_multi_garment_set", "captions"}),
    "eval_set": (None, {"human_photos", "single_pair_corpus", "decomposed_garments"}),
    "eval_report": ("tau", {"trained_encoder", "eval_set"}),
    "composition_encoder": (None, {"trained_encoder"}),
    "decomposition_report": (None, {"decomposed_garments", "single_pair_corpus", "decomposition_model"}),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return init(tmp_path_factory.mktemp("smoke") / "my project", automation__report_port=free_port())


@pytest.fixture(scope="module")
def captioned(project):
    return bootcomp(project, "run", "--until", "captions", "--json")


@pytest.fixture(scope="module")
def finished(project, captioned):
    return bootcomp(project, "run")


def table(project, name):
    return pl.DataFrame(lancedb.connect(project / "data/lancedb").open_table(name).to_arrow())


def test_the_encoder_says_what_to_run_when_its_inputs_are_missing(project):
    done = shell(project, MATERIALIZE)
    assert done.returncode != 0
    assert "bootcomp run --until captions" in done.stderr


def test_until_runs_an_asset_and_only_what_it_needs(captioned):
    assert list(captioned) == list(GRAPH)[:9]
    assert captioned["human_photos"] == {"computed": 32, "reused": 0, "rejected": 0}
    assert captioned["dreamsim_scores"] == captioned["decomposed_garments"]
    assert captioned["captions"]["computed"] == captioned["filtered_multi_garment_set"]["computed"] == 24


def test_the_plain_dagster_command_trains_the_encoder(project, captioned):
    assert not (project / "data/checkpoint/comp").exists()
    done = shell(project, MATERIALIZE)
    assert done.returncode == 0, done.stderr[-3000:]
    for kind in (Composer, Decomposer):
        sampling = kind.from_pretrained(project / "data/checkpoint", "builtin:backbone").sampling
        assert (sampling.height, sampling.zero_snr) == (128, False) != (RELEASED_COMPOSER.height, True)
    assert len(list((project / "data/tensorboard").glob("*/events.*"))) == 2


def test_a_run_ends_with_the_reports_path_and_trains_nothing_twice(project, finished):
    report, path = report_of(project)
    assert finished.splitlines()[-1] == f"Report: {path}"
    assert len(list((project / "data/models").iterdir())) == 2
    for name in ("dino", "m_dino", "fid", "kid"):
        assert np.isfinite(report["metrics"][name]["value"])
        assert report["metrics"][name]["model"] == "facebook/dinov2-small"
    assert 0 < report["metrics"]["mp_lpips"]["value"] < 1
    assert report["metrics"]["fid"]["floor"]["photos"] == report["metrics"]["fid"]["outfits"]
    assert report["filter"]["scorer"] == "builtin:scorer"
    assert (
        report["truth"]["people"]["untrained"]["garments"]
        == report["truth"]["product_views"]["trained"]["garments"]
        >= 24
    )


def test_a_second_run_computes_nothing_and_status_agrees(project, finished):
    counts = bootcomp(project, "run", "--json")
    assert (set(counts), computed(counts)) == (set(GRAPH), {})
    status = bootcomp(project.parent, "status", "--json", BOOTCOMP_PROJECT=str(project))
    assert status == {asset: {"rows": each["reused"], "rejected": 0} for asset, each in counts.items()}
    assert bootcomp(project, "status").count("up to date") == len(GRAPH)
    with dg.DagsterInstance.from_config(str(project / "dagster_home")) as instance:
        assert instance.get_materialized_partitions(dg.AssetKey("dreamsim_scores")) == {"0000", "0001"}
        assert not instance.telemetry_enabled


def test_plain_lancedb_and_polars_can_follow_the_lineage(project, finished):
    photos, segments, garments, scores = (table(project, name) for name in ("photos", "segments", "garments", "scores"))
    assert set(scores["input"]) == set(garments["key"])
    assert set(scores["scorer"]) == {"builtin:scorer"}
    # The world sells no sunglasses, so the decomposer is not asked for them, and their photos are kept all the same.
    left = segments.join(garments, left_on="key", right_on="input", how="anti")
    assert "sunglasses" in set(left["category"])
    assert not set(left["category"]) & set(garments["category"])
    nearest = (
        lancedb.connect(project / "data/lancedb").open_table("garments").search(garments["embedding"][5].to_list())
    )
    assert nearest.limit(1).to_list()[0]["key"] == garments["key"][5]
    assert set(table(project, "training_sets")["photo"]) == set(photos.filter(split="train")["key"])


def test_a_tau_that_keeps_nothing_shows_the_spread_of_the_distances(project, finished):
    worst = table(project, "scores").group_by("photo").agg(pl.col("distance").max())
    worst = worst.join(table(project, "photos").filter(split="train"), left_on="photo", right_on="key")["distance"]
    message = refusal(project, "run", "--tau", "0.00001")
    assert f"least {worst.min():.3f}" in message
    assert f"greatest {worst.max():.3f}" in message


def test_a_new_tau_filters_again_and_a_looser_one_with_the_same_rows_trains_nothing(project, finished):
    tau = table(project, "scores")["distance"].quantile(0.8)
    counts = bootcomp(project, "run", "--until", "captions", "--tau", f"{tau:.4f}", "--json")
    assert 0 < computed(counts).pop("filtered_multi_garment_set") == counts["captions"]["reused"] < 24
    assert len(computed(counts)) == 1
    assert computed(bootcomp(project, "run", "--until", "trained_encoder", "--tau", "0.99990", "--json")) == {}


def test_generate_uses_the_projects_models(project, finished):
    garment = next((project / "data/world").glob("*/products/*.png"))
    bootcomp(project, "generate", "--garment", f"shoes={garment}", "--prompt", "A model, blue backdrop")
    assert Image.open(project / "generated/outfit.png").size == (96, 128)


def test_the_report_shows_its_pictures_with_no_other_file(project, finished, page, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((alone := shutil.copy(report_of(project)[1], tmp_path / "alone.html")).as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("#kept .pair").first.locator("img").count() == 2
    expect(page.locator("#outfits .person").first).to_be_visible()
    expect(page.locator("#metrics")).to_contain_text("FID (DINOv2-small)")
    expect(page.locator("#truth")).to_contain_text("untrained")


def test_dagster_dev_shows_the_graph(project, finished, page):
    with serving(project, "dagster dev") as (address, _):
        for group, name in ("corpus", "human_photos"), ("composition", "composition_encoder"):
            page.goto(f"{address}/locations/bootcomp/asset-groups/{group}")
            expect(page.locator("svg").get_by_text(name, exact=True).first).to_be_visible(timeout=60_000)


def test_the_ui_serves_the_designed_graph_on_loopback(project):
    with serving(project, f"{sys.executable} -m bootcomp_pipeline ui") as (address, server):
        nodes = asset_nodes(address, "dependencyKeys {path} description partitionDefinition {name}")
        sockets = [each for process in server.children(recursive=True) for each in process.net_connections("tcp")]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert all(node["description"] for node in nodes.values())
    assert {
        name: (
            node["partitionDefinition"] and (node["partitionDefinition"]["name"] or "shard"),
            {key["path"][0] for key in node["dependencyKeys"]},
        )
        for name, node in nodes.items()
    } == GRAPH | {"source_files": (None, set())}
