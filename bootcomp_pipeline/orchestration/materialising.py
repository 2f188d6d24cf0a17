"""Makes one asset at a time, each as a Dagster run in this process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dagster as dg

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
from bootcomp_pipeline.lineage import Asset
from bootcomp_pipeline.orchestration.definitions import definitions_for, run_request
from bootcomp_pipeline.orchestration.instance import QUIET, owner_tags, wait_for_devices
from bootcomp_pipeline.orchestration.staleness import in_step
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.taus import PARTITIONS


@contextmanager
def materialiser(project: Project, say: Callable[[str], None]) -> Iterator[Callable[[Asset], dict[str, Any]]]:
    with in_step(project) as instance:
        yield partial(_materialise, definitions_for(project).resolve_implicit_global_asset_job_def(), instance, say)


def _materialise(job: Any, instance: dg.DagsterInstance, say: Callable[[str], None], asset: Asset) -> dict[str, Any]:
    """Returns the asset's metadata."""
    if is_new_tau := asset.partition and not instance.has_dynamic_partition(PARTITIONS, asset.tau):
        instance.add_dynamic_partitions(PARTITIONS, [asset.tau])
    if asset.uses_devices:
        wait_for_devices(instance, say)
    request = run_request(asset, asset.settings.corpus.shards)
    options = {"asset_selection": request.asset_selection, "tags": {**request.tags, **owner_tags(instance)}}
    result = job.execute_in_process(QUIET, instance, request.partition_key, raise_on_error=False, **options)
    if is_new_tau and asset.of(FilteredMultiGarmentSet).head is None:
        instance.delete_dynamic_partition(PARTITIONS, asset.tau)  # or the daemon would take it up some day
    if not result.success:
        for event in result.get_step_failure_events():
            if (failure := event.step_failure_data).user_failure_data:
                raise BootCompError(failure.user_failure_data.description)
            if failure.error and "Interrupt" not in (failure.error.cls_name or ""):
                raise RuntimeError(f"{event.step_key} failed:\n{failure.error.to_string()}")
        raise KeyboardInterrupt
    made = result.asset_materializations_for_node(asset.name)[0]  # those of its other shards are the same
    return {name: each.value for name, each in made.metadata.items()}
