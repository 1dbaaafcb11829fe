"""Cox regression for recurrent events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np
from scipy.spatial import KDTree
from scipy.special import exprel

from foregraph.arguments import as_list
from foregraph.arrays import Floats, Ints
from foregraph.errors import check_choice, check_range
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.data.steps import Step, Steps
from foregraph.events.models.base import ClassicalModel
from foregraph.events.models.classical.cox_baseline import overlaps
from foregraph.events.models.classical.cox_fitting import DRAWS, CoxFitting, CoxState
from foregraph.events.models.classical.cox_terms import EVENT_NUMBER, CoxTerms, interacting
from foregraph.events.models.landmark.ensemble import BaseRates, Offset
from foregraph.events.process.incidence import Asked, Incidence, Origins
from foregraph.events.process.protocol import Memory
from foregraph.events.process.risk import PATHS
from foregraph.events.process.simulation import Paths

_ALL = slice(None)
_CELLS_AT_ONCE = 4_000_000
_WIDEST_RATIO = 1000  # of a rate to the usual one; an effect that the data do not fix may be vast
_UNBOUNDED = 20.0  # an error whose interval runs from 0 to 1


@dataclass(kw_only=True)
class AndersenGill(ClassicalModel):
    """Cox regression for recurrent events (Andersen and Gill 1982, Ann. Statist. 10:1100).

    λ_k(t) = z_k · λ₀_sk(t) · exp(β_k·x), by partial likelihood, with errors clustered by sequence.
    The baseline λ₀ of each stratum s is fitted afterwards, as a step function. The frailty z is 1
    unless it is asked for, and a forecast then learns each patient's from their own events.

    >>> from foregraph import events
    >>> histories = events.read_histories(*events.simulated_clinic(), covariates="treatment")
    >>> effects = {row.type: row.estimate for row in AndersenGill().fit(histories).coefficients}
    >>> effects["infection"] < -0.5
    True

    Attributes:
        pieces: the most steps in the baseline. Each holds an equal share of the events.
        strata: covariates whose values have baselines of their own. "event-number" gives the model
            of Prentice, Williams and Peterson (1981, Biometrika 68:373).
        max_event_number: later events share this one's stratum.
        clock: "total", or "gap" for the time since the last event of the same type.
        interactions: pairs of covariates, such as "treatment:sex".
        frailty: whether each sequence has a gamma frailty for each type that it can repeat.
    """

    name: ClassVar[str] = "andersen-gill"
    pieces: int = 12
    strata: Sequence[str] = ()
    max_event_number: int = 20
    clock: str = "total"
    interactions: Sequence[str] = ()
    frailty: bool = False

    def __post_init__(self) -> None:
        self.strata, self.interactions = (
            tuple(map(str, as_list(names))) for names in (self.strata, self.interactions)
        )

    @property
    def fitted(self) -> CoxState:
        return cast(CoxState, self.state)

    @property
    def needed_covariates(self) -> list[str]:
        named = [*self.strata, *(name for pair in self.interactions for name in interacting(pair))]
        return [name for name in named if name != EVENT_NUMBER]

    def _terms(self, encoding: Encoding) -> CoxTerms:
        return CoxTerms.of(encoding, self.strata, self.interactions)

    def _learn(self, histories: Histories, encoding: Encoding) -> CoxState:
        check_range("pieces", self.pieces, 1, 1000)
        check_range("max_event_number", self.max_event_number, 1, 1000)
        check_choice("clock", self.clock, ["total", "gap"])
        numbers = self.max_event_number if EVENT_NUMBER in self.strata else 1
        fitting = CoxFitting(self.pieces, numbers, self.clock == "gap", self.frailty, self.seed)
        return fitting.fit(histories, self._terms(encoding))

    def steps(self, histories: Histories) -> Steps:
        """A frailty is learnt from time under observation, so steps then carry two more columns.

        They are the time since the last jump, and the time so far spent out of observation.
        """
        steps = super().steps(histories)
        if not self.frailty:
            return steps
        whole = super().steps(replace(histories, scored_from=histories.entry))
        unseen = whole.time + whole.length - whole.start - whole.exposure
        extra = steps.start - steps.time, steps.running_total(unseen) - unseen
        covariates = np.column_stack([steps.inputs.covariates, *extra])
        return replace(steps, inputs=steps.inputs._replace(covariates=covariates))

    def group_of(self, covariates: Floats) -> Ints:
        """Each row's place among the fitted groups, or their number if it is in none."""
        if not (columns := self._terms(self.encoding).stratifying):
            return np.zeros(len(covariates), int)
        found = KDTree(self.fitted["groups"]).query(covariates[:, columns], 1, 0, 2, 1e-7)[1]
        return np.asarray(found)

    def begin(self, count: int) -> Memory:
        if self.strata or self.frailty or self.clock == "gap":
            names = "age", "ratio", "number", "reset", "seen", "expected", "since", "unseen"
            memory = {name: np.zeros((count, len(self.encoding.types))) for name in names}
            return memory | {"stratum": memory["age"].astype(int)}
        return {"age": np.zeros((count, 1))}

    def advance(self, memory: Memory, step: Step) -> Memory:
        state, counts = self.fitted, step.counts[:, :-1]
        ratio = np.exp(self._terms(self.encoding).design(step.covariates) @ state["effects"])
        after = {"age": step.age[:, None], "ratio": ratio} | self._weights(step)
        if "stratum" not in memory:
            return after
        after = memory | after
        numbers = state["event_numbers"]
        after["number"] = np.minimum(memory["number"] + counts, numbers - 1)
        group = self.group_of(step.covariates)[:, None]
        after["stratum"] = group * numbers + after["number"].astype(int)
        if self.clock == "gap":
            after["reset"] = np.where(counts > 0, after["age"], memory["reset"])
        after["age"] = after["age"] - after["reset"]
        if self.frailty:
            waited, unseen = (
                step.covariates[:, -2:-1] * ~step.jumps[:, None],
                step.covariates[:, -1:],
            )
            until = memory["age"] + step.elapsed[:, None] + waited - (unseen - memory["unseen"])
            lately = overlaps(state["breaks"], memory["since"], until) * self._levels(memory)
            after["expected"] = memory["expected"] + lately.sum(-1)
            after["seen"] = memory["seen"] + counts * (step.since_entry > 0)[:, None]
            after["since"], after["unseen"] = after["age"] + waited, unseen + 0 * ratio
        return after

    @property
    def _baseline(self) -> Floats:
        return self.fitted["baseline"].reshape(-1, *self.fitted["baseline"].shape[-2:])

    def _levels(self, memory: Memory, types: slice = _ALL) -> Floats:
        """[rows, types, pieces]: the rates at a frailty of 1. The memory is of those `types`."""
        slots = np.arange(self._baseline.shape[-1])[types]
        levels: Floats = self._baseline[memory.get("stratum", 0), :, slots]
        return levels * memory["ratio"][..., None]

    def _hazards(
        self, curve: Memory, start: Floats, stop: Floats, types: slice = _ALL
    ) -> tuple[Floats, Floats]:
        """For each of a curve's parts, the intensity's integral and its last value."""
        breaks, levels = self.fitted["breaks"], curve["levels"]
        start, stop = (curve["age"] + elapsed[:, None] for elapsed in (start, stop))
        integral = (overlaps(breaks, start, stop) * levels).sum(-1)
        last = np.take_along_axis(levels, np.searchsorted(breaks, stop)[..., None], -1)[..., 0]
        if not self.frailty:
            return integral, last
        # Given the past, a frailty's mean is (1 + θ · events seen) / (1 + θ · events expected).
        variance = np.maximum(self.fitted["frailty"][types], 1e-12)
        lately = (overlaps(breaks, curve["since"], start) * levels).sum(-1)
        above, below = 1 / variance + curve["seen"], 1 / variance + curve["expected"] + lately
        return above * np.log1p(integral / below), last * above / (below + integral)

    def rates(self, memory: Memory, elapsed: Floats) -> Floats:
        if "stratum" in memory:
            return self._hazards(self.curve(memory), elapsed, elapsed)[1]
        piece = np.searchsorted(self.fitted["breaks"], memory["age"][:, 0] + elapsed)
        rates: Floats = self._baseline[0, piece] * memory["ratio"]
        return rates

    def curve(self, memory: Memory) -> Memory:
        if "stratum" in memory:
            return memory | {"levels": self._levels(memory)}
        # The types share a clock and a stratum, so they can be summed into one part.
        levels = (memory["ratio"] * memory["weight"]) @ self._baseline[0].T
        return {"age": memory["age"], "levels": levels[:, None], "weight": 1 + 0 * memory["age"]}

    def total(self, curve: Memory, start: Floats, stop: Floats) -> tuple[Floats, Floats]:
        integral, last = self._hazards(curve, start, stop)
        return (integral * curve["weight"]).sum(1), (last * curve["weight"]).sum(1)

    @property
    def offset(self) -> Offset | None:
        is_plain = not (self.strata or self.interactions or self.frailty or self.clock == "gap")
        return None if is_plain else self._held_still

    def _held_still(self, origins: Origins) -> BaseRates:
        """The rates that would follow some origins if nothing changed, relative to the usual."""
        now, encoding = Paths.at(self, *origins), self.encoding

        def mean_rates(rows: Ints | slice, types: list[str], edges: Floats) -> Floats:
            edges = np.append(edges[:-1], edges[-2] + encoding.horizon / (len(edges) - 1))
            waited, slots = now.waited[rows], [encoding.types.index(name) for name in types]
            total = np.zeros((len(edges), len(waited)))
            for own in (slice(slot, slot + 1) for slot in slots):
                # A part with one column serves all the types.
                memory = {
                    name: part[rows, own if part.shape[1] > 1 else _ALL]
                    for name, part in now.memory.items()
                }
                curve = memory | {"levels": self._levels(memory, own)}
                hazards = [self._hazards(curve, waited, waited + edge, own)[0] for edge in edges]
                total += (np.array(hazards) * memory["weight"])[..., 0]
            ratios = np.diff(total.T) / np.diff(edges) / self._baseline[..., slots].sum(-1).mean()
            return np.asarray(np.clip(ratios, 1 / _WIDEST_RATIO, _WIDEST_RATIO), np.float32)

        return mean_rates

    def incidence(
        self,
        origins: Origins,
        windows: Sequence[float],
        paths: int = PATHS,
        seed: int = 0,
        asked: Asked | None = None,
    ) -> Incidence:
        """With errors, unless one event changes the covariates of another."""
        found, encoding = super().incidence(origins, windows, paths, seed, asked), self.encoding
        deviations = self.fitted.get("deviations")
        is_coupled = encoding.states or any(term.no_event_yet for term in encoding.terms)
        if deviations is None or is_coupled or (asked and not asked.errors):
            return found
        if self.landmarks and not self.offset:
            return found
        now = Paths.at(self, *origins)
        count = len(now) * len(encoding.types) * DRAWS // _CELLS_AT_ONCE + 1
        blocks = [now[rows] for rows in np.array_split(np.arange(len(now)), count)]
        errors = [[self._errors(block, w, deviations) for w in windows] for block in blocks]
        error = np.concatenate(errors, 1).swapaxes(0, 1)
        # A landmark model takes its offset as known, so its own error may be too small.
        return replace(
            found, error=error if found.error is None else np.maximum(error, found.error)
        )

    def _errors(self, now: Paths, window: float, deviations: Floats) -> Floats:
        """[rows, outcomes] by the delta method, from the draws of each type's cumulative hazard."""
        memory, encoding = now.memory, self.encoding
        curve, ends = memory | {"levels": self._levels(memory)}, (now.waited, now.waited + window)
        hazard = self._hazards(curve, *ends)[0] * now.eligible[:, :-1] + 1e-12
        shares = overlaps(self.fitted["breaks"], *(memory["age"] + t[:, None] for t in ends))
        shares = shares * curve["levels"] + 1e-300
        shares /= shares.sum(-1, keepdims=True)
        design = self._terms(encoding).design(now.covariates)
        terms, pieces = design.shape[1], shares.shape[-1]
        moved = (design @ deviations[:, :terms]).swapaxes(0, 1)
        for piece in range(pieces):
            cell = terms + memory.get("stratum", 0) * pieces + piece
            moved += shares[..., piece, None] * deviations[np.arange(hazard.shape[1]), cell]
        if self.frailty:  # what the past says of the frailty offsets an error in the rate
            moved /= (1 + self.fitted["frailty"] * (memory["expected"] + hazard / 2))[..., None]
        is_terminal = np.isin(encoding.types, encoding.terminal)[:, None]

        def cloglog(each: Floats) -> Floats:
            # As if the types' hazards kept their proportions throughout the window.
            ending = (each * is_terminal).sum(1, keepdims=True) + each * ~is_terminal
            risk = np.minimum(each * exprel(-ending), 1 - 1e-9)
            of_any = (each * memory["weight"][..., None]).sum(1, keepdims=True) + 1e-300
            return np.asarray(np.log(np.concatenate([of_any, -np.log1p(-risk)], 1)))

        step, hazard = 1e-4, hazard[..., None]
        change = (cloglog(hazard * np.exp(step * moved)) - cloglog(hazard)) / step
        return np.asarray(np.minimum(np.sqrt((change**2).mean(-1)), _UNBOUNDED))
