"""Writes the files that Dagster needs in a project."""

import os
import shlex
import sysconfig
from pathlib import Path

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import write_whole
from bootcomp_pipeline.project.project import BROKER, POSTGRES, Project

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
