"""`bootcomp check`: whether the sources, models, devices and disk will do for a whole run."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet, tau_scorer
from bootcomp_pipeline.corpus.scanning import list_sources
from bootcomp_pipeline.lineage.origins import flagged, origins_of
from bootcomp_pipeline.orchestration.cluster.broker import busy_workers
from bootcomp_pipeline.orchestration.devices import ranks_here, training_machines
from bootcomp_pipeline.orchestration.dry_run import describe, forecast, forecast_with_trial
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.project.licences import NON_COMMERCIAL, UNKNOWN, licence_of_source
from bootcomp_pipeline.project.project import BROKER, Project
from bootcomp_pipeline.project.weights import LARGE_MODEL_BYTES, Weights
from bootcomp_pipeline.sources.listing import Listing
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.store.tables import MODELS
from bootcomp_pipeline.tabulating import aligned, in_bytes


class _Checks:
    def __init__(self, project: Project, say: Callable[[str], None]) -> None:
        self._project, self._weights, self._say = project, Weights(project), say

    @cached_property
    def _listings(self) -> list[Listing]:
        return list_sources(self._project)

    def sources(self) -> str:
        return " ".join(listing.summary for listing in self._listings)

    def models(self) -> str:
        if errors := dict.fromkeys(map(str, Request(self._project).preflight(self._weights, self._listings))):
            raise BootCompError("\n\n".join(errors))
        tau_scorer.require_chosen(FilteredMultiGarmentSet(self._weights))
        return ", ".join(sorted({each["weights"] for each in self._weights.names.values()}))

    def licences(self) -> str:
        """Of what a run will use, and of all that the project's models descend from."""
        project = self._project
        made = {value for _, _, value in project.store.heads()} & {*project.store.read(MODELS)["key"]}
        origins = origins_of(project, *made)
        origins |= {
            name: licence
            for each in self._weights.names.values()
            for name, licence in each["licences"].items()
            if not Path(name).is_relative_to(project.data / "models")
        }
        origins |= {str(each.path): licence_of_source(project, each.path, each.layouts) for each in self._listings}
        rows = [[flag.upper(), name, licence] for name, licence, flag in flagged(origins)]
        counts = Counter(flag.lower() for flag, _, _ in rows)
        verdict = f"{counts[NON_COMMERCIAL]} non-commercial and {counts[UNKNOWN]} unknown, of {len(rows)}"
        cure = ["State a licence that you know under [licences] in bootcomp.toml."] * bool(counts[UNKNOWN])
        return "\n".join([verdict, *aligned(rows), *cure])

    def devices(self) -> str:
        with importing():
            import torch

            from bootcomp_models.runtime.loading import pick_device
        pick_device()

        ranks, (machines, _), settings = ranks_here(self._project), training_machines(), self._project.settings
        smallest = min(each.training.batch_size for each in (settings.decomposition, settings.composition))
        if smallest < (devices := ranks * machines):
            raise BootCompError(f"A training batch_size of {smallest} is too small for {devices} devices. Raise it.")
        if not torch.cuda.is_available():
            if self._weights.denoiser_bytes() > LARGE_MODEL_BYTES:
                raise BootCompError("No GPU was found, and these models are too large for a CPU. Use a GPU machine.")
            return f"no GPU, so the CPU is used (processes: {ranks})"
        name, memory = torch.cuda.get_device_name, torch.cuda.mem_get_info
        return ", ".join(f"{name(n)} with {in_bytes(memory(n)[0])} free" for n in range(ranks))

    def cost(self) -> str:
        self._weights.denoiser_bytes()  # a missing model is not worth a table
        return "\n".join(describe(forecast_with_trial(self._project, Request(self._project), self._say)))

    def disk(self) -> str:
        self._weights.denoiser_bytes()  # without which the largest part is unknown
        needed = sum(each.disk or 0 for each in forecast(self._project, Request(self._project)).values())
        free = shutil.disk_usage(self._project.data if self._project.data.exists() else self._project.root).free
        verdict = f"{in_bytes(free)} is free, and the run needs up to about {in_bytes(needed)}"
        if needed > free:
            raise BootCompError(f"Only {verdict}.\nFree some space, for example with `bootcomp prune`.")
        return verdict

    def cluster(self) -> str:
        if not (workers := busy_workers()):
            raise BootCompError("No cluster worker is responding. Start one with `bootcomp worker`.")
        return ", ".join(sorted(workers))


def check(project: Project, say: Callable[[str], None] = print) -> Iterator[tuple[str, bool, str]]:
    """Each subject, whether it is in order, and what was found."""
    checks, failures = _Checks(project, say), dict[str, str]()
    subjects: list[Callable[[], str]] = [checks.sources, checks.models, checks.licences]
    subjects += [checks.devices, checks.cost, checks.disk]
    for subject in (*subjects, *[checks.cluster] * bool(os.environ.get(BROKER))):
        try:
            yield subject.__name__, True, subject()
        except BootCompError as error:
            causes = [each.replace("\n", " ") for each in str(error).split("\n\n")]
            first, *_ = (failures.setdefault(cause, subject.__name__) for cause in causes)
            found = "\n".join(causes) if first == subject.__name__ else f"Fix the problem with the {first} first."
            yield subject.__name__, False, found
