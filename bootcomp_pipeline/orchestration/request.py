"""What `bootcomp run` is asked for."""

from collections.abc import Iterator, Sequence

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.catalog import assets_until
from bootcomp_pipeline.assets.composition_encoder import CompositionEncoder
from bootcomp_pipeline.assets.decomposition_model import DecompositionModel
from bootcomp_pipeline.lineage import STALE, Asset, ModelAsset, Status
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.taus import tau_key
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.listing import Listing


class Request:
    def __init__(self, project: Project, until: str | None = None, taus: Sequence[str] = ()) -> None:
        self.named_taus = [*map(tau_key, taus)]
        own = [project.tau] if not taus or until == CompositionEncoder.name else []
        self.taus = [*dict.fromkeys([*self.named_taus, *own])]
        self.assets = [
            kind for kind in assets_until(until) if kind is not CompositionEncoder or project.tau in self.taus
        ]
        self._spares_decomposer = bool(taus) and until != DecompositionModel.name

    def spares(self, asset: Asset, status: Status) -> bool:
        """Trying a tau must not cost a new decomposer, and with it every garment, because a pair was added."""
        is_trained = isinstance(asset, DecompositionModel) and not asset.given and status.rows > 0
        return self._spares_decomposer and is_trained and status.state == STALE

    def preflight(self, weights: Weights, listings: Sequence[Listing]) -> Iterator[BootCompError]:
        """Fetches every model that will be needed, so that nothing stops a run hours in. Gives each one's error."""
        entries = [entry for listing in listings for entry in listing.possible_entries()]
        # Those that train come first: no download helps a project with nothing to train on, or no base model.
        assets = sorted(self.assets, key=lambda kind: not issubclass(kind, ModelAsset))
        for fetch in (fetch for kind in assets for fetch in kind(weights).preflight(entries)):
            try:
                fetch()
            except BootCompError as error:
                yield error
