"""The multivariate Hawkes process with an exponential kernel (Hawkes 1971)."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.steps import Step, grid_step
from foregraph.events.models.classical.estimation import parameter
from foregraph.events.models.classical.excitation import ExcitationModel, Profile, Shape
from foregraph.events.process.protocol import Memory
from foregraph.graph.compiled import kernel


@kernel
def _responses(
    first: Bools,
    eligible: Bools,
    elapsed: Floats,
    length: Floats,
    risk_from: Floats,
    risk_to: Floats,
    event_step: Ints,
    event_slot: Ints,
    source: Ints,
    place: Ints,
    types: int,
    decay: float,
) -> tuple[Floats, Floats]:
    responses, integrals, decayed = (
        np.empty((len(source), types)),
        np.zeros((eligible.shape[1], types)),
        np.zeros(types),
    )
    event = scored = 0
    for step in range(len(first)):
        if first[step]:
            decayed[:] = 0
        left = np.exp(-decay * elapsed[step])
        for k in range(types):
            # Arithmetic on numbers near underflow is a hundred times slower.
            decayed[k] = decayed[k] * left if decayed[k] * left > 1e-60 else 0.0
        while event < len(event_step) and event_step[event] == step:
            decayed[event_slot[event]] += 1
            event += 1
        spent = np.exp(-decay * risk_from[step]) - np.exp(-decay * risk_to[step])
        for group in range(eligible.shape[1]):
            if eligible[step, group]:
                for k in range(types):
                    integrals[group, k] += decayed[k] * spent
        height = decay * np.exp(-decay * length[step])
        while scored < len(source) and source[scored] == step:
            for k in range(types):
                responses[place[scored], k] = height * decayed[k]
            scored += 1
    return responses, integrals


@dataclass(kw_only=True)
class Hawkes(ExcitationModel):
    """The exponential Hawkes process (Hawkes 1971, Biometrika 58:83).

    λ_k(t) = μ_k exp(β_k·x) + Σ_j A[k, type of j] · decay · exp(-decay · (t - t_j))

    >>> from foregraph import events
    >>> drawn = events.simulate(Hawkes().with_parameters(excitation=0.5), end=50)
    >>> model = Hawkes().fit(drawn.source.histories)
    >>> model.state["excitation"].round(1)
    array([[0.5]])

    Attributes:
        decay: per unit of time. By default it is estimated.
    """

    name: ClassVar[str] = "hawkes"
    decay: float | None = None

    def with_parameters(
        self, *, rate: ArrayLike = 0.2, excitation: ArrayLike = 0.8, decay: float = 1.0
    ) -> Self:
        """Become the process with a rate for each type, and a row of excitations for each."""
        return self._given(rate, excitation, {"decay": decay})

    def responses(self, profile: Profile, shape: Shape) -> tuple[Floats, Floats]:
        steps = profile.steps
        timing = (
            steps.inputs.first,
            profile.eligible,
            steps.inputs.elapsed,
            steps.length,
            steps.risk_from,
            steps.risk_to,
        )
        events = steps.event_step, steps.event_slot, profile.source, profile.place
        return _responses(*timing, *events, profile.types, shape["decay"])

    def _search(self, profile: Profile) -> tuple[Shape, list[str]]:
        if self.decay is not None:
            return {"decay": float(parameter(self.decay, "decay", 1, 1e-300)[0])}, []
        steps = profile.steps
        shortest = max(float(np.quantile(steps.gaps(), 0.005)), grid_step(steps))
        longest = max(10 * (steps.inputs.since_entry + steps.length).max(), 10 * shortest)

        def loss(log_decay: float) -> float:
            return -profile({"decay": np.exp(log_decay) / shortest})

        # Events may cluster on several time scales, so look along all of them before closing in.
        tried = np.linspace(np.log(shortest / longest), 0, 8)
        best = int(np.argmin([loss(value) for value in tried]))
        bounds = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
        found = minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3})
        return {"decay": float(np.exp(found.x) / shortest)}, ["decay"]

    def begin(self, count: int) -> Memory:
        empty = self._no_background(count)
        return empty | {"excited": np.zeros_like(empty["background"])}

    def _left(self, elapsed: Floats) -> Floats:
        left: Floats = np.exp(-self.fitted["shape"]["decay"] * elapsed)
        return left

    def advance(self, memory: Memory, step: Step) -> Memory:
        excited = memory["excited"] * self._left(step.elapsed)[:, None]
        excited += step.counts[:, :-1] @ self.fitted["excitation"].T
        return {"background": self._background(step), "excited": excited} | self._weights(step)

    def rates(self, memory: Memory, elapsed: Floats) -> Floats:
        height = self.fitted["shape"]["decay"] * self._left(elapsed)
        rates: Floats = memory["background"] + memory["excited"] * height[:, None]
        return rates

    def curve(self, memory: Memory) -> Memory:
        return {
            name: (memory[name] * memory["weight"]).sum(1, keepdims=True)
            for name in ("background", "excited")
        }

    def total(self, curve: Memory, start: Floats, stop: Floats) -> tuple[Floats, Floats]:
        excited = curve["excited"][:, 0] * (self._left(start) - self._left(stop))
        return curve["background"][:, 0] * (stop - start) + excited, self.rates(curve, stop)[:, 0]
