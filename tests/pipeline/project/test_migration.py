"""What earlier releases stored opens whole."""

import json
import tarfile
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.kills import contents
from bootcomp_pipeline.assets.catalog import ASSETS
from bootcomp_pipeline.project.categories import Categories
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.store.store import Store, frame
from tests.pictures import person, put
from tests.shops import Shop, workers_in_process


def stored(name, folder):
    with tarfile.open(Path(__file__).parents[2] / f"stored/{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Shop(folder / "shop")


def test_a_project_of_format_1_opens_whole_and_its_unfinished_training_resumes(tmp_path, tiny):
    """It was stored by release 0.1.0, and is never made again."""
    old, before = stored("format-1", tmp_path), contents(tmp_path / "shop")
    old.set(f"models.lpips={tiny('alexnet')}")
    assert (len(old.library.photos()), len(old.library.filtered(captions=True))) == (8, 6)
    with workers_in_process() as launched:
        assert (old.run("composition_encoder"), launched) == ({}, [])
        assert contents(old.root) == before
        assert json.loads(old.command("verify", "--json"))["problems"] == []
        assert old.run() == {"decomposition_report": 1, "eval_report": 1}  # from the pictures that it has
        assert launched == [("decomposition_report", 0), ("evaluation", 0)]
        (tau,) = (
            name.partition("/")[2]
            for name in old.project.store.read(tables.HEADS)["key"]
            if name.startswith("filtered_multi_garment_set/0")
        )
        assert old.run("trained_encoder", [tau]) == {"trained_encoder": 1}
    (board,) = old.root.glob("data/tensorboard/*")
    assert [event.step for event in EventAccumulator(str(board)).Reload().Scalars("loss")] == [2]


def test_segments_that_format_1s_prune_left_incomplete_are_made_whole(tmp_path):
    """Release 0.2.0 pruned it under another `least_area`, which has been changed back. Its models are left out."""
    old = stored("format-1-half-pruned", tmp_path)
    (fresh := Shop(tmp_path / "fresh")).root.mkdir()
    for name in ("source", "bootcomp.toml"):
        (old.root / name).copy_into(fresh.root)
    partial = len(old.library.segments())
    assert old.status("parsed_segments").state == "stale"
    with workers_in_process() as launched:
        whole = fresh.run("parsed_segments")["parsed_segments"]
        assert old.run("parsed_segments") == {"parsed_segments": whole - partial}
        launched.clear()
        assert (old.run("parsed_segments"), launched) == ({}, [])
    assert old.library.segments().sort("key").equals(fresh.library.segments().sort("key"))


def test_format_1s_test_photos_stay_test_photos(tmp_path):
    old = stored("format-1", tmp_path)
    old.remove("p7")
    put(old.photo("large"), person("p7").resize((192, 256)))
    with (old.root / "source/list.csv").open("a") as catalogue:
        catalogue.write("large.png,,,A copy.,train\n")
    old.run("human_photos")
    assert old.library.trace(old.photo("large"))["made from"]["split"] == "test"


@pytest.mark.parametrize("has_run", [True, False])
def test_a_file_of_format_1_keeps_its_vocabulary_and_its_padding(tmp_path, has_run):
    usual = Categories()
    if has_run:
        put(tmp_path / "data/format.json", '{"format": 1}')
        text = 'preset = "released" # ours\n[categories.spellings]\ncup = ["mug"]\n'
    else:  # `init` wrote every table
        text = f'preset = "released" # ours\ncorpus.fit = "pad"\n[categories]\nother = {usual.other}\n'
        text += 'spellings.cup = ["mug"]\n'
        text += "".join(f"coarse.{name!r} = {choices}\n" for name, choices in usual.coarse.items())
        text += "[models]\n[scorer]\n[compute]\n[automation]\n"
    file = put(tmp_path / "bootcomp.toml", text)
    for _ in range(2):
        settings = (project := Project.open(tmp_path)).settings
        assert settings.categories.model_dump(exclude={"extends"}) == {
            "spellings": {"cup": ["mug"]},
            "coarse": usual.coarse,
            "other": usual.other,
        }
        assert settings.corpus.fit == "pad"
        assert project.store.heads() == []  # which migrates it
    assert json.loads((tmp_path / "data/format.json").read_text()) == {"format": 2}
    assert "# ours" in file.read_text()


def test_format_1s_heads_are_sorted_into_their_own_tables(tmp_path):
    old = stored("format-1", tmp_path)
    before = dict(Store(old.root / "data").read(tables.HEADS).rows())
    rates = {key.removeprefix("rate/"): value for key, value in before.items() if key.startswith("rate/")}
    assert dict(old.project.store.read(tables.RATES).rows()) == rates != {}
    assert {name for name, _, _ in old.project.store.heads()} <= {*ASSETS, "sources"} - {"dreamsim_scores"}


def test_format_1s_duplicates_are_traced_to_their_best_copy(tmp_path):
    old = stored("format-1", tmp_path)
    store, copy = Store(old.root / "data"), put(old.photo("small"), person("p0").resize((48, 64)))
    photo = store.read(tables.PHOTOS).row(0, named=True)
    row = {"key": "k", "source": "s", "path": str(copy), "found": True, "role": "photo", "outcome": "duplicate"}
    store.write(tables.FILES, frame(tables.FILES, [{**row, "reason": f"a copy of {photo['path']}"}]))
    assert old.library.trace(copy)["made from"]["key"] == photo["key"]
