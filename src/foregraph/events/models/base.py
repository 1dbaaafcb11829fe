"""What an event model has to provide. The likelihood, the simulator and forecasts are shared."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.data.steps import Mesh, Step, Steps
from foregraph.events.models.landmark.curves import landmark_incidence, landmark_waits
from foregraph.events.models.landmark.ensemble import Ensemble, Offset, fit_ensemble
from foregraph.events.models.outdated import refuse_outdated
from foregraph.events.process.incidence import Asked, Incidence, Origins
from foregraph.events.process.protocol import Memory, concatenate, take
from foregraph.events.process.risk import (
    PATHS,
    next_type_probabilities,
    simulated_incidence,
    waiting_times,
)
from foregraph.events.process.simulation import Paths
from foregraph.learn.model import Model
from foregraph.parallel import together

_ROWS_AT_ONCE = 8192


class Coefficient(NamedTuple):
    """An estimate in the input's units. `type` is that of the events whose rate it bears on."""

    term: str
    type: str | None
    estimate: float
    std_error: float | None
    is_log_ratio: bool = False


StoredCoefficients = list[dict[str, str | float | bool | None]]


@dataclass(kw_only=True)
class EventModel(Model, ABC):
    """A marked point process."""

    task: ClassVar[str] = "events"
    least_events: ClassVar[int] = 2
    takes_marks: ClassVar[bool] = False

    def fit(self, histories: Histories) -> Self:
        """Learn from histories, such as those of `read_histories`."""
        self.check_data(histories)
        encoding = Encoding.learn(histories)

        def learn_risks() -> Ensemble | None:
            return self._learn_landmarks(histories, encoding) if histories.followed else None

        learn = partial(self._learn, histories, encoding)
        known = {"encoding": encoding.to_state(), "cohort": histories.checksum}
        if self.offset:  # which has to be fitted before the risks can be
            self.state = known | dict(learn())
            landmarks = learn_risks()
        else:
            learnt, landmarks = together(learn, learn_risks)
            self.state = known | dict(learnt)
        if landmarks:
            self.state["landmarks"] = landmarks
        return self

    def _learn_landmarks(self, histories: Histories, encoding: Encoding) -> Ensemble | None:
        """A simulation would have to hold a changing covariate still, which biases every risk."""
        if not histories.changing_covariates:
            return None
        return fit_ensemble(histories, encoding, self.seed, is_linear=True, offset=self.offset)

    @property
    def offset(self) -> Offset | None:
        """Its own rates, for the landmark model to multiply, if that could not learn their form."""
        return None

    @property
    def landmarks(self) -> Ensemble | None:
        """Where there is such a model, it gives the risks in place of a simulation."""
        return self.state.get("landmarks")

    def check_data(self, histories: Histories) -> None:
        """Refuse histories that this model cannot be fitted to."""
        histories.require_events(self.least_events, f"Fitting {self.name}")
        if histories.marks and not self.takes_marks:
            raise InputError(f"{self.name} takes no real-valued marks. Use the model njsde.")

    @property
    def encoding(self) -> Encoding:
        # The simulator asks at every event, and there may be a thousand terms to rebuild.
        if getattr(self, "_encoding_of", None) is not self.state["encoding"]:
            self._encoding = Encoding.from_state(self.state["encoding"])
            self._encoding_of = self.state["encoding"]
        return self._encoding

    @property
    def mesh(self) -> Mesh | None:
        """Where the model needs steps of its own between jumps."""
        return None

    @property
    def coefficients(self) -> list[Coefficient]:
        return [Coefficient(**row) for row in self.state.get("coefficients", [])]

    def steps(self, histories: Histories) -> Steps:
        return Steps.of(histories, self.encoding, self.mesh)

    @abstractmethod
    def _learn(self, histories: Histories, encoding: Encoding) -> Mapping[str, object]:
        """The fitted state."""

    @abstractmethod
    def begin(self, count: int) -> Memory:
        """The memory of so many empty histories."""

    @abstractmethod
    def advance(self, memory: Memory, step: Step) -> Memory:
        """The memory after one more step."""

    def curve(self, memory: Memory) -> Memory:
        """As much of the memory as `total` needs, worked out once for many calls."""
        return memory

    @abstractmethod
    def total(self, curve: Memory, start: Floats, stop: Floats) -> tuple[Floats, Floats]:
        """The intensity of visits: its integral between two times, and its last value."""

    @abstractmethod
    def shares(self, memory: Memory, elapsed: Floats, time: Floats) -> Floats:
        """[rows, slots]: the chance of each type, if one is picked from a visit at `elapsed`."""

    def mark_mixture(self, memory: Memory, elapsed: Floats) -> tuple[Floats, Floats, Floats]:
        """Log weights [rows, parts], means and deviations [rows, parts, marks] of the marks."""
        raise TypeError(f"{self.name} has no model of marks, and `check_data` refuses them.")

    def latent(self, memory: Memory, elapsed: Floats) -> Floats | None:
        """[rows, size]: the latent state, if the model has one."""
        return None

    def refined(self) -> Self | None:
        """The same model on a solver four times finer, if it has a solver."""
        return None

    def incidence(
        self,
        origins: Origins,
        windows: Sequence[float],
        paths: int = PATHS,
        seed: int = 0,
        asked: Asked | None = None,
    ) -> Incidence:
        """The risks within each window after each origin. A simulation has so many `paths`."""
        if self.landmarks:
            return landmark_incidence(
                self.landmarks, self.encoding, origins, np.array(windows, float), asked, self.offset
            )
        refuse_outdated(self.encoding, origins.histories)
        return simulated_incidence(self, origins, np.array(windows, float), paths, seed)

    def next_event(self, origins: Origins, quantiles: Sequence[float]) -> tuple[Floats, Floats]:
        """The next event's chance of each type, and quantiles of the wait; a row an origin."""
        encoding, landmarks = self.encoding, self.landmarks
        if not landmarks:
            refuse_outdated(encoding, origins.histories)
            paths = Paths.at(self, *origins)
            return next_type_probabilities(self, paths), waiting_times(self, paths, list(quantiles))
        waits = landmark_waits(landmarks, encoding, origins, np.array(quantiles), self.offset)
        if landmarks["from_entry"]:
            asked = Asked(range(encoding.slots))
            risk = self.incidence(origins, [encoding.horizon], asked=asked).risk[:, 0]
            return risk[:, 1:] / risk[:, :1], waits
        return next_type_probabilities(self, Paths.at(self, *origins)), waits

    def track(self, steps: Steps) -> Iterator[tuple[Ints, Memory]]:
        """Yield some steps' numbers and the memory after each, until all have been given."""
        bounds = steps.bounds
        for group in range(0, len(bounds) - 1, _ROWS_AT_ONCE):
            starts = bounds[:-1][group : group + _ROWS_AT_ONCE]
            stops = bounds[1:][group : group + _ROWS_AT_ONCE]
            memory = self.begin(len(starts))
            while len(starts):
                # Fetch several steps of every sequence at once; a lone long one has thousands.
                depth = min(_ROWS_AT_ONCE // len(starts), (stops - starts).max())
                rows = starts + np.arange(depth)[:, None]
                inside = (rows < stops).ravel()
                seen = []
                for parts in zip(*steps[np.minimum(rows, stops - 1)], strict=True):
                    seen.append(memory := self.advance(memory, Step(*parts)))
                yield rows.ravel()[inside], take(concatenate(seen), inside)
                going = starts + depth < stops
                starts, stops, memory = starts[going] + depth, stops[going], take(memory, going)

    def memory_after(self, steps: Steps, wanted: Ints) -> Memory:
        """The memory after some steps, which may repeat."""
        is_wanted = np.isin(np.arange(len(steps)), wanted)
        kept = [(r[is_wanted[r]], take(memory, is_wanted[r])) for r, memory in self.track(steps)]
        found = np.concatenate([rows for rows, _ in kept])
        order = np.argsort(found)
        return take(concatenate([m for _, m in kept]), order[np.searchsorted(found[order], wanted)])


@dataclass(kw_only=True)
class ClassicalModel(EventModel):
    """A model with a formula for the intensity of each type that it met in training."""

    @abstractmethod
    def rates(self, memory: Memory, elapsed: Floats) -> Floats:
        """[rows, types]: the intensities."""

    def _weights(self, step: Step) -> Memory:
        """For `advance` to keep: what each type's intensity adds to that of visits."""
        return {"weight": (step.eligible / self.encoding.sizes)[:, :-1]}

    def shares(self, memory: Memory, elapsed: Floats, time: Floats) -> Floats:
        rates = self.rates(memory, elapsed) * memory["weight"] + np.finfo(float).tiny
        return np.column_stack([rates / rates.sum(1, keepdims=True), np.zeros(len(rates))])
