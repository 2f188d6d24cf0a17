"""The commands that set up and run a project."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from bootcomp_pipeline.cli.output import AsJson, Assignments, DryRun, Port, json_output, say
from bootcomp_pipeline.startup import importing

app = Typer()

_REJECTIONS_SHOWN = 20

Columns = Annotated[
    list[str] | None, Option(metavar="NAME=HEADING", help="A catalogue's own heading for a column or a category.")
]
Hosts = Annotated[list[str] | None, Option(metavar="HOST", help="Allow downloads from this private or local host.")]


@app.command()
def init(
    folder: Annotated[Path, Argument(help="The new project's folder.")],
    preset: Annotated[str, Option(help="One of smoke, demo, commercial, released, sdxl and sd15.")] = "demo",
    source: Annotated[list[str] | None, Option(help="Photos, a catalogue or a feed, in place of demo data.")] = None,
    assignments: Assignments = None,
    column: Columns = None,
    allow_host: Hosts = None,
) -> None:
    """Create a project."""
    from bootcomp_pipeline.sources.adding import create_project

    say(*create_project(folder, preset, source or [], assignments or [], column or [], allow_host or []))
    say(f"Made {folder / 'bootcomp.toml'}. Next: cd {shlex.quote(str(folder))} && source env.sh && bootcomp run")


@app.command()
def add(
    path: Annotated[str, Argument(help="A folder, a catalogue, a feed or a link to a feed. It is never modified.")],
    in_place_of: Annotated[Path | None, Option(metavar="OLD", help="Its old path, if a source has moved.")] = None,
    column: Columns = None,
    allow_host: Hosts = None,
    only: Annotated[
        Literal["products", "parser"] | None, Option(help="It holds only products, or is only to train the parser.")
    ] = None,
) -> None:
    """Add a source of photos to the project. Its layout is detected automatically."""
    from bootcomp_pipeline.project.project import Project
    from bootcomp_pipeline.sources.adding import add_source

    say(add_source(Project.open(), path, in_place_of, column or [], allow_host or [], only))


@app.command()
def words(as_json: AsJson = False) -> None:
    """Show how each category and label name in the sources is read."""
    with importing():
        from bootcomp_pipeline.corpus.words import describe, words_in_sources
        from bootcomp_pipeline.project.project import Project

    with json_output(as_json) as set_json:
        found = words_in_sources(Project.open())
        set_json(found) if as_json else say(*describe(found))


@app.command()
def run(
    until: Annotated[str | None, Option(metavar="ASSET", help="Run only this asset and those it depends on.")] = None,
    tau: Annotated[list[str] | None, Option(metavar="X", help="Use this tau, not the project's. Repeatable.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Run the pipeline. Only what is missing or out of date is computed."""
    with importing():
        from bootcomp_pipeline.orchestration.dry_run import by_asset, describe, forecast_with_trial
        from bootcomp_pipeline.orchestration.request import Request
        from bootcomp_pipeline.orchestration.run import run
        from bootcomp_pipeline.project.project import Project

    request = Request(project := Project.open(), until, tau or [])
    with json_output(as_json) as set_json:
        say(f"Project: {project.root}")
        if dry_run:
            say(*describe(forecasts := forecast_with_trial(project, request, say)))
            set_json(by_asset(forecasts))
        else:
            outcome = run(project, request, say)
            say(*(f"Report: {report}" for report in outcome.reports))
            set_json(outcome.counts)


@app.command()
def status(
    every: Annotated[bool, Option("--all", help="List every rejected file, not just the first few.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show which assets are up to date. It counts their rows and rejected inputs, at the project's tau."""
    with importing():
        from bootcomp_pipeline.assets.catalog import ASSETS
        from bootcomp_pipeline.cli.status import describe
        from bootcomp_pipeline.orchestration.statuses import Statuses
        from bootcomp_pipeline.project.project import Project

    statuses = dict(zip(ASSETS, map(Statuses(project := Project.open()), ASSETS.values()), strict=True))
    counts = {name: {"rows": each.rows, "rejected": len(each.rejections)} for name, each in statuses.items()}
    with json_output(as_json) as set_json:
        set_json(counts) if as_json else say(*describe(project, statuses, None if every else _REJECTIONS_SHOWN))


@app.command()
def taus(remove: Annotated[list[str] | None, Option(metavar="X", help="Stop updating this tau.")] = None) -> None:
    """List the taus that are kept up to date, or remove one."""
    with importing():
        from bootcomp_pipeline.cli.status import describe_taus
        from bootcomp_pipeline.orchestration.instance import open_instance
        from bootcomp_pipeline.orchestration.tau_partitions import remove_tau, taus_of
        from bootcomp_pipeline.project.project import Project

    with open_instance(project := Project.open()) as instance:
        for text in remove or []:
            remove_tau(instance, project, text)
        say(*describe_taus(project, taus_of(instance, project)))


@app.command()
def pin(undo: Annotated[bool, Option("--undo", help="Let new pairs retrain the decomposer again.")] = False) -> None:
    """Stop new pairs from retraining the decomposer. Its product views then need not be generated again."""
    from bootcomp_pipeline.assets.decomposition_model import DecompositionModel
    from bootcomp_pipeline.project.project import Project
    from bootcomp_pipeline.project.weights import Weights

    say(DecompositionModel(Weights(Project.open())).pin(undo))


@app.command()
def ui(port: Port = 3000) -> None:
    """Start the Dagster UI and its daemon. Only this machine can connect."""
    from bootcomp_pipeline.orchestration.ui import serve
    from bootcomp_pipeline.project.project import Project

    raise Exit(serve(Project.open(), port, say))
