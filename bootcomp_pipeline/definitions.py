"""What Dagster loads: the assets of the project in BOOTCOMP_PROJECT, or else in the current folder."""

from bootcomp_pipeline.orchestration.definitions import definitions_for
from bootcomp_pipeline.orchestration.sensors import sensors_for
from bootcomp_pipeline.project.project import Project

_project = Project.open()
defs = definitions_for(_project, *sensors_for(_project))
