"""The commands for long runs: check, verify and worker."""

import os
from contextlib import nullcontext
from typing import Annotated

from typer import Option, Typer

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.cli.deletion import Yes, ask
from bootcomp_pipeline.cli.output import AsJson, json_output, say
from bootcomp_pipeline.startup import importing

app = Typer()

_PROBLEMS_SHOWN = 50


@app.command()
def check(as_json: AsJson = False) -> None:
    """Check the sources, models, devices and disk, and estimate the cost of a run. It downloads missing models."""
    with importing():
        from bootcomp_pipeline.maintenance.check import check
        from bootcomp_pipeline.project.project import Project

    results = {}
    with json_output(as_json) as set_json:
        for subject, is_well, found in check(Project.open(), say):
            results[subject] = {"ok": is_well, "found": found}
            say(f"{subject:<9}{'ok' if is_well else 'FAILED':<8}{found}".replace("\n", "\n" + " " * 17))
        set_json(results)
    if failed := [subject for subject, result in results.items() if not result["ok"]]:
        raise BootCompError(f"The project is not ready to run. See the result for {' and '.join(failed)} above.")


@app.command()
def verify(
    repair: Annotated[bool, Option("--repair", help="Delete what is damaged, so that a run recomputes it.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Look for damaged data. It checks stored rows, pictures, sets, models and source files against their hashes."""
    with importing():
        from bootcomp_pipeline.maintenance.exclusive import exclusive_access
        from bootcomp_pipeline.maintenance.verify import verify
        from bootcomp_pipeline.project.project import Project

    project = Project.open()
    with json_output(as_json) as set_json, exclusive_access(project) if repair else nullcontext():
        findings = verify(project)
        say(*(f"{count:>9} {what}" for what, count in findings.checked.items()), *findings.problems[:_PROBLEMS_SHOWN])
        say(*findings.removal.describe_spared())
        if is_repaired := repair and bool(findings.removal):
            ask(findings.removal.describe(), yes)
            findings.removal.execute()
            say("Deleted. Run `bootcomp run` to compute it again.")
        if not findings.problems:
            say("Everything matches.")
        set_json({"checked": findings.checked, "problems": findings.problems})
    if findings.problems and (findings.removal.spared or not is_repaired):
        cure = "\nRun `bootcomp verify --repair` to delete what a run can compute again." * bool(findings.removal)
        raise BootCompError(f"{len(findings.problems)} problems were found.{cure}")


@app.command()
def worker() -> None:
    """Join a cluster as a worker. It computes one shard at a time, on all of this machine's GPUs."""
    from bootcomp_pipeline.orchestration.cluster.broker import celery_app
    from bootcomp_pipeline.project.project import BROKER, POSTGRES

    if unset := [name for name in (BROKER, POSTGRES) if not os.environ.get(name)]:
        raise BootCompError(f"A worker needs the cluster's URLs. Set {' and '.join(unset)} in the environment.")
    quiet = ["--without-gossip", "--without-mingle", "--loglevel=warning"]
    celery_app().worker_main(["--quiet", "worker", "--concurrency=1", f"--hostname=bootcomp-{os.getpid()}@%h", *quiet])
