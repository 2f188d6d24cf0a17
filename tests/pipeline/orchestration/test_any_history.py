"""Whatever has happened to a project, it holds what a fresh build would, and has leaked and touched nothing."""

import shutil
from random import Random

import numpy as np
import pytest
from PIL import Image
from polars.testing import assert_frame_equal

from bootcomp_pipeline.store import tables
from tests.pictures import person, put
from tests.shops import Shop

SETTINGS = [
    "corpus.least_area=0.004",
    "corpus.test_share=0.4",
    "decomposition.sampling.scale=1.5",
    "seed=3",
    "corpus.shards=2",
    "compute.batch_size=5",
]


class History:
    """Each photo's file is named after the person in it. New ones have no split of their own."""

    def __init__(self, shop, seed):
        self.shop, self.rng, self.settings = shop, Random(seed), (shop.root / "bootcomp.toml").read_text()
        self.names, self.tested = [f"p{n}" for n in range(8)], {"p6", "p7"}
        names = ("data/reports/q3.pdf", "data/tasks/todo.txt", "data/models/mine.txt", "notes.txt")
        self.others = [put(shop.root / name, name) for name in names]

    def _list(self, file, split=""):
        with (self.shop.root / "source/list.csv").open("a") as catalogue:
            catalogue.write(f"{file.name},,,A copy.,{split}\n")

    def _someone(self):
        return self.rng.choice(self.rng.choice([self.names, sorted(self.tested)]))

    def add(self):
        for _ in range(3):
            self.names.append(name := f"new{self.rng.randrange(10**6)}")
            self.shop.add(name, self.rng.choice([None, 0, 1]), split="")

    def remove(self):
        self.shop.remove(self._someone())

    def copy(self):
        name = self._someone()
        self._list(shutil.copy(self.shop.photo(name), self.shop.photo(f"{name}.{self.rng.randrange(10**6)}")))

    def enlarge(self):
        name, scale = self._someone(), self.rng.choice([2, 3, 4])
        file = self.shop.photo(f"{name}.{self.rng.randrange(10**6)}")
        self._list(put(file, person(name).resize((96 * scale, 128 * scale), Image.Resampling.BICUBIC)), "train")

    def change_a_setting(self):
        self.shop.set(*self.rng.sample(SETTINGS, 2), SETTINGS[0])

    def change_back(self):
        put(self.shop.root / "bootcomp.toml", self.settings)

    def prune(self):
        self._watched(self.shop.command, "prune", "--yes")

    def run(self, until):
        self._watched(self.shop.run, until)
        photos = self.shop.library.photos().select("key", "path", "split").rows()
        people = {key: path.rpartition("/")[2].partition(".")[0] for key, path, _ in photos}
        self.tested |= {people[key] for key, _, split in photos if split == "test"}
        assert not self.tested & {people[key] for key, _, split in photos if split == "train"}
        if until == "captions":
            store = self.shop.project.store
            decomposer = self.shop.library.trace(store.head("decomposition_model"))["made from"]["photos"]
            assert not self.tested & {people[key] for key in (*self.shop.library.filtered()["photo"], *decomposer)}

    def _watched(self, action, *arguments):
        def others():
            files = (*self.others, *self.shop.root.glob("source/*"), self.shop.root / "bootcomp.toml")
            return {path: (path.read_bytes(), path.stat().st_ctime_ns) for path in files}

        before = others()
        action(*arguments)
        assert others() == before


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_any_series_of_changes_gives_the_rows_of_a_fresh_build_and_leaks_no_test_photo(shop, tmp_path, seed):
    history = History(shop, seed)
    changes = [history.add, history.remove, history.copy, history.enlarge, history.change_a_setting, history.prune]
    for change in [
        *history.rng.sample(changes, 6),
        *history.rng.sample(changes, 2),
        history.prune,
        history.change_back,
    ]:
        change()
        history.run(history.rng.choice(["parsed_segments", "parsed_segments", "captions"]))
    history.run("captions")

    shutil.copytree(shop.root, tmp_path / "fresh", ignore=shutil.ignore_patterns("data", "dagster_home"))
    (fresh := Shop(tmp_path / "fresh")).project.store.write(tables.SPLITS, shop.project.store.read(tables.SPLITS))
    fresh.run("captions")
    ours, theirs = shop.library, fresh.library
    for view in ("photos", "pairs", "segments", "garments"):
        first, second = (
            getattr(each, view)().drop("path", "source", strict=False).sort("key") for each in (ours, theirs)
        )
        assert_frame_equal(first, second, abs_tol=5e-3)
    assert_frame_equal(ours.filtered(captions=True), theirs.filtered(captions=True))
    for key in ours.garments()["key"]:
        assert np.abs(np.asarray(ours.image(key), dtype=int) - np.asarray(theirs.image(key))).max() <= 2
