"""Trains the demo's encoder again in other ways, on its filtered set, and measures the line-ups. It saves nothing.

python benchmarks/demo_training.py PROJECT [--seeds N] [NAME=VALUE ...]

Each NAME is a setting under `composition`, such as training.method=lora.
"""

import time
from argparse import ArgumentParser
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bootcomp_models.files.checkpoint import ENCODER
from bootcomp_models.runtime.loading import tune_process
from bootcomp_models.training.examples import Example
from bootcomp_models.training.loop import Folders, prepare_data, train
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.assets.eval_report.truth import against_truth
from bootcomp_pipeline.assets.pictures import Pictures
from bootcomp_pipeline.assets.trained_encoder import TrainedEncoder
from bootcomp_pipeline.assets.training import objective_for
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.settings_file import settings_from, with_assignments
from bootcomp_pipeline.project.weights import Weights


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("project")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_intermixed_args()
    tune_process()
    project, changes = Project.open(options.project), [f"composition.{each}" for each in options.settings]
    rows = TrainedEncoder(Weights(project)).examples.select("target", "caption", "categories", "references").rows()
    examples = [Example(target, caption, (*zip(kinds, keys, strict=True),)) for target, caption, kinds, keys in rows]
    settings = settings_from(with_assignments(project.settings.model_dump(), changes))
    weights, size = Weights(replace(project, settings=settings)), settings.composition.sampling
    load = partial(Pictures(project).load, height=size.height, width=size.width)
    with TemporaryDirectory() as out:
        for seed in range(options.seeds):
            training = replace(settings.composition.training, seed=seed, preview_every=10**6)
            objective = objective_for(
                ENCODER, weights, training, accelerator := start_accelerator(training.mixed_precision)
            )
            folders = Folders(
                Path(out, f"model-{seed}"), Path(out, f"progress-{seed}"), Path(out, "latents"), Path(out, "board")
            )
            prepare_data(accelerator, objective, examples, load, training, folders.encodings)
            started = time.process_time()
            steps = train(accelerator, objective, examples, load, training, folders)
            seconds, found = time.process_time() - started, against_truth(weights, objective.composer, False)
            people = found.figures["people"]["trained"]
            shares = ", ".join(f"{name} {share:.0%}" for name, share in people["by_category"].items())
            print(
                f"Seed {seed}: {steps} steps in {seconds:.0f} CPU seconds: {people['share']:.1%} ({shares})", flush=True
            )


if __name__ == "__main__":
    main()
