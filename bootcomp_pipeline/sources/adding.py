"""Makes a project of some sources, and adds others to it."""

from collections.abc import Sequence
from pathlib import Path

from bootcomp_models.errors import BootCompError
from bootcomp_models.text.prompts import well_formed
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.project.project import Project, as_setting, stored_format
from bootcomp_pipeline.project.scaffold import ensure_dagster_files
from bootcomp_pipeline.sources.reading import read_source


def _columns(options: Sequence[str]) -> dict[str, str]:
    columns = {}
    for option in options:
        name, _, heading = (part.strip() for part in option.partition("="))
        if not (name and heading) or well_formed(option) != option:
            raise BootCompError(f"--column takes NAME=HEADING, such as person=Model_Shot, not '{option}'.")
        columns[name] = heading
    return columns


def create_project(
    root: Path, preset: str, sources: Sequence[Path], assignments: Sequence[str], options: Sequence[str] = ()
) -> list[str]:
    """Returns what each source was found to be. Nothing is written unless all is well. `options` are --column's."""
    if (root / settings_file.NAME).exists():
        raise BootCompError(f"{root} is already a project. Edit its {settings_file.NAME}, or choose another folder.")
    paths = list(dict.fromkeys(source.resolve() for source in sources))
    columns = _columns(options)
    names = [as_setting(root.resolve(), path) for path in paths]
    values = settings_file.with_assignments(
        {
            **settings_file.for_new_project(preset),
            "sources": names,
            "columns": dict.fromkeys(names, columns) if columns else {},
        },
        assignments,
    )
    project = Project(root.resolve(), settings_file.settings_from(values))
    stored_format(project.root)
    found = [
        read_source(path, is_alone=len(paths) == 1, project=project.root, columns=columns).summary for path in paths
    ]
    settings_file.write_settings(project.root / settings_file.NAME, project.settings)
    ensure_dagster_files(project)
    return found


def add_source(project: Project, source: Path, in_place_of: Path | None = None, options: Sequence[str] = ()) -> str:
    """With `options`, which are --column's, a source that the project has is given those headings too."""
    path, sources = source.resolve(), {project.path(name).resolve(): name for name in project.settings.sources}
    if in_place_of and in_place_of.resolve() not in sources:
        raise BootCompError(f"{in_place_of} is not a source. The sources are: {', '.join(sources.values()) or 'none'}.")
    if path in sources and not options:
        return f"{path} is already a source."
    old = sources.get(path) or (sources[in_place_of.resolve()] if in_place_of else None)
    columns = project.settings.columns.get(old or "", {}) | _columns(options)
    found = read_source(path, is_alone=len(sources) == bool(old), project=project.root, columns=columns).summary
    settings_file.put_source(project.root / settings_file.NAME, as_setting(project.root, path), old, columns)
    return found
