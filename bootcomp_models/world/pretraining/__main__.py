"""`python -m bootcomp_models.world.pretraining [MODEL...]` rebuilds the shipped weights."""

from argparse import ArgumentParser
from pathlib import Path

from bootcomp_models.files.hub import BUILT_IN_FOLDER
from bootcomp_models.world.pretraining import autoencoder, controlnet, generator, parser, pose_estimator, scorer

RECIPES = {
    recipe.__name__.rpartition(".")[2]: recipe
    for recipe in (autoencoder, generator, controlnet, parser, pose_estimator, scorer)
}


def main() -> None:
    command = ArgumentParser(description="Rebuild the demo's stand-in models. The first three must go in order.")
    command.add_argument("models", nargs="*", metavar="MODEL", help=f"{', '.join(RECIPES)}; by default, all")
    command.add_argument(
        "--out", type=Path, default=BUILT_IN_FOLDER, help="the output folder; by default, the package's"
    )
    command.add_argument("--steps", type=int, help="training steps; by default, each model's own number")
    options = command.parse_args()
    if unknown := set(options.models) - set(RECIPES):
        command.error(f"there is no model called {', '.join(sorted(unknown))}")
    for name, recipe in RECIPES.items():
        if name in (options.models or RECIPES):
            recipe.pretrain(options.out, options.steps or recipe.STEPS)


if __name__ == "__main__":
    main()
