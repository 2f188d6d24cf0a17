"""Faults, each provoked for real. Those of training alone are in tests/models/test_training.py."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import polars as pl
import psutil
import pytest
import torch

from benchmarks.kills import contents
from bootcomp_models.diffusion.backbones.backbone import Backbone
from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS
from bootcomp_pipeline.maintenance.check import check
from bootcomp_pipeline.orchestration import launching
from bootcomp_pipeline.store import tables
from tests.commands import MATERIALIZE, attempt, bootcomp, computed, refusal, shell
from tests.pictures import person, put
from tests.shops import Shop

COMMAND = [sys.executable, "-m", "bootcomp_pipeline"]


@pytest.mark.long
def test_a_full_disk_is_a_plain_message_and_loses_nothing(shop, tmp_path):
    if not shutil.which("unshare") or shell(tmp_path, "unshare -rm true").returncode:
        pytest.skip("a small disk cannot be mounted here")
    shop.set("composition.training.steps=3")
    before, room = contents(shop.root), sum(path.stat().st_size + 4096 for path in shop.root.rglob("*")) + 6 * 2**20
    # It is mounted over the project's own path, so the sources stay put. A checkpoint takes 30 MB.
    script = f"""set -e; cp -a {shop.root} copy; mount -t tmpfs -o size={room} none {shop.root}
        cp -a copy/. {shop.root}
        (cd {shop.root} && {" ".join(COMMAND)} run --until trained_encoder) || cp -a {shop.root} after"""
    done = subprocess.run(
        ["unshare", "-rm", "bash", "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert "Error: The disk is full" in done.stderr, done.stderr[-3000:]
    assert "Traceback" not in done.stderr
    assert {
        name: key for name, key in contents(tmp_path / "after").items() if name != "models"
    }.items() <= before.items()
    assert Shop(tmp_path / "after").run("trained_encoder") == {"trained_encoder": 1}


def test_a_non_finite_picture_is_rejected_alone_and_tried_again(shop, monkeypatch):
    shop.add("new")
    shop.run("parsed_segments")
    decode, first = Backbone.decode, []

    def overflowing(backbone, latents):
        first.append(first[0] if first else latents[0])
        return decode(
            backbone,
            latents
            * torch.where((latents - first[0]).flatten(1).abs().mean(1) < 0.01, torch.inf, 1)[:, None, None, None],
        )

    with monkeypatch.context() as patch:
        patch.setattr(Backbone, "decode", overflowing)
        assert shop.run("captions")["decomposed_garments"] >= 2
        ((_, reason),) = shop.status("decomposed_garments").rejections
    assert "non-finite" in reason
    assert len(shop.library.filtered()) == 6
    assert shop.run("captions")["decomposed_garments"] == 1
    assert len(shop.library.filtered()) == 7


@pytest.mark.parametrize("job", ["segments", "training"])
def test_a_photo_that_changes_during_a_run_is_never_used_under_its_old_key(shop, monkeypatch, job):
    shop.add("new")
    launch, segments = launching.launch, len(shop.library.segments())

    def changing(context, task):
        if task.job == job:
            put(shop.photo("new"), person("other"))
        return launch(context, task)

    with monkeypatch.context() as patch:
        patch.setattr(launching, "launch", changing)
        if job == "training":
            with pytest.raises(BootCompError, match=r"new\.png: it has changed since it was listed"):
                shop.run("trained_encoder")
        else:
            shop.run("captions")
            assert "has changed" in shop.status("parsed_segments").rejections[0][1]
            assert len(shop.library.segments()) == segments
    assert shop.run("trained_encoder")["human_photos"] == 1
    assert len(shop.library.filtered()) == 7


@pytest.mark.long
def test_two_commands_and_a_plain_dagster_run_at_once_train_once_and_double_nothing(shop):
    shop.add("new")
    shop.run("parsed_segments")
    shop.set("composition.training.steps=3")
    plain = "source env.sh && dagster asset materialize --select decomposed_garments --partition-range 0000...0002"
    with ThreadPoolExecutor() as pool:
        beside = pool.submit(shell, shop.root, plain)
        runs = [pool.submit(bootcomp, shop.root, "run", "--until", "trained_encoder", "--json") for _ in range(2)]
    assert beside.result().returncode == 0, beside.result().stderr[-2000:]
    assert sorted(computed(run.result()).get("trained_encoder", 0) for run in runs) == [0, 1]
    assert json.loads(shop.command("verify", "--json"))["problems"] == []
    assert len(list(shop.root.glob("data/tensorboard/comp-*/events.*"))) == 2  # the first encoder's, and one more


def test_a_reader_never_sees_half_a_write(shop):
    store, rows = shop.project.store, pl.DataFrame({"key": [*map(str, range(5000))]})
    store.replace(tables.COMPARISONS, rows.with_columns(same=True))
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(
            lambda: [
                (store.write, store.replace)[n % 3 == 0](tables.COMPARISONS, rows.with_columns(same=n % 2 == 0))
                for n in range(20)
            ]
        )
        seen = set()
        while not writing.done():
            seen.add((len(read := store.read(tables.COMPARISONS)), read["same"].sum()))
    assert seen == {(5000, 0), (5000, 5000)}


@pytest.mark.long
def test_sigterm_to_every_process_lets_two_ranks_save_first(shop):
    shop.set("composition.training.steps=100000", "composition.training.checkpoint_every=100000", "compute.devices=2")
    boards = set(shop.root.glob("data/tensorboard/*"))
    command = [*COMMAND, "run", "--until", "trained_encoder"]
    with subprocess.Popen(command, cwd=shop.root, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        while set(shop.root.glob("data/tensorboard/*")) == boards:
            assert run.poll() is None
            time.sleep(0.2)
        launcher, *ranks = psutil.Process(run.pid).children(recursive=True)
        time.sleep(1)
        # A launcher that heeded the signal would kill its ranks 30 s later, however much they still had to save.
        launcher.terminate()
        assert len(psutil.wait_procs(ranks, 3)[1]) == len(ranks) >= 2
        os.killpg(run.pid, signal.SIGTERM)
        said = run.communicate(timeout=120)[1]
    (saved,) = shop.root.glob("data/training/*/step-*")
    assert 0 < int(saved.name.removeprefix("step-")) < 100000  # so only the signal can have caused it
    assert "Stopped by SIGTERM" in said.splitlines()[-1]
    assert not re.search("Traceback|FAILED|elastic", said)


def test_a_source_can_move_without_recomputing_anything(shop, tmp_path):
    (shop.root / "source").rename(tmp_path / "elsewhere")
    with pytest.raises(BootCompError, match="does not exist"):
        shop.run()
    shop.command("add", tmp_path / "elsewhere/list.csv", "--in-place-of", shop.root / "source/list.csv")
    assert (shop.run(), shop.launched) == ({}, [])


def test_a_store_of_a_newer_format_is_refused_untouched(shop):
    put(shop.root / "data/format.json", '{"format": 3}')
    shutil.rmtree(shop.root / "dagster_home")
    before = {path: path.stat().st_mtime_ns for path in shop.root.rglob("*")}
    for command in (["run"], ["prune", "--yes"], ["verify"]):
        assert "format 3" in refusal(shop.root, *command)
    assert {path: path.stat().st_mtime_ns for path in shop.root.rglob("*")} == before


def test_check_names_everything_that_would_stop_a_run(shop):
    assert all(each["ok"] for each in json.loads(shop.command("check", "--json")).values())
    shop.set("models.captioner=./nowhere", "evaluation.dino_model=./gone", "models.vae=./lost", "compute.devices=3")
    done = attempt(shop.root, "check", "--json")
    found = json.loads(done.stdout)
    assert done.returncode
    assert [name for name in found if not found[name]["ok"]] == ["models", "devices"]
    assert all(f"by {name}" in found["models"]["found"] for name in ("evaluation.dino_model", "models.vae"))
    shop.set("models.base=./missing")
    assert [each for _, _, each in check(shop.project)][-1] == "Fix the problem with the models first."


def test_verify_finds_flipped_bits_and_repair_lets_a_run_mend_them(shop):
    before, store = contents(shop.root), shop.project.store
    row = store.read(SEGMENTS, [*SEGMENTS.columns]).head(1)
    picture = row["image"][0]
    store.write(SEGMENTS, row.with_columns(image=pl.lit(picture[:99] + bytes([picture[99] ^ 1]) + picture[100:])))
    with (shop.root / "data/checkpoint/comp/diffusion_pytorch_model.safetensors").open("r+b") as file:
        file.seek(-5, 2)
        file.write(b"wrong")
    with pytest.raises(BootCompError, match="2 problems"):
        shop.command("verify")
    shop.command("verify", "--repair", "--yes")
    assert set(shop.run()) == {"parsed_segments", "trained_encoder"}
    assert contents(shop.root) == before


@pytest.mark.parametrize("moment", ["Project:", "human_photos", "parsed_segments"])
def test_ctrl_c_ends_in_one_line_and_leaves_no_process(shop, moment):
    shop.set("decomposition.training.steps=100000")
    with subprocess.Popen(
        [*COMMAND, "run"],
        cwd=shop.root,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job has it ignored
    ) as run:
        next(line for line in run.stdout if line.startswith(moment))
        time.sleep(2 if moment == "parsed_segments" else 0.1)
        children = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        said = run.communicate(timeout=60)[1]
    assert (run.returncode, said.strip()) == (
        130,
        "Interrupted. Finished work is kept, so running again continues from there.",
    )
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(children, 10)[1])


@pytest.mark.parametrize("ending", ["run_and_exit(lambda: 1 / 0)", "1 / 0"])
def test_a_process_that_has_imported_triton_shows_its_error_and_no_list_of_leaks(tmp_path, ending):
    pytest.importorskip("triton")
    script = f"from bootcomp_pipeline.startup import *\nwith importing(): import triton\n{ending}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "ZeroDivisionError: division by zero")


@pytest.mark.long
def test_killed_runs_leave_no_worker_and_do_not_block_the_same_command(shop):
    project = shop.root
    shop.set("composition.training.steps=9")
    command = ["bash", "-c", MATERIALIZE.replace("&&", "&& exec")]
    run = subprocess.Popen(command, cwd=project)
    while not any((project / "data/training").glob("*/step-*")):
        assert run.poll() is None
        time.sleep(0.05)
    workers = [
        each
        for each in psutil.Process(run.pid).children(recursive=True)
        if "bootcomp_pipeline.workers" in each.cmdline()
    ]
    workers[-1].suspend()  # it keeps the devices, and a second run queues for them
    queued = subprocess.Popen(command, cwd=project)
    with dg.DagsterInstance.from_config(str(project / "dagster_home")) as instance:
        while len(instance.event_log_storage.get_concurrency_info("devices").pending_steps) < 2:
            assert queued.poll() is None
            time.sleep(0.1)
    for each in (queued, run):
        each.kill()
        each.wait()
    workers[-1].resume()
    _, alive = psutil.wait_procs(workers, timeout=20)
    assert len(workers) == 2  # the launcher and its rank
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    assert shop.status("composition_encoder").state == "stale"
    subprocess.run(command, cwd=project, check=True, timeout=180)
    assert shop.status("composition_encoder").state == "up to date"
