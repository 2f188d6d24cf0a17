"""The commands that set up and run a project."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from bootcomp_pipeline.cli.output import AsJson, Assignments, output_to_stderr, say, say_json
from bootcomp_pipeline.startup import importing

app = Typer()

_REJECTIONS_SHOWN = 20


@app.command()
def init(
    folder: Annotated[Path, Argument(help="The new project's folder.")],
    preset: Annotated[str, Option(help="smoke, demo, released, sdxl or sd15.")] = "demo",
    source: Annotated[list[Path] | None, Option(help="A folder or catalogue; replaces the drawn world.")] = None,
    assignments: Assignments = None,
) -> None:
    """Make a project."""
    from bootcomp_pipeline.project.scaffold import create_project

    for summary in create_project(folder, preset, source or [], assignments or []):
        say(summary)
    say(f"Made {folder / 'bootcomp.toml'}. Next, in that folder: source env.sh && bootcomp run")


@app.command()
def add(
    path: Annotated[Path, Argument(help="A folder or a catalogue. It is only ever read.")],
    in_place_of: Annotated[Path | None, Option(metavar="OLD", help="The source has moved from here.")] = None,
) -> None:
    """Add a source, recognising its layout."""
    from bootcomp_pipeline.project.project import Project
    from bootcomp_pipeline.project.scaffold import add_source

    say(add_source(Project.open(), path, in_place_of))


@app.command()
def run(
    until: Annotated[str | None, Option(metavar="ASSET", help="Run this asset and what it needs.")] = None,
    tau: Annotated[list[str] | None, Option(metavar="X", help="Run these taus in place of the project's.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would be computed, why, and how long it takes.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Bring the assets up to date. What is already computed is reused."""
    with importing():
        from bootcomp_pipeline.orchestration import dry_run as forecasting
        from bootcomp_pipeline.orchestration.request import Request
        from bootcomp_pipeline.project.project import Project

    project = Project.open()
    request = Request(project, until, tau or [])
    with output_to_stderr(as_json):
        say(f"Project: {project.root}")
        if dry_run:
            say(*forecasting.describe(forecasts := forecasting.forecast(project, request)))
            counts = forecasting.by_asset(forecasts)
        else:
            with importing():
                from bootcomp_pipeline.orchestration import run as running

            outcome = running.run(project, request, say)
            say(*(f"Report: {report}" for report in outcome.reports))
            counts = outcome.counts
    if as_json:
        say_json(counts)


@app.command()
def status(
    every: Annotated[bool, Option("--all", help="List every rejection, not just the first few.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show rows, rejections and staleness by asset, at the project's tau."""
    with importing():
        from bootcomp_pipeline.assets.graph import GRAPH
        from bootcomp_pipeline.lineage.survey import Survey
        from bootcomp_pipeline.orchestration.status import describe
        from bootcomp_pipeline.project.project import Project

    survey = Survey(project := Project.open())
    standings = {name: survey.of(name) for name in GRAPH}
    if as_json:
        say_json({name: {"rows": each.rows, "rejected": len(each.rejections)} for name, each in standings.items()})
    else:
        say(*describe(project, standings, None if every else _REJECTIONS_SHOWN))


@app.command()
def taus(remove: Annotated[list[str] | None, Option(metavar="X", help="Stop refreshing this tau.")] = None) -> None:
    """List the taus that are kept fresh, or remove one."""
    with importing():
        from bootcomp_pipeline.orchestration.instance import open_instance, remove_tau, tidy_taus
        from bootcomp_pipeline.orchestration.status import describe_taus
        from bootcomp_pipeline.project.project import Project

    project = Project.open()
    with open_instance(project) as instance:
        for text in remove or []:
            remove_tau(instance, project, text)
        say(*describe_taus(project, tidy_taus(instance, project, say)))


@app.command()
def pin(undo: Annotated[bool, Option("--undo", help="Train the decomposer from the pairs again.")] = False) -> None:
    """Keep the trained decomposer, and so its garments, whatever pairs arrive."""
    from bootcomp_pipeline.project.project import Project
    from bootcomp_pipeline.project.scaffold import pin_decomposer

    say(pin_decomposer(Project.open(), undo))


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535)] = 3000) -> None:
    """Start the Dagster UI and its daemon, on loopback."""
    from bootcomp_pipeline.orchestration.instance import open_instance
    from bootcomp_pipeline.orchestration.report_server import serve_reports
    from bootcomp_pipeline.project.project import VARIABLE, Project

    project = Project.open()
    with open_instance(project):
        variables = {VARIABLE: str(project.root), "DAGSTER_HOME": str(project.dagster_home)}
    try:
        serve_reports(project)
    except OSError as error:
        say(f"Links to reports will not open: automation.report_port cannot be used ({error.strerror}).")
    # Listing a large source can take minutes.
    environment = {"DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS": "3600", **os.environ, **variables}
    command = [
        sys.executable,
        "-m",
        "dagster",
        "dev",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-w",
        "workspace.yaml",
    ]
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it ignored, and would pass that on
    with subprocess.Popen(command, cwd=project.root, env=environment) as server:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: server.send_signal(signal.SIGINT))
        raise Exit(server.wait())
