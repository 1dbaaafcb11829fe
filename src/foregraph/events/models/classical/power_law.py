"""The Hawkes process whose kernel is a power law that begins after a delay."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import check_range
from foregraph.events.data.steps import Step, grid_step
from foregraph.events.models.classical.excitation import ExcitationModel, Profile, Shape
from foregraph.events.process.protocol import Memory
from foregraph.graph.compiled import kernel

_EXPONENTS = (0.02, 20.0)
# A delay that equals a lag on a grid must not depend on how that lag was rounded.
_EARLY = 1 - 1e-7


@kernel
def _tail(lag: float, delay: float, exponent: float) -> float:
    """The kernel's mass beyond a lag."""
    return float((delay / lag) ** exponent) if lag > delay else 1.0


@kernel
def _responses(
    first: Bools,
    eligible: Bools,
    time: Floats,
    length: Floats,
    risk_from: Floats,
    risk_to: Floats,
    event_step: Ints,
    event_slot: Ints,
    source: Ints,
    place: Ints,
    types: int,
    reach: int,
    delay: float,
    exponent: float,
) -> tuple[Floats, Floats]:
    responses, integrals = np.zeros((len(source), types)), np.zeros((eligible.shape[1], types))
    tails = np.ones(len(event_step))  # of each event's kernel, at the present step
    oldest = event = scored = 0
    for step in range(len(first)):
        if first[step]:
            oldest = event
        while event < len(event_step) and event_step[event] == step:
            event += 1
        predicted = scored
        while scored < len(source) and source[scored] == step:
            scored += 1
        for j in range(max(oldest, event - reach), event):
            lag = time[step] - time[event_step[j]]
            end = lag + length[step]
            before, tails[j] = tails[j], _tail(end, delay, exponent)
            after = tails[j]
            if risk_from[step] > 0 or risk_to[step] < length[step]:
                before = _tail(lag + risk_from[step], delay, exponent)
                after = _tail(lag + risk_to[step], delay, exponent)
            for group in range(eligible.shape[1]):
                integrals[group, event_slot[j]] += (before - after) * eligible[step, group]
            if end > delay:
                for target in place[predicted:scored]:
                    responses[target, event_slot[j]] += exponent * tails[j] / end
    return responses, integrals


@dataclass(kw_only=True)
class PowerLaw(ExcitationModel):
    """A Hawkes process with a delayed power-law kernel (Jia and Benson, NeurIPS 2019).

    φ(u) = (exponent / delay) · (u / delay)^-(exponent + 1) for u > delay, and 0 before.

    The likelihood jumps as the delay passes each lag, so the delay has no standard error.

    >>> from foregraph import events
    >>> drawn = events.simulate(PowerLaw().with_parameters(excitation=0.5, delay=2), end=50)
    >>> model = PowerLaw().fit(drawn.source.histories)
    >>> round(model.state["shape"]["delay"], 1)
    2.0

    Attributes:
        reach: an event's effect ends once so many more have followed it.
    """

    name: ClassVar[str] = "power-law"
    reach: int = 128

    def with_parameters(
        self,
        *,
        rate: ArrayLike = 0.2,
        excitation: ArrayLike = 0.8,
        delay: float = 1.0,
        exponent: float = 2.0,
    ) -> Self:
        """Become the process with a rate for each type, and a row of excitations for each."""
        return self._given(rate, excitation, {"delay": delay, "exponent": exponent})

    def responses(self, profile: Profile, shape: Shape) -> tuple[Floats, Floats]:
        steps = profile.steps
        timing = (
            steps.inputs.first,
            profile.eligible,
            steps.time,
            steps.length,
            steps.risk_from,
            steps.risk_to,
        )
        events = steps.event_step, steps.event_slot, profile.source, profile.place
        form = self.reach, shape["delay"], shape["exponent"]
        return _responses(*timing, *events, profile.types, *form)

    def _search(self, profile: Profile) -> tuple[Shape, list[str]]:
        check_range("reach", self.reach, 1, 4096)
        gaps, grid = profile.steps.gaps(), grid_step(profile.steps)

        def snapped(log_delay: float) -> float:
            # On a grid, a delay just short of a grid point would pile the kernel on that point.
            delay = float(np.exp(log_delay))
            return (np.floor(delay / grid) + 0.5) * grid if grid else delay * _EARLY

        def loss(log_delay: float, exponent: float) -> float:
            return -profile({"delay": snapped(log_delay), "exponent": exponent})

        def best_exponent(log_delay: float) -> float:
            found = minimize_scalar(
                lambda value: loss(log_delay, np.exp(value)),
                bounds=np.log(_EXPONENTS),
                options={"xatol": 2e-3},
            )
            return float(np.exp(found.x))

        low, high = np.log(np.quantile(gaps, [0.002, 0.98]))
        tried, spacing = np.linspace(low - 1, high + 1, 16, retstep=True)
        log_delay = min(tried, key=lambda value: loss(value, 0.7))
        for width in (spacing, spacing / 4):
            exponent = best_exponent(log_delay)
            log_delay = minimize_scalar(
                loss,
                bounds=(log_delay - width, log_delay + width),
                args=(exponent,),
                options={"xatol": width / 200},
            ).x
        return {"delay": snapped(log_delay), "exponent": best_exponent(log_delay)}, ["exponent"]

    def begin(self, count: int) -> Memory:
        recent = {"lags": np.full((count, self.reach), np.inf)}
        return (
            self._no_background(count) | recent | {"slots": np.zeros((count, self.reach), np.int16)}
        )

    def advance(self, memory: Memory, step: Step) -> Memory:
        lags, slots = memory["lags"] + step.elapsed[:, None], memory["slots"].copy()
        waiting = step.counts[:, :-1].copy()
        while len(rows := np.flatnonzero(waiting.any(1))):
            slot = (waiting[rows] > 0).argmax(1)
            lags[rows, 1:], slots[rows, 1:] = lags[rows, :-1], slots[rows, :-1]
            lags[rows, 0], slots[rows, 0] = 0, slot
            waiting[rows, slot] -= 1
        return {"background": self._background(step), "lags": lags, "slots": slots} | self._weights(
            step
        )

    def curve(self, memory: Memory) -> Memory:
        used = max(np.isfinite(memory["lags"]).sum(1).max(), 1)
        by_cause = memory["weight"] @ self.fitted["excitation"]
        offspring = np.take_along_axis(by_cause, memory["slots"][:, :used], 1)
        background = (memory["background"] * memory["weight"]).sum(1)
        return {"background": background, "lags": memory["lags"][:, :used], "weights": offspring}

    def _kernel(self, lags: Floats, elapsed: Floats) -> tuple[Floats, Floats]:
        """Each kernel's remaining mass, and its value."""
        delay, exponent = self.fitted["shape"]["delay"], self.fitted["shape"]["exponent"]
        lag = np.maximum(lags + elapsed[:, None], delay)
        tail = (delay / lag) ** exponent
        return tail, (lag > delay) * exponent * tail / lag

    def total(self, curve: Memory, start: Floats, stop: Floats) -> tuple[Floats, Floats]:
        (before, _), (after, value) = (self._kernel(curve["lags"], t) for t in (start, stop))
        background, weights = curve["background"], curve["weights"]
        integral = background * (stop - start) + (weights * (before - after)).sum(1)
        return integral, background + (weights * value).sum(1)

    def rates(self, memory: Memory, elapsed: Floats) -> Floats:
        lags = self.curve(memory)["lags"]
        count, types = memory["background"].shape
        cells = np.arange(count)[:, None] * types + memory["slots"][:, : lags.shape[1]]
        by_type = np.bincount(cells.ravel(), self._kernel(lags, elapsed)[1].ravel(), count * types)
        rates: Floats = (
            memory["background"] + by_type.reshape(count, types) @ self.fitted["excitation"].T
        )
        return rates
