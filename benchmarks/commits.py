"""Times opening a table and reading one key after a day's commits, beside a compact table of the same rows.

python -m benchmarks.commits [--commits 1440] [--rows 100]
"""

import time
from argparse import ArgumentParser
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import polars as pl

from bootcomp_models.keys import key_of
from bootcomp_pipeline.assets.dreamsim_scores import SCORES
from bootcomp_pipeline.assets.eval_report import PEOPLE
from bootcomp_pipeline.store.schema import Table
from bootcomp_pipeline.store.store import Store, frame


def rows_of(table: Table, commit: int, count: int) -> pl.DataFrame:
    values = {"recipe": "r", "input": "i", "photo": "p", "scorer": "s", "encoder": "e", "distance": 0.1}
    rng = Random(commit)
    rows = ({**values, "key": key_of(commit, n), "image": rng.randbytes(2000)} for n in range(count))
    return frame(table, ({name: row[name] for name in table.columns} for row in rows))


def read_seconds(folder: Path, table: Table, key: str) -> float:
    started = time.perf_counter()
    Store(folder).fetch(table, [key], [*table.columns][-1])
    return time.perf_counter() - started


def main() -> None:
    command = ArgumentParser(description=__doc__)
    command.add_argument("--commits", type=int, default=1440)
    command.add_argument("--rows", type=int, default=100, help="in each commit")
    options = command.parse_args()
    for table in (SCORES, PEOPLE):
        with TemporaryDirectory() as name:
            grown, compact = Path(name, "grown"), Path(name, "compact")
            commits = [rows_of(table, commit, options.rows) for commit in range(options.commits)]
            Store(compact).write(table, pl.concat(commits))
            Store(compact).purge(table)
            store, started, ratios = Store(grown), time.perf_counter(), []
            for left, rows in zip(reversed(range(len(commits))), commits, strict=True):
                store.write(table, rows)
                if left < 10:  # at every distance from a compaction
                    keys = [key_of(n * (len(commits) - 10) // 40, 0) for n in range(40)]
                    times = [[read_seconds(folder, table, key) for folder in (grown, compact)] for key in keys]
                    ours, best = map(median, zip(*times, strict=True))
                    ratios.append(ours / best)
            each = (time.perf_counter() - started) / len(commits)
            print(
                f"{table.name}: {ours * 1e3:.1f} ms against {best * 1e3:.1f} ms; {min(ratios):.2f}x to "
                f"{max(ratios):.2f}x over the last ten commits. A commit takes {each * 1e3:.0f} ms."
            )


if __name__ == "__main__":
    main()
