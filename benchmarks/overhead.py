"""Times `decomposed_garments` through Dagster against the bare decomposer, on a copy of a finished demo project.

python benchmarks/overhead.py [PROJECT] [--steps 20]
"""

import shutil
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import tomlkit

from bootcomp_models import Decomposer
from bootcomp_models.pixels import to_tensor
from bootcomp_models.runtime.loading import tune_process
from bootcomp_pipeline import Library
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.orchestration.run import run
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.settings_file import with_assignments


def bare_rate(project: Project, batches: int = 8) -> float:
    """With the model loaded and warm, the segments in memory, and the views thrown away."""
    library, sampling = Library(project.root), vars(project.settings.decomposition.sampling)
    rows = library.segments().head(project.settings.compute.batch_size)
    decomposer = Decomposer.from_pretrained(project.checkpoint, project.settings.models.base, **sampling)
    batch = to_tensor([*map(library.image, rows["key"])]), rows["category"].to_list(), range(len(rows))
    decomposer.draw(*batch)
    started = time.perf_counter()
    for _ in range(batches):
        decomposer.draw(*batch)
    return batches * len(rows) / (time.perf_counter() - started)


def main() -> None:
    command = ArgumentParser(description=__doc__)
    command.add_argument("project", type=Path, nargs="?", default=Path())
    command.add_argument("--steps", type=int, default=20)
    options = command.parse_args()
    tune_process()
    with TemporaryDirectory() as folder:
        shutil.copytree(options.project / "data", Path(folder, "data"), symlinks=True)
        changes = ["seed=12345", f"decomposition.sampling.steps={options.steps}"]
        values = with_assignments(Project.open(options.project).settings.model_dump(exclude_none=True), changes)
        Path(folder, "bootcomp.toml").write_text(tomlkit.dumps(values), encoding="utf-8")
        run(project := Project.open(folder), Request(project, "decomposition_model"), print)
        before, started = bare_rate(project), time.perf_counter()
        count = run(project, Request(project, "decomposed_garments"), print).counts["decomposed_garments"]["computed"]
        through, bare = count / (time.perf_counter() - started), (before + bare_rate(project)) / 2
    print(f"{count} garments: {through:.2f} a second through Dagster, {bare:.2f} bare, which is {through / bare:.0%}")


if __name__ == "__main__":
    main()
