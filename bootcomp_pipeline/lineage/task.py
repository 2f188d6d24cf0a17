"""What passes between an asset and its workers: a folder with the task and its inputs."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.settings import Settings


class WorkerCrashed(BootCompError):
    """A worker ended without saying why, so trying again may help."""


@dataclass(frozen=True)
class Task:
    """It carries the settings along, so that editing them during a run cannot mix two recipes."""

    project: Project
    job: str
    function: str  # "module:name", which the worker calls with this task
    arguments: dict[str, Any]
    inputs: pl.DataFrame = field(default_factory=pl.DataFrame)

    def save(self, folder: Path) -> None:
        project = {"root": str(self.project.root), "settings": self.project.settings.model_dump()}
        (folder / "task.json").write_text(json.dumps({**project, "call": [self.job, self.function, self.arguments]}))
        self.inputs.write_ipc(folder / "inputs.arrow")

    @classmethod
    def load(cls, folder: Path) -> Task:
        saved = json.loads((folder / "task.json").read_bytes())
        project = Project(Path(saved["root"]), Settings.model_validate(saved["settings"]))
        job, function, arguments = saved["call"]
        return cls(project, job, function, arguments, pl.read_ipc((folder / "inputs.arrow").read_bytes()))
