"""A project's Dagster definitions."""

import dagster as dg

from bootcomp_pipeline.assets import checks, composition, corpus, decomposition, evaluation
from bootcomp_pipeline.lineage.run import ProjectResource
from bootcomp_pipeline.orchestration import sensors
from bootcomp_pipeline.orchestration.definitions import Declared
from bootcomp_pipeline.project.project import Project


def definitions_for(project: Project) -> dg.Definitions:
    modules = (corpus, decomposition, composition, evaluation)
    declared = [each for module in modules for each in vars(module).values() if isinstance(each, Declared)]
    return dg.Definitions(
        assets=[each.define(project.settings) for each in declared],
        asset_checks=[checks.few_files_are_rejected, checks.no_test_photo_is_trained_on],
        sensors=[sensors.watch_sources(project.settings.automation.scan_seconds), sensors.refresh],
        resources={"project": ProjectResource(root=str(project.root))},
        executor=dg.in_process_executor,  # the heavy work is in workers; a process for each step costs seconds
    )
