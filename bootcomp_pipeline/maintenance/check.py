"""`bootcomp check`: whether the sources, models, devices and disk will do for a whole run."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import cached_property

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.checkpoint import ENCODER
from bootcomp_models.files.hub import ADAPTER, format_in
from bootcomp_pipeline.assets.decomposed_garments import DecomposedGarments
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet, tau_scorer
from bootcomp_pipeline.assets.parsed_segments import GARMENTS_PER_PHOTO
from bootcomp_pipeline.assets.trained_encoder import TrainedEncoder
from bootcomp_pipeline.corpus.scanning import list_sources
from bootcomp_pipeline.lineage.status import CURRENT
from bootcomp_pipeline.orchestration.cluster.broker import busy_workers
from bootcomp_pipeline.orchestration.launching import ranks_here, training_machines
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.orchestration.statuses import Statuses
from bootcomp_pipeline.project.project import BROKER, Project
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.listing import Listing
from bootcomp_pipeline.startup import importing

# docs/operations.md derives these.
_STORED_BYTES_PER_PIXEL = 1.05  # a segment and its product view, as PNG
_LATENT_BYTES_PER_PIXEL = 0.25
_PROMPT_BYTES = 320_000
_COPIES_WHILE_TRAINING = 10  # of the weights: three checkpoints with Adam's state, and the model
_COPIES_WITH_LORA = 1.5  # an adapter's checkpoints are a twentieth of those, and the model may be saved merged


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e8 else f"{count / 1e6:.0f} MB"


class _Checks:
    def __init__(self, project: Project) -> None:
        self._project, self._weights = project, Weights(project)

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
            if self._weight_bytes > 1e9:
                raise BootCompError("No GPU was found, and these models are too large for a CPU. Use a GPU machine.")
            return f"no GPU, so the CPU is used (processes: {ranks})"
        name, memory = torch.cuda.get_device_name, torch.cuda.mem_get_info
        return ", ".join(f"{name(n)} with {_size(memory(n)[0])} free" for n in range(ranks))

    @cached_property
    def _weight_bytes(self) -> int:
        """Of the network that the encoder starts from, in float32. That of the base may not be needed."""
        start, base = self._weights.named("models.encoder"), self._weights.base
        is_whole = start and format_in(start.locate([ENCODER]) / ENCODER) != ADAPTER
        model, part = (start, ENCODER) if start and is_whole else (base, self._weights.denoiser_folder(base))
        return sum(path.stat().st_size * (1 + (".fp16" in path.name)) for path in model.files([part]))

    def disk(self) -> str:
        settings, statuses = self._project.settings, Statuses(self._project)
        photos = len({entry.photo for listing in self._listings for entry in listing.entries})
        samplings = settings.decomposition.sampling, settings.composition.sampling
        small, large = (each.height * each.width for each in samplings)
        garments = max(0, photos * GARMENTS_PER_PHOTO - statuses(DecomposedGarments).rows)
        needed = garments * small * _STORED_BYTES_PER_PIXEL
        if statuses(TrainedEncoder).state != CURRENT:  # as if the filter kept every photo
            prompt = _PROMPT_BYTES if self._weight_bytes > 1e9 else 0
            needed += photos * ((1 + GARMENTS_PER_PHOTO) * large * _LATENT_BYTES_PER_PIXEL + prompt)
            methods = {each.training.method for each in (settings.decomposition, settings.composition)}
            is_full = "full" in ({settings.composition.training.method} if settings.models.decomposer else methods)
            needed += (_COPIES_WHILE_TRAINING + 1 if is_full else _COPIES_WITH_LORA) * self._weight_bytes
        free = shutil.disk_usage(self._project.data if self._project.data.exists() else self._project.root).free
        verdict = f"{_size(free)} is free, and the run needs up to about {_size(needed)}"
        if needed > free:
            raise BootCompError(f"Only {verdict}.\nFree some space, for example with `bootcomp prune`.")
        return verdict

    def cluster(self) -> str:
        if not (workers := busy_workers()):
            raise BootCompError("No cluster worker is responding. Start one with `bootcomp worker`.")
        return ", ".join(sorted(workers))


def check(project: Project) -> Iterator[tuple[str, bool, str]]:
    """Each subject, whether it is in order, and what was found."""
    checks, failures = _Checks(project), dict[str, str]()
    subjects: list[Callable[[], str]] = [checks.sources, checks.models, checks.devices, checks.disk]
    for subject in (*subjects, *[checks.cluster] * bool(os.environ.get(BROKER))):
        try:
            yield subject.__name__, True, subject()
        except BootCompError as error:
            causes = [each.replace("\n", " ") for each in str(error).split("\n\n")]
            first, *_ = (failures.setdefault(cause, subject.__name__) for cause in causes)
            found = "\n".join(causes) if first == subject.__name__ else f"Fix the problem with the {first} first."
            yield subject.__name__, False, found
