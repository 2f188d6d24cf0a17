"""What Dagster loads: the assets of the project in BOOTCOMP_PROJECT, or else in the current folder."""

from bootcomp_pipeline.assets.all import definitions_for
from bootcomp_pipeline.project.project import Project

defs = definitions_for(Project.open())
