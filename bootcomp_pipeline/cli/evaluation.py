"""The commands that measure: calibrate, evaluate and ablate."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from bootcomp_pipeline.cli.output import AsJson, Assignments, DryRun, json_output, say
from bootcomp_pipeline.startup import importing

app = Typer()


@app.command()
def calibrate(as_json: AsJson = False) -> None:
    """Suggest a tau, the filter's threshold. It scores the real training pairs, and trains no model."""
    with importing():
        from bootcomp_pipeline.assets.decomposition_model import DecompositionModel
        from bootcomp_pipeline.evaluation import calibration
        from bootcomp_pipeline.orchestration.request import Request
        from bootcomp_pipeline.orchestration.run import run
        from bootcomp_pipeline.project.project import Project
        from bootcomp_pipeline.project.weights import Weights

    weights = Weights(project := Project.open())
    with json_output(as_json) as set_json:
        weights.scorer()
        for asset in DecompositionModel.upstream:
            run(project, Request(project, asset.name), say)
        result = calibration.calibrate(weights)
        set_json(result) if as_json else say(*calibration.describe(result))


@app.command()
def evaluate(
    folders: Annotated[list[Path] | None, Argument(help="One per method, with NAME.png for each outfit.")] = None,
    outfits: Annotated[Path | None, Option(metavar="FILE", help="The outfits. Default: the eval set.")] = None,
    real: Annotated[Path | None, Option(metavar="DIR", help="Real photos for FID. Default: the test photos.")] = None,
    preset: Annotated[str | None, Option(help="Use a preset's settings. Default: the project's, or released.")] = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Score and compare folders of generated pictures. They can come from BootComp or from any other method."""
    with importing():
        from bootcomp_pipeline.evaluation.folders import describe, evaluate
        from bootcomp_pipeline.project.project import Project
        from bootcomp_pipeline.project.weights import Weights

    project = Project.open_or_preset(preset, assignments or [])
    with json_output(as_json) as set_json:
        results = evaluate(Weights(project), folders or [], outfits, real)
        set_json(results) if as_json else say(*describe(results))


@app.command()
def ablate(
    tau: Annotated[
        list[float] | None, Option(metavar="X", help="A tau to try. Default: 1.25, 1.5 and 1.75 times the project's.")
    ] = None,
    size: Annotated[
        list[int] | None, Option(min=1, metavar="N", help="A number of photos to train on. Default: 10%, 30% and 60%.")
    ] = None,
    seeds: Annotated[int, Option(min=1, max=20, help="Train each variant this many times, with different seeds.")] = 1,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Train and compare the paper's ablations (Tables 2 to 4).

    With --dry-run, the filter must already have run at the project's tau.
    """
    with importing():
        from bootcomp_pipeline.assets.eval_report import EvalReport
        from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
        from bootcomp_pipeline.evaluation import ablation
        from bootcomp_pipeline.evaluation.comparison import write_comparison
        from bootcomp_pipeline.orchestration.dry_run import describe, forecast
        from bootcomp_pipeline.orchestration.request import Request
        from bootcomp_pipeline.orchestration.run import run
        from bootcomp_pipeline.project.project import Project
        from bootcomp_pipeline.project.taus import Arm

    project, taus = Project.open(), [Arm.of(each).tau for each in tau or []]
    with json_output(as_json) as set_json:
        if not dry_run:
            run(project, Request(project, FilteredMultiGarmentSet.name), say)
        planned = ablation.plan_ablation(project, taus, size or [], seeds)
        request = Request(project, EvalReport.name, planned.partitions)
        result: dict[str, object] = {"partitions": planned.partitions}
        if dry_run:
            say(*describe(forecast(project, request)))
        else:
            run(project, request, say)
            result["studies"] = studies = ablation.compare(project, planned)
            result["report"] = str(write_comparison(project, studies))
            say(*ablation.describe(studies), f"\nReport: {result['report']}")
        set_json(result)
