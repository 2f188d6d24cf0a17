"""The commands that delete: forget and prune. Both show what they will delete, and ask first."""

from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Option, Typer, confirm

from bootcomp_pipeline.cli.output import say
from bootcomp_pipeline.startup import importing

app = Typer()

Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]


def ask(lines: Iterable[str], yes: bool) -> None:
    say("This deletes, for good:", *lines)
    if not yes:
        confirm("Go ahead?", abort=True)


@app.command()
def forget(photos: Annotated[list[str], Argument(metavar="PHOTO...", help="Paths or keys.")], yes: Yes = False) -> None:
    """Delete all that was made from these photos, and ignore them from now on. Their source files are not touched."""
    with importing():
        from bootcomp_pipeline.maintenance.exclusive import exclusive_access
        from bootcomp_pipeline.maintenance.forget import plan_forget
        from bootcomp_pipeline.project.project import Project

    project = Project.open()
    with exclusive_access(project):
        plan = plan_forget(project, photos)
        if plan.models:
            say("These models were trained on it. They stay until you retrain and prune:")
            say(*(f"  {model}" for model in plan.models))
        ask([*plan.describe()] or ["  nothing that is still in the tables"], yes)
        plan.execute()
    say("Forgotten. `bootcomp run` brings the project up to date without it.")


@app.command()
def prune(yes: Yes = False) -> None:
    """Free superseded rows, models, checkpoints and reports."""
    with importing():
        from bootcomp_pipeline.maintenance.exclusive import exclusive_access
        from bootcomp_pipeline.maintenance.prune import plan_prune
        from bootcomp_pipeline.orchestration.tau_partitions import drop_heads_of_other_taus, taus_of
        from bootcomp_pipeline.project.project import Project

    project = Project.open()
    with exclusive_access(project) as instance:
        removal = plan_prune(project, taus := taus_of(instance, project))
        if removal:
            ask(removal.describe(), yes)
        drop_heads_of_other_taus(project, taus)
        removal.execute()
    say(*removal.describe_spared(), "Pruned." if removal else "Nothing is superseded. The tables have been compacted.")
