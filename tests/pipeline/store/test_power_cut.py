"""A machine that dies takes its page cache along. A copy of a mounted disk's image is what it would leave."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from benchmarks.kills import contents
from bootcomp_models.training.resuming import Progress
from tests.commands import shell
from tests.pictures import put
from tests.shops import Shop, workers_in_process


@pytest.fixture
def mount(tmp_path):
    def mounted(image):
        (folder := image.with_suffix("")).mkdir()
        if shell(tmp_path, f"mount -o loop {image} {folder}").returncode:
            pytest.skip("a disk image cannot be mounted here")
        stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        return folder

    with ExitStack() as stack:
        yield mounted


@pytest.mark.long
def test_a_power_cut_during_or_after_a_run_leaves_only_whole_work(finished_shop, mount, tmp_path, monkeypatch):
    shell(tmp_path, "truncate -s 1G disk.img && mkfs.ext4 -q disk.img")
    disk = mount(tmp_path / "disk.img")
    shop = Shop(shutil.copytree(finished_shop.root, disk / "shop", symlinks=True))
    shop.add("new")
    shop.set("composition.training.steps=3")
    subprocess.run(["sync", "--file-system", disk], check=True)

    def cut_power(name):
        # This commits the journal, as ext4 does every five seconds: all names, but only this file's bytes.
        with put(disk / name, "?").open() as file:
            os.fsync(file.fileno())
        subprocess.run(["cp", "--sparse=always", tmp_path / "disk.img", tmp_path / f"{name}.img"], check=True)

    save = Progress.save
    with workers_in_process():
        with monkeypatch.context() as patch:
            patch.setattr(Progress, "save", lambda *given, **named: (save(*given, **named), cut_power("during")))
            shop.run()
        cut_power("after")
        for name, left in ("during", {"trained_encoder": 1, "eval_report": 1}), ("after", {}):
            survivor = Shop(mount(tmp_path / f"{name}.img") / "shop")
            assert len([*survivor.root.glob("data/training/*/step-*/SHA256SUMS")]) == len(left) // 2
            assert survivor.run() == left
            assert contents(survivor.root) == contents(shop.root)
            assert json.loads(survivor.command("verify", "--json"))["problems"] == []
