"""Dagster's GraphQL API, which is what its UI shows, agrees with `bootcomp status`."""

import json
import random
from contextlib import contextmanager, suppress
from itertools import count

import dagster as dg
import pytest
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.test_utils import InProcessTestWorkspaceLoadTarget, create_test_daemon_workspace_context
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster_graphql.test.utils import execute_dagster_graphql

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.catalog import ASSETS
from bootcomp_pipeline.orchestration.definitions import definitions_for
from bootcomp_pipeline.orchestration.instance import QUIET, open_instance
from tests.commands import staleness
from tests.pictures import put

STATES = {"FRESH": "up to date", "STALE": "stale", "MISSING": "not made"}
EDITS = [
    "composition.training.steps=3",
    "composition.sampling.text_scale=3.0",
    "decomposition.training.steps=3",
    "decomposition.sampling.steps=3",
    "corpus.least_area=0.002",
    "corpus.test_share=0.2",
    "corpus.shards=2",
    "corpus.shards=5",
    "compute.batch_size=3",
    "evaluation.outfits=1",
    "tau=0.00001",
    "tau=0.9",
]
_loads = count()


@contextmanager
def graphql(shop):
    """From definitions that are loaded anew, as `bootcomp ui` does after an edit."""
    module = put(
        shop.root.parent / f"definitions_{next(_loads)}.py",
        "from bootcomp_pipeline.orchestration.definitions import Project, definitions_for\n"
        f"defs = definitions_for(Project.open({str(shop.root)!r}))\n",
    )
    target = InProcessTestWorkspaceLoadTarget(
        InProcessCodeLocationOrigin(LoadableTargetOrigin(python_file=str(module)))
    )
    with open_instance(shop.project) as instance, create_test_daemon_workspace_context(target, instance) as workspace:
        yield lambda query: execute_dagster_graphql(workspace.create_request_context(), query).data


def shown(shop):
    with graphql(shop) as ask:
        return {place: STATES[state] for place, state in staleness(ask).items()}


def assert_agreement(shop):
    kept = shop.command("status")
    (shop.root / "data/cache/statuses.json").unlink()
    assert shop.command("status") == kept  # worked out anew
    states, lines = shown(shop), {line.split()[0]: line[48:] for line in kept.splitlines()[3 : 3 + len(ASSETS)]}
    for (name, key), state in states.items():
        is_tau = ASSETS[name].by == "tau"
        assert state == shop.status(name, key if is_tau else None).state_of(None if is_tau else key), (name, key)
    for name, line in lines.items():
        own = {
            state
            for (asset, key), state in states.items()
            if asset == name and (ASSETS[name].by != "tau" or key == shop.project.tau)
        }
        assert line.startswith("up to date") == (own == {"up to date"}), line
    return set(states.values())


def backfill(shop, asset, shard):
    job = definitions_for(shop.project).resolve_implicit_global_asset_job_def()
    with open_instance(shop.project) as instance:
        job.execute_in_process(QUIET, instance, shard, False, asset_selection=[dg.AssetKey(asset)])


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
def test_after_any_edits_dagster_shows_what_status_says(shop, seed):
    chance, original, names = (
        random.Random(seed),
        (shop.root / "bootcomp.toml").read_text(),
        map("new{}".format, count()),
    )
    actions = [
        *[lambda: shop.set(chance.choice(EDITS))] * 4,
        lambda: put(shop.root / "bootcomp.toml", original),
        lambda: shop.add(next(names), sells=chance.choice([None, 0])),
        lambda: shop.remove(f"p{chance.randrange(3)}"),
        lambda: shop.add_tau(chance.choice(["0.95", "0.00002"])),
        lambda: shop.run(chance.choice([*ASSETS][:9])),
        lambda: backfill(shop, chance.choice(["human_photos", "parsed_segments", "decomposed_garments"]), "0001"),
        lambda: shop.command("forget", shop.photo(f"p{chance.randrange(3, 5)}"), "--yes"),
        lambda: shop.command("prune", "--yes"),
        shop.daemon,
    ]
    seen = set()
    for action in chance.sample(actions, len(actions)):
        with suppress(BootCompError):
            action()
        shop.tick("watch_sources", "watch_sources", "refresh")
        seen |= assert_agreement(shop)
    assert {"up to date", "stale"} <= seen


def test_versions_alone_show_a_changed_setting(shop):
    """With no daemon and no command, as after `dagster asset materialize`."""
    assert set(shown(shop).values()) == {"up to date"}
    shop.set("composition.training.steps=3", "compute.batch_size=3")
    stale = {name for (name, _), state in shown(shop).items() if state == "stale"}
    assert stale == {"trained_encoder", "composition_encoder"}


def test_new_photos_leave_the_decomposer_and_the_eval_set_up_to_date(shop):
    shop.add("new")
    shop.run("captions")
    assert assert_agreement(shop) == {"up to date", "stale"}
    assert {name for (name, _), state in shown(shop).items() if state == "stale"} == {
        "trained_encoder",
        "composition_encoder",
        "eval_report",
    }


def test_with_a_hundred_shards_a_check_shows_staleness(shop):
    def failing():
        shop.tick("refresh")
        with open_instance(shop.project) as instance:
            keys = [
                dg.AssetCheckKey(dg.AssetKey(name), "is_up_to_date") for name in ASSETS if ASSETS[name].by == "shard"
            ]
            last = {key: instance.get_latest_asset_check_evaluation_record(key).evaluation for key in keys}
        return {key.asset_key.path[0]: each.description for key, each in last.items() if not each.passed}

    shop.set("corpus.shards=100")
    assert failing() == {}
    shop.set("decomposition.sampling.steps=3")
    assert failing()["decomposed_garments"] == "It is stale: steps 2 -> 3."
    with graphql(shop) as ask:
        assert "is_up_to_date" in json.dumps(
            ask("{assetNodes {assetChecksOrError {... on AssetChecks {checks {name}}}}}")
        )
