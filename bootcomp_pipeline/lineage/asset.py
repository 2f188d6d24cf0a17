"""The declaration of an asset. Dagster's definitions and every command are derived from these."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of
from bootcomp_pipeline.lineage import rates
from bootcomp_pipeline.lineage.status import CURRENT, MISSING, STALE, Forecast, NotMade, Result, Status
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.listing import Entry
from bootcomp_pipeline.store.schema import Table
from bootcomp_pipeline.store.store import Store

if TYPE_CHECKING:
    from bootcomp_pipeline.lineage.run import Run
    from bootcomp_pipeline.lineage.stage import Stage

Before = Callable[[type["Asset"]], Forecast]
"""The forecast of an asset that runs earlier."""


def _reason(error: BootCompError) -> str:
    """That something upstream was never made needs no saying: it shows on that asset's own line."""
    line = str(error).partition("\n")[0].rstrip(".")
    return f"waiting, because {line}" * error.is_begun if isinstance(error, NotMade) else line


class View:
    """A look at the project, which remembers what it has read. Make a new one to see later changes."""

    name: str  # of the asset
    by: ClassVar[Literal["shard", "tau"] | None] = None

    def __init__(self, weights: Weights, tau: str | None = None) -> None:
        self.weights, self.project, self.settings = weights, weights.project, weights.project.settings
        self.tau = tau or self.project.tau
        self._views: dict[tuple[type, str | None], Any] = {(type(self), self.partition): self}

    @property
    def store(self) -> Store:
        return self.project.store

    @property
    def partition(self) -> str | None:
        """Its tau, if it is partitioned by tau."""
        return self.tau if self.by == "tau" else None

    def of[Other: View](self, kind: type[Other], tau: str | None = None) -> Other:
        """Another part of the project, at this tau. Views that are reached from each other share what they read."""
        if (place := (kind, (tau or self.tau) if kind.by == "tau" else None)) not in self._views:
            (view := kind(self.weights, place[1]))._views = self._views
            self._views[place] = view
        return self._views[place]

    def not_made(self, detail: str | None = None) -> NotMade:
        where, option = (f" at tau {self.tau}", f" --tau {self.tau}") if self.partition else ("", "")
        cure = f"Run `bootcomp run --until {self.name}{option}` first."
        return NotMade(f"{self.name}{where} {detail or 'has not been made'}.\n{cure}", is_begun=bool(detail))


class Asset(View, ABC):
    """The class's name gives the asset's, and its docstring is the description in the Dagster UI."""

    group: ClassVar[str]
    upstream: ClassVar[tuple[type[Asset], ...]] = ()
    tables: ClassVar[tuple[Table, ...]] = ()  # those that it owns. The UI shows the columns of the first.
    stages: ClassVar[tuple[type[Stage], ...]] = ()  # the row-wise work that it owns
    models: ClassVar[tuple[str, ...]] = ()  # settings that name the models it may need, besides its ingredients
    checks: ClassVar[tuple[str, ...]] = ()  # methods that return a warning, or None. Each is a Dagster asset check.

    def __init_subclass__(cls) -> None:
        if "group" in vars(cls):
            for view in (cls, *cls.stages):
                view.name = re.sub(r"\B(?=[A-Z])", "_", cls.__name__).lower()

    @property
    def label(self) -> str:
        return f"{self.name} [{self.tau}]" if self.partition else self.name

    @property
    def uses_devices(self) -> bool:
        """Whether it may launch a worker, which needs every GPU to itself."""
        return True

    def ingredients(self) -> dict[str, Any]:
        """The settings, and the hashes of the weights, that affect it: its recipe, without its inputs."""
        return {}

    @property
    def code_version(self) -> str:
        def or_error(look: Callable[[], object]) -> object:
            try:
                return look()
            except BootCompError as error:  # such as a model that is still to be downloaded
                return str(error)

        return key_of(or_error(self.ingredients), [or_error(partial(self.weights.of, each)) for each in self.models])

    def needs(self, model: str, entries: Sequence[Entry]) -> bool:
        """Whether these entries of the sources call for that one of its `models`."""
        return True

    def preflight(self, entries: Sequence[Entry]) -> Iterator[Callable[[], object]]:
        """Calls that fetch what it will need, and raise if that cannot be had."""
        yield from (
            partial(self.weights.of, model)
            for model in self.models
            if self.needs(model, entries) and not self.weights.is_made_here(model)
        )
        yield self.ingredients

    @property
    def head(self) -> str | None:
        """The key of what it last made, if that is a set, a model or a report."""
        return self.store.head(self.name, self.partition)

    @head.setter
    def head(self, key: str | None) -> None:
        self.store.set_head(self.name, self.partition, key)

    def required_head(self) -> str:
        if (head := self.head) is None:
            raise self.not_made()
        return head

    @property
    def has_output(self) -> bool:
        return self.head is not None

    @cached_property
    def status(self) -> Status:
        """This computes nothing, and does not list the sources again."""
        try:
            return self.compare()
        except BootCompError as error:
            why = _reason(error)
            return Status(state=STALE if why and self.has_output else MISSING, why=why, wanted=str(error))

    def compare_head(self, wanted: Callable[[], tuple[str, int]], rows: int = 1) -> Status:
        """`wanted` gives the key that it should have made, and the work that is left to make that."""
        status = Status(rows, STALE) if (made := self.head) else Status()
        try:
            status.wanted, status.left = wanted()
        except BootCompError as error:
            status.why, status.wanted = _reason(error), str(error)
        else:
            if status.wanted == made and not status.left:
                status.state = CURRENT
            elif made:
                status.why = "some of it was deleted" if status.wanted == made else "its inputs changed"
        return status

    def remark(self) -> str | None:
        """A line that `bootcomp run` prints about what it made."""
        return None

    @abstractmethod
    def compare(self) -> Status:
        """Compares what is stored with what it should hold."""

    @abstractmethod
    def make(self, run: Run) -> Result:
        """Brings it up to date."""

    def after(self, before: Before, *kinds: type[Asset]) -> str:
        """Names those of these assets, by default of all its upstream ones, that have work to do."""
        moved = [kind.name for kind in kinds or self.upstream if before(kind).why]
        return f"after {', '.join(moved)}" if moved else ""

    def forecast(self, status: Status, before: Before) -> Forecast:
        """Its work once the steps before it have run. By default it is one thing, made again if any input moves."""
        return self.remade(status, self.after(before))

    def remade(self, status: Status, why: str, size: int = 1) -> Forecast:
        computed = size if why else status.left
        return Forecast(computed, 0 if computed else status.rows, why)

    @property
    def job(self) -> str | None:
        """The name under which its work is timed, if that takes any time to speak of."""
        return None

    def units(self, computed: int) -> int:
        """The work behind that many rows, models or reports, as its job counts it."""
        return computed

    def seconds_for(self, computed: int) -> float | None:
        """None until such work has been timed."""
        return rates.seconds_for(self.project, self.job, self.units(computed)) if self.job else 0.0

    def bytes_for(self, computed: int) -> float:
        """The disk space that it needs, at the most."""
        return 0
