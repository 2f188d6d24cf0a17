"""The `bootcomp` command. Each command imports what it needs, so that `--help` is quick."""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.startup import importing

app = typer.Typer(
    help="Dress a generated person in several reference garments. Commands act on the project in the current folder, "
    "or in BOOTCOMP_PROJECT.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

AsJson = Annotated[bool, Option("--json", help="Print one JSON value on standard output, and nothing else there.")]

_REJECTIONS_SHOWN = 20


def _say(text: str) -> None:
    print(text, flush=True)


@contextmanager
def _output_to_stderr(active: bool) -> Iterator[None]:
    """Moves the descriptor itself, so that workers and libraries cannot write into the JSON either."""
    sys.stdout.flush()
    saved = os.dup(1)
    if active:
        os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@app.command()
def init(
    folder: Annotated[Path, Argument(help="The new project's folder.")],
    preset: Annotated[str, Option(help="smoke, demo, released, sdxl or sd15.")] = "demo",
    source: Annotated[list[Path] | None, Option(help="A folder or catalogue; replaces the drawn world.")] = None,
    assignments: Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a setting.")] = None,
) -> None:
    """Make a project."""
    from bootcomp_pipeline.scaffold import create_project

    for summary in create_project(folder, preset, source or [], assignments or []):
        _say(summary)
    _say(f"Made {folder / 'bootcomp.toml'}. Next, run `bootcomp run` in that folder.")


@app.command()
def add(path: Annotated[Path, Argument(help="A folder or a catalogue. It is only ever read.")]) -> None:
    """Add a source, recognising its layout."""
    from bootcomp_pipeline.project import Project
    from bootcomp_pipeline.scaffold import add_source

    _say(add_source(Project.open(), path))


@app.command()
def run(
    until: Annotated[str | None, Option(metavar="ASSET", help="Run this asset and what it needs.")] = None,
    tau: Annotated[list[str] | None, Option(metavar="X", help="Run these taus in place of the project's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Bring the assets up to date. What is already computed is reused."""
    from bootcomp_pipeline.project import Project

    project = Project.open()
    with _output_to_stderr(as_json):
        with importing():
            from bootcomp_pipeline import running

        _say(f"Project: {project.root}")
        outcome = running.run(project, until, tau or [], _say)
        for report in outcome.reports:
            _say(f"Report: {report}")
    if as_json:
        _say(json.dumps(outcome.counts))


@app.command()
def status(
    every: Annotated[bool, Option("--all", help="List every rejection, not just the first few.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show rows, rejections and staleness by asset, at the project's tau."""
    with importing():
        from bootcomp_pipeline.project import Project
        from bootcomp_pipeline.status import survey
        from bootcomp_pipeline.status_text import describe

    project = Project.open()
    statuses = survey(project)
    if as_json:
        _say(
            json.dumps({name: {"rows": each.rows, "rejected": len(each.rejections)} for name, each in statuses.items()})
        )
    else:
        _say("\n".join(describe(project, statuses, None if every else _REJECTIONS_SHOWN)))


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535)] = 3000) -> None:
    """Start the Dagster UI and its daemon, on loopback."""
    from bootcomp_pipeline.instance import open_instance
    from bootcomp_pipeline.project import VARIABLE, Project

    project = Project.open()
    with open_instance(project):
        os.environ.update({VARIABLE: str(project.root), "DAGSTER_HOME": str(project.dagster_home)})
    os.chdir(project.root)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it ignored, and could not be stopped
    arguments = ["dev", "--host", "127.0.0.1", "--port", str(port), "--workspace", "workspace.yaml"]
    os.execv(sys.executable, [sys.executable, "-m", "dagster", *arguments])


@app.command()
def generate(
    out: Annotated[Path, Option(metavar="DIR", help="Gets NAME.png for each outfit.")] = Path("generated"),
    outfits: Annotated[Path | None, Option(metavar="FILE", help="Outfits in the authors' JSON format.")] = None,
    garment: Annotated[list[str] | None, Option(metavar="CATEGORY=PATH", help="A garment of one outfit.")] = None,
    prompt: Annotated[str | None, Option(help="For outfits with no text of their own.")] = None,
    checkpoint: Annotated[str | None, Option(help="A folder or hub name with comp/. Default: the project's.")] = None,
    base: Annotated[str | None, Option(help="The frozen generator. Default: the project's.")] = None,
    vae: Annotated[str | None, Option(help="Default: the project's, or the base's.")] = None,
    height: int | None = None,
    width: int | None = None,
    steps: int | None = None,
    text_scale: float | None = None,
    garment_scale: float | None = None,
    seed: Annotated[int | None, Option(min=0, max=2**63 - 1, help="Default: each outfit's own key.")] = None,
    fit: Annotated[Literal["pad", "stretch"] | None, Option(help="For garments of other proportions.")] = None,
    dtype: Literal["auto", "float32", "float16", "bfloat16"] | None = None,
    batch_size: Annotated[int | None, Option(min=1)] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace pictures that exist.")] = False,
    as_json: AsJson = False,
) -> None:
    """Generate people in outfits. With --checkpoint and --base, no project is needed."""
    from bootcomp_pipeline import generating
    from bootcomp_pipeline.outfits_file import outfit_from_options, read_outfits

    if bool(outfits) == bool(garment):
        raise BootCompError("Give either --outfits FILE, or one or more --garment CATEGORY=PATH.")
    listed = read_outfits(outfits) if outfits else [outfit_from_options(garment or [])]
    wanted = [replace(each, prompt=prompt) if each.prompt is None else each for each in listed]
    with _output_to_stderr(as_json):
        keys = generating.check_files(wanted, out, overwrite)
        setup = generating.set_up(
            {"checkpoint": checkpoint, "base": base, "vae": vae},
            {
                "height": height,
                "width": width,
                "steps": steps,
                "text_scale": text_scale,
                "garment_scale": garment_scale,
            },
            {"fit": fit, "dtype": dtype, "batch_size": batch_size},
        )
        written = [*map(str, generating.generate(setup, wanted, keys, out, seed))]
    _say(
        json.dumps(written)
        if as_json
        else f"Wrote {written[0] if len(written) == 1 else f'{len(written)} pictures to {out}'}"
    )


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        app()
    except BootCompError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"Error: {error.filename}: {error.strerror}.")
