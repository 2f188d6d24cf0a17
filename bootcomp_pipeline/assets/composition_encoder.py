"""The encoder that the project generates with."""

from bootcomp_pipeline.assets.trained_encoder import TrainedEncoder
from bootcomp_pipeline.lineage import Before, Forecast, Result, Run, Status


class CompositionEncoder(TrainedEncoder):
    """The encoder at the project's tau, in `data/checkpoint`. It trains only if `trained_encoder` has not."""

    group, by, upstream, is_published = "composition", None, (TrainedEncoder,), True

    def make(self, run: Run) -> Result:
        result = super().make(run)
        self.of(TrainedEncoder).head = self.key
        return result

    def forecast(self, status: Status, before: Before) -> Forecast:
        return Forecast(0, status.rows, self.after(before))  # by then it is trained
