"""What `bootcomp run` is asked for."""

from collections.abc import Sequence

from bootcomp_pipeline.assets.graph import assets_until, steps_of
from bootcomp_pipeline.lineage.survey import STALE, Standing
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.taus import tau_key


class Request:
    def __init__(self, project: Project, until: str | None = None, taus: Sequence[str] = ()) -> None:
        own_tau = project.tau
        self.assets, self.only_taus = assets_until(until), bool(taus)
        self.named_taus = [*map(tau_key, taus)]
        own = [own_tau] if not taus or until == "composition_encoder" else []
        self.steps = steps_of(self.assets, list(dict.fromkeys([*self.named_taus, *own])), own_tau)
        self._spare_decomposer = self.only_taus and until != "decomposition_model"

    def spares(self, asset: str, standing: Standing) -> bool:
        """Trying a tau must not cost a new decomposer, and with it every garment, because a pair was added."""
        return (
            self._spare_decomposer and asset == "decomposition_model" and standing.state == STALE and standing.rows > 0
        )
