"""Makes a project, and makes the changes to its settings that have commands."""

import shlex
import shutil
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline import settings_file
from bootcomp_pipeline.project import Project
from bootcomp_pipeline.sources.reading import read_source

_TEMPLATES = Path(__file__).parent / "templates"


def ensure_dagster_files(project: Project) -> None:
    """Without its dagster.yaml, Dagster would send telemetry and let GPU steps overlap."""
    project.dagster_home.mkdir(exist_ok=True)
    for target in (project.dagster_home / "dagster.yaml", project.root / "workspace.yaml"):
        if not target.exists():
            shutil.copyfile(_TEMPLATES / target.name, target)
    if not (script := project.root / "env.sh").exists():
        commands = shlex.quote(sysconfig.get_path("scripts"))
        script.write_text(f'{(_TEMPLATES / "env.sh").read_text()}export PATH={commands}:"$PATH"\n', encoding="utf-8")


def create_project(root: Path, preset: str, sources: Sequence[Path], assignments: Sequence[str]) -> list[str]:
    """Returns what each source was found to be. Nothing is written unless all is well."""
    if (root / settings_file.NAME).exists():
        raise BootCompError(f"{root} is already a project. Edit its {settings_file.NAME}, or choose another folder.")
    paths = list(dict.fromkeys(source.resolve() for source in sources))
    values = settings_file.with_assignments({"preset": preset, "sources": [*map(str, paths)]}, assignments)
    project = Project(root.resolve(), settings_file.settings_from(values))
    found = [read_source(path).summary for path in paths]
    settings_file.write_settings(project.root / settings_file.NAME, project.settings)
    ensure_dagster_files(project)
    return found


def add_source(project: Project, source: Path) -> str:
    path = source.resolve()
    if path in map(project.path, project.settings.sources):
        return f"{path} is already a source."
    found = read_source(path).summary
    settings_file.append_source(project.root / settings_file.NAME, str(path))
    return found


def pin_decomposer(project: Project, undo: bool) -> str:
    """Pinning is only a setting: `models.decomposer` names the trained model's folder."""
    if not undo and project.settings.models.decomposer:
        return f"models.decomposer is already '{project.settings.models.decomposer}'."
    folder = (
        ""
        if undo
        else f"./{project.model_folder(project.store.required_head('decomposition_model')).relative_to(project.root)}"
    )
    settings_file.set_model(project.root / settings_file.NAME, "decomposer", folder)
    return f"Set models.decomposer to '{folder}'." if folder else "The decomposer follows the pairs again."
