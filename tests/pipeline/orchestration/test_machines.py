"""Several machines, played by processes on this one."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from safetensors.torch import load_file

from benchmarks.kills import contents
from bootcomp_models.files.hub import BUILT_IN_FOLDER
from tests.commands import bootcomp, computed, shell
from tests.models.training.test_training import assert_same_training
from tests.pictures import put
from tests.shops import Shop

SCRIPT = Path(__file__).parents[3] / "scripts/local-cluster.sh"
pytestmark = pytest.mark.long


@pytest.fixture
def cluster(shop):
    if not shutil.which("redis-server") or not Path("/usr/lib/postgresql").exists():
        pytest.skip("Debian's postgresql and redis-server are not installed")
    with subprocess.Popen([SCRIPT, shop.root, "2"], stdout=subprocess.PIPE, text=True) as script:
        try:
            assert script.stdout.readline().startswith("Ready")
            yield psutil.Process(script.pid)
        finally:
            started = psutil.Process(script.pid).children(recursive=True)
            script.terminate()
            assert not psutil.wait_procs(started, 60)[1]
    assert not (shop.root / "cluster.env").exists()


def busy_worker(cluster, run):
    """A Celery worker with all that it started, once one has reached its first rank."""
    while run.poll() is None:
        for worker in cluster.children():
            with suppress(psutil.Error):
                family = worker.children(recursive=True)
                if sum("bootcomp_pipeline.workers" in each.cmdline() for each in family) == 2:
                    return [worker, *family]
        time.sleep(0.1)
    raise AssertionError("the run ended before any worker began")


def job_after(run, earlier):
    """The next process that hands shards to the cluster."""
    while run.poll() is None:
        for process in {*psutil.Process(run.pid).children()} - {*earlier}:
            with suppress(psutil.Error):
                if "bootcomp_pipeline.orchestration.cluster.job" in process.cmdline():
                    return process
        time.sleep(0.1)
    raise AssertionError("the lost shard was not handed out again")


@contextmanager
def suspended(process):
    process.suspend()
    yield
    process.resume()


def test_two_celery_workers_of_which_one_is_killed_give_the_single_machine_result(shop, cluster, tmp_path):
    shop.set("compute.patience_seconds=8")
    for name in ("new", "newer", "newest"):
        shop.add(name)
    alone = Shop(shutil.copytree(shop.root, tmp_path / "alone", symlinks=True))
    command = ["bash", "-c", "source cluster.env && exec bootcomp run --json"]
    with subprocess.Popen(command, cwd=shop.root, stdout=subprocess.PIPE, text=True) as run:
        sockets = [each for process in cluster.children(recursive=True) for each in process.net_connections("tcp")]
        assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"] * 2
        for process in busy_worker(cluster, run):
            process.kill()
        with suspended(job_after(run, psutil.Process(run.pid).children())):
            time.sleep(11)  # a busy machine may take longer than the patience to hand the shard out again
        counts = json.loads(run.communicate(timeout=600)[0])
    assert computed(counts) == alone.run()
    assert contents(shop.root) == contents(alone.root)
    query = "import dagster as dg; print([(r.job_name, r.status.name) for r in dg.DagsterInstance.get().get_runs()])"
    runs = shell(shop.root, f"source cluster.env && python -c '{query}'").stdout
    assert all(repr(each) in runs for each in [("segments", "FAILURE"), ("garments", "SUCCESS"), ("scores", "SUCCESS")])


def test_a_killed_command_leaves_no_shard_at_work_on_the_cluster(shop, cluster):
    shop.add("new")
    with subprocess.Popen(["bash", "-c", "source cluster.env && exec bootcomp run"], cwd=shop.root) as run:
        rank = busy_worker(cluster, run)[-1]
        rank.suspend()  # so that it cannot simply finish
        run.kill()
    psutil.wait_procs([rank], 20)
    assert not rank.is_running() or rank.status() == psutil.STATUS_ZOMBIE


def test_two_launchers_as_two_machines_train_to_the_one_machine_result(shop, tmp_path):
    shop.set("composition.training.steps=3", "composition.training.batch_size=3")
    alone = Shop(shutil.copytree(shop.root, tmp_path / "alone", symlinks=True))
    # As srun would: the same command on each machine, with standard input held open.
    twice = put(tmp_path / "twice.sh", f'exec 3<&0; "$@" <&3 & "$@" <&3; wait $! && echo "$*" > {tmp_path}/ran')
    variables = {"BOOTCOMP_MACHINES": "2", "BOOTCOMP_LAUNCHER": f"bash {twice}", "GLOO_SOCKET_IFNAME": "lo"}
    bootcomp(shop.root, "run", "--until", "composition_encoder", **variables)
    assert "--num_processes=2 --num_machines=2" in (tmp_path / "ran").read_text()
    alone.run("composition_encoder")
    weights = (
        load_file(each / "diffusion_pytorch_model.safetensors")
        for each in (
            shop.root / "data/checkpoint/comp",
            alone.root / "data/checkpoint/comp",
            BUILT_IN_FOLDER / "backbone/unet",
        )
    )
    assert_same_training(*weights)
