"""Kills the smoke pipeline at seeded random points, and compares what the reruns end with to an unbroken run.

    python -m benchmarks.kills [--trials 5] [--kills 10]

A kill picks a step, a moment within it, a signal, and whom it hits.
"""

import os
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil

from bootcomp_models.keys import bytes_key, file_key
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS
from bootcomp_pipeline.assets.dreamsim_scores import SCORES
from bootcomp_pipeline.assets.eval_report import PEOPLE
from bootcomp_pipeline.assets.eval_set import OUTFITS
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS
from bootcomp_pipeline.assets.single_pair_corpus import PRODUCTS
from bootcomp_pipeline.maintenance.verify import verify
from bootcomp_pipeline.project.project import VARIABLE, Project
from bootcomp_pipeline.sources.adding import create_project
from bootcomp_pipeline.store import tables

# Small batches, each committed at once, so that kills land between commits and inside them.
SETTINGS = ("compute.batch_size=4", "compute.commit_seconds=0")
BLOWS = [(signal.SIGKILL, whom) for whom in ("command", "launcher", "rank", "all")]
BLOWS += [(signal.SIGINT, "all"), (signal.SIGTERM, "command"), (signal.SIGTERM, "all")]
COMPUTED = (SEGMENTS, GARMENTS, PRODUCTS, SCORES, Captions.table, PEOPLE)


def contents(root: Path) -> dict[str, str]:
    """A hash of each table's rows, with their pictures and embeddings, and of each model's weights."""
    store, found = Project.open(root).store, {}
    for table in (*COMPUTED, tables.TRAINING_SETS, OUTFITS, tables.MODELS):
        found[table.name] = bytes_key(repr(store.read(table, [*table.columns]).sort("key").rows()).encode())
    return found | {path.parts[-3]: file_key(path) for path in root.glob("data/models/*/[!.]*/*.safetensors")}


def _start(root: Path) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "bootcomp_pipeline", "run"]
    with (root / "log").open("a") as log:
        return subprocess.Popen(
            command,
            env=os.environ | {VARIABLE: str(root)},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        )


def run_through(root: Path) -> list[float]:
    """The seconds before each line of its output, of which there is one for each step."""
    with _start(root) as run:
        times = [time.monotonic(), *(time.monotonic() for _ in run.stdout)]
    if run.returncode:
        raise AssertionError((root / "log").read_text()[-3000:])
    return [later - earlier for earlier, later in pairwise(times)]


def _alive(session: int) -> Iterator[psutil.Process]:
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE:
                yield process


def kill_once(root: Path, line: int, delay: float, number: signal.Signals, whom: str) -> str | None:
    """Returns whom it hit, or None if the run had ended by then. With no worker yet, the command is hit."""
    with _start(root) as run:
        for _ in range(line):
            run.stdout.readline()
        with suppress(subprocess.TimeoutExpired):
            run.wait(delay)
            return None
        workers = psutil.Process(run.pid).children(recursive=True)
        victims = {"launcher": workers[:1], "rank": workers[1:2]}.get(whom)
        with suppress(psutil.Error, ProcessLookupError):
            os.killpg(run.pid, number) if whom == "all" else (victims[0] if victims else run).send_signal(number)
        if victims:  # a row-wise stage retries by itself; let it begin to, and then end this run too
            with suppress(subprocess.TimeoutExpired):
                run.wait(3)
            run.kill()
        run.wait(120)
    deadline = time.monotonic() + 20
    while orphans := [*_alive(run.pid)]:
        assert time.monotonic() < deadline, f"{number.name} to {whom} left {[each.cmdline() for each in orphans]}"
        time.sleep(0.1)
    return whom if victims or whom == "all" else "command"


def trial(root: Path, seed: int, kills: int, durations: Sequence[float], settings: Sequence[str]) -> Counter[str]:
    create_project(root, "smoke", [], settings)
    rng, landed = Random(seed), Counter[str]()
    # In proportion to the root of a step's length, so that short steps are hit too.
    for line in sorted(rng.choices(range(len(durations)), [each**0.5 for each in durations], k=kills)):
        number, whom = rng.choice(BLOWS)
        if hit := kill_once(root, line, rng.uniform(0, durations[line]), number, whom):
            landed[f"{number.name} to {hit}"] += 1
    run_through(root)
    return landed


def compare(
    folder: Path, trials: range, kills: int, settings: Sequence[str] = ()
) -> Iterator[tuple[Counter[str], list[str]]]:
    """For each trial, its kills, and whatever differs from the unbroken run or fails verification."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass it on ignored
    create_project(whole := folder / "unbroken", "smoke", [], settings := (*SETTINGS, *settings))
    durations, want = run_through(whole)[:-1], contents(whole)
    for seed in trials:
        landed, got = trial(root := folder / str(seed), seed, kills, durations, settings), contents(root)
        yield (
            landed,
            [name for name in want | got if want.get(name) != got.get(name)] + verify(Project.open(root)).problems,
        )


def main() -> None:
    command = ArgumentParser(description=__doc__)
    command.add_argument("--trials", type=int, default=5)
    command.add_argument("--kills", type=int, default=11, help="in each trial")
    options, total = command.parse_args(), Counter[str]()
    with TemporaryDirectory() as folder:
        for landed, differences in compare(Path(folder), range(options.trials), options.kills):
            total += landed
            print(f"{landed.total()} kills: {f'DIFFERENT: {differences}' if differences else 'identical'}", flush=True)
    print(f"{total.total()} in all: {dict(total.most_common())}")


if __name__ == "__main__":
    main()
