"""Measures scorers, taus and second chances against the drawn world's truth, on people that no model has seen.

    python benchmarks/demo_filter.py CHECKPOINT FOLDER [--photos N]

CHECKPOINT is a demo project's `data/checkpoint`. FOLDER becomes a project, in which the pipeline itself does the work.
A product view is good when the world's fixed measure picks out its true garment among ten.
"""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_person
from bootcomp_models.world.likeness import picks_out, product_look
from bootcomp_pipeline import Library
from bootcomp_pipeline.assets.dreamsim_scores.worker import load_scorer
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.orchestration.run import run
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.settings_file import settings_from, with_assignments
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.adding import create_project
from bootcomp_pipeline.sources.world import truth_of

TAUS = ("0.15", "0.2", "0.3", "0.4", "0.5", "1")
CHANCES = 3
OTHER_SCORERS = ("lpips", "facebook/dinov2-small")
SAMPLE = 100  # of the good views and of the bad, for the other scorers


def fresh_project(checkpoint: Path, folder: Path, photos: int) -> Project:
    if not folder.exists():
        (source := folder / "people").mkdir(parents=True)
        for index in range(photos):
            draw_person(resident(f"fresh-{index}")).image.save(source / f"fresh-{index}.png")
        settings = [
            f"models.decomposer={checkpoint}",
            f"decomposition.second_chances={CHANCES}",
            "corpus.test_share=1e-9",
        ]
        create_project(folder, "demo", [source], settings)
    project = Project.open(folder)
    run(project, Request(project, FilteredMultiGarmentSet.name, TAUS), print)
    return project


def changed(project: Project, assignment: str) -> Weights:
    values = with_assignments(project.settings.model_dump(), [assignment])
    return Weights(replace(project, settings=settings_from(values)))


def with_truth(project: Project) -> pl.DataFrame:
    library = Library(project.root)
    rows = library.garments().join(library.photos().filter(split="train"), left_on="photo", right_on="key").sort("key")
    good = []
    for view, row in zip(Pictures(project).originals(rows["key"].to_list()), rows.to_dicts(), strict=True):
        garment = {each.category: each for each in truth_of(row["path"]).outfit}.get(row["category"])
        good.append(garment is not None and picks_out(product_look(view), garment))
    return rows.with_columns(good=pl.Series(good))


def auc(good: np.ndarray, bad: np.ndarray) -> str:
    """With its 95% bootstrap interval."""
    wins, rng = np.sign(bad[None] - good[:, None]) / 2 + 0.5, np.random.default_rng(0)
    counts = [rng.multinomial(n, np.full(n, 1 / n), 1000) / n for n in wins.shape]
    low, high = np.quantile(((counts[0] @ wins) * counts[1]).sum(axis=1), [0.025, 0.975])
    return f"{wins.mean():.3f} [{low:.3f}, {high:.3f}]"


def compare_scorers(project: Project, first: pl.DataFrame) -> None:
    sides = [first.filter(good=good) for good in (True, False)]
    print("\n| Scorer | Good, bad views | AUC |\n|---|---|---|")
    own = auc(*(each["distance"].to_numpy() for each in sides))
    print(f"| `builtin:scorer` | {len(sides[0])}, {len(sides[1])} | {own} |")
    load, samples = Pictures(project).originals, [each.head(SAMPLE) for each in sides]
    for name in OTHER_SCORERS:
        scorer = load_scorer(changed(project, f"scorer.model={name}"))
        distances = [
            np.concatenate(
                [scorer(load(rows["segment"].to_list()), load(rows["key"].to_list())) for rows in each.iter_slices(10)]
            )
            for each in samples
        ]
        print(f"| `{name}` | {len(samples[0])}, {len(samples[1])} | {auc(*distances)} |")


def compare_chances(project: Project, rows: pl.DataFrame) -> None:
    print(
        "\n| Tau | Second chances | Photos discarded | Bad views among the kept | Views drawn |\n|---|---|---|---|---|"
    )
    for tau in TAUS:
        for chances in range(CHANCES + 1) if tau != "1" else [0]:
            judged = FilteredMultiGarmentSet(changed(project, f"decomposition.second_chances={chances}"), tau).verdicts
            kept = rows.join(judged.filter("kept").select(key=pl.col("references").explode()), on="key")
            ordered = rows.filter(pl.col("attempt") <= chances).sort("attempt")
            needed = ordered.filter(pl.col("distance").cum_min().shift(fill_value=2).over("segment") >= float(tau))
            shares = 1 - np.mean(judged["kept"].to_numpy()), 1 - np.mean(kept["good"].to_numpy())
            cost = len(needed) / rows["segment"].n_unique()
            print(f"| {tau} | {chances} | {shares[0]:.1%} | {shares[1]:.1%} of {len(kept)} | {cost:.2f}x |")


def main() -> None:
    command = ArgumentParser(description=__doc__)
    command.add_argument("checkpoint", type=Path)
    command.add_argument("folder", type=Path)
    command.add_argument("--photos", type=int, default=1000)
    options = command.parse_args()
    rows = with_truth(project := fresh_project(options.checkpoint.resolve(), options.folder, options.photos))
    compare_chances(project, rows)
    compare_scorers(project, rows.filter(attempt=0))


if __name__ == "__main__":
    main()
