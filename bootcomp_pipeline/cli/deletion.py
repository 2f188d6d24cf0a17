"""The commands that delete: forget and prune. Both show what they will delete, and ask first."""

from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Option, Typer, confirm

from bootcomp_pipeline.cli.output import say
from bootcomp_pipeline.startup import importing

app = Typer()

Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]


def ask(lines: Iterable[str], yes: bool) -> None:
    say("This will permanently delete:", *lines)
    if not yes:
        confirm("Go ahead?", abort=True)


@app.command()
def forget(photos: Annotated[list[str], Argument(metavar="PHOTO...", help="Paths or keys.")], yes: Yes = False) -> None:
    """Delete everything made from some photos. Later runs ignore them, and your own files are not touched."""
    with importing():
        from bootcomp_pipeline.maintenance.exclusive import exclusive_access
        from bootcomp_pipeline.maintenance.forget import plan_forget
        from bootcomp_pipeline.project.project import Project

    project = Project.open()
    with exclusive_access(project):
        plan = plan_forget(project, photos)
        if plan.models:
            say("These models were trained on the photos. To remove them too, retrain and then run `bootcomp prune`:")
            say(*(f"  {model}" for model in plan.models))
        ask([*plan.describe()] or ["  nothing, as no stored data comes from these photos"], yes)
        plan.execute()
    say("Forgotten. Run `bootcomp run` to update the project without these photos.")


@app.command()
def prune(yes: Yes = False) -> None:
    """Free disk space. It deletes the rows, models, checkpoints and reports that newer ones have replaced."""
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
    say(*removal.describe_spared(), "Pruned." if removal else "Nothing to delete. The tables have been compacted.")
