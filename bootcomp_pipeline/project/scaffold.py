"""Makes a project, and makes the changes to its settings that have commands."""

import os
import shlex
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import write_whole
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.project.locations import location_of
from bootcomp_pipeline.project.project import BROKER, POSTGRES, Project, stored_format
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.reading import read_source

_TEMPLATES = Path(__file__).parent / "templates"
_DRIVER = "postgresql+psycopg2://"
_POSTGRES_STORAGE = f"\nstorage:\n  postgres:\n    postgres_url:\n      env: {POSTGRES}\n"


def ensure_dagster_files(project: Project) -> None:
    """Without its dagster.yaml, Dagster would send telemetry and let GPU steps overlap."""
    if (is_cluster := bool(os.environ.get(BROKER))) and not os.environ.get(POSTGRES, "").startswith(_DRIVER):
        raise BootCompError(
            f"With {BROKER} set, {POSTGRES} must be Dagster's database: {_DRIVER}USER:PASSWORD@HOST/NAME."
        )
    endings = {
        project.dagster_home / "dagster.yaml": _POSTGRES_STORAGE * is_cluster,
        project.root / "workspace.yaml": "",
        project.root / "env.sh": f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"\n',
    }
    for target, ending in endings.items():
        if not target.exists():
            write_whole(target, (_TEMPLATES / target.name).read_text(encoding="utf-8") + ending)


def _as_setting(root: Path, source: Path) -> str:
    """A source inside the project moves with it."""
    return location_of(source.relative_to(root) if source.is_relative_to(root) else source)


def create_project(root: Path, preset: str, sources: Sequence[Path], assignments: Sequence[str]) -> list[str]:
    """Returns what each source was found to be. Nothing is written unless all is well."""
    if (root / settings_file.NAME).exists():
        raise BootCompError(f"{root} is already a project. Edit its {settings_file.NAME}, or choose another folder.")
    paths = list(dict.fromkeys(source.resolve() for source in sources))
    values = settings_file.with_assignments(
        {"preset": preset, "sources": [_as_setting(root.resolve(), path) for path in paths]}, assignments
    )
    project = Project(root.resolve(), settings_file.settings_from(values))
    stored_format(project.root)
    found = [read_source(path, is_alone=len(paths) == 1, project=project.root).summary for path in paths]
    settings_file.write_settings(project.root / settings_file.NAME, project.settings)
    ensure_dagster_files(project)
    return found


def add_source(project: Project, source: Path, in_place_of: Path | None = None) -> str:
    path, sources = source.resolve(), {project.path(name).resolve(): name for name in project.settings.sources}
    if in_place_of and in_place_of.resolve() not in sources:
        raise BootCompError(f"{in_place_of} is not a source. The sources are: {', '.join(sources.values()) or 'none'}.")
    if path in sources:
        return f"{path} is already a source."
    found = read_source(path, is_alone=len(sources) == bool(in_place_of), project=project.root).summary
    old = sources[in_place_of.resolve()] if in_place_of else None
    settings_file.put_source(project.root / settings_file.NAME, _as_setting(project.root, path), old)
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


def settle_encoder_start(weights: Weights) -> None:
    """If `models.encoder` is the project's own checkpoint, names the model that is there, before a run replaces it."""
    project, start = weights.project, weights.named("models.encoder")
    if start and project.path(project.settings.models.encoder).resolve() == project.checkpoint.resolve():
        folder = _as_setting(project.root, Path(start.name))
        settings_file.set_model(project.root / settings_file.NAME, "encoder", os.path.join(".", folder))  # noqa: PTH118
