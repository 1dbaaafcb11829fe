"""The cause-specific hazards of every outcome, learnt at landmarks.

A hazard here is that of the first event after an origin, given what was known at the origin. So it
allows for whatever tends to follow: more visits, other diagnoses, laboratory values that worsen.
"""

from collections.abc import Callable
from functools import partial
from typing import TypedDict

import numpy as np

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.data.pooling import is_code
from foregraph.events.models.landmark.features import (
    Features,
    Vocabulary,
    learn_vocabulary,
)
from foregraph.events.models.landmark.hazard import (
    Effort,
    Hazard,
    Sample,
    fit_hazard,
)
from foregraph.events.models.landmark.landmarks import Landmarks, is_settled_at_entry
from foregraph.events.models.landmark.regression import Counts
from foregraph.parallel import job_map
from foregraph.run import log

_FULL = Effort(40_000, 64, 20, 10, screens_codes=True, trees=None)
_ADDITIVE = Effort(12_000, 32, 12, 0)
_LINEAR = Effort(12_000, 32, 0, 0)
_ROWS_OF_ALL_TYPES, _FEWEST_ROWS = 400_000, 4000
_MAIN_TYPES, _MANY_TYPES = 4, 20


class Stepwise(TypedDict):
    """Hazards that step at the same times. Those of first events compete."""

    edges: Floats
    hazards: list[Hazard]


class Ensemble(TypedDict):
    from_entry: bool  # hazards count from entry, and a later origin is a delayed entry
    vocabulary: Vocabulary
    terminal: Stepwise | None  # a hazard for each terminal type
    any_event: Stepwise | None  # where some type is not terminal
    first: dict[str, Stepwise]  # of each other type, and of a terminal event before it
    recurring: dict[str, Stepwise]  # the rate of each type that can recur, among the living


def fit_ensemble(
    histories: Histories,
    encoding: Encoding,
    seed: int,
    is_linear: bool = False,
    trees: int | None = None,
) -> Ensemble:
    fitter, from_entry = _Fitter(histories, encoding, seed), is_settled_at_entry(histories)
    others = [name for name in encoding.types if name not in encoding.terminal and not from_entry]
    rows = int(np.clip(_ROWS_OF_ALL_TYPES / len(encoding.types), _FEWEST_ROWS, _ADDITIVE.rows))
    # What is known at an origin says less about later intervals, so even a line must fade.
    fading = _LINEAR._replace(varying=_ADDITIVE.curved)
    full = fading._replace(rows=_FULL.rows) if is_linear else _FULL._replace(trees=trees)
    lesser = (fading if is_linear else _ADDITIVE)._replace(rows=rows)
    least = lesser if len(others) < _MANY_TYPES else _LINEAR._replace(rows=rows)
    main = _main_types(histories, encoding, others)

    def first_of(name: str) -> Stepwise | None:
        log.info(f"Learning the risks: {others.index(name) + 1} of {len(others)}")
        return fitter.first_of(name, *((full, lesser) if name in main else (lesser, least)))

    # With one type and no death, its first event is the first of any.
    needs_any = others and len(encoding.types) > 1
    groups = [[name] for name in encoding.terminal], [encoding.types] if needs_any else []
    terminal, any_event = job_map(partial(fitter.first_among, effort=full), groups)
    first = dict(zip(others, job_map(first_of, others), strict=True))
    recurring = [name for name in others if name not in encoding.once]
    rates = job_map(partial(fitter.rate_of, effort=least), recurring)
    return Ensemble(
        from_entry=from_entry,
        vocabulary=fitter.vocabulary,
        terminal=terminal,
        any_event=any_event,
        first={name: found for name, found in first.items() if found},
        recurring=dict(zip(recurring, rates, strict=True)),
    )


class _Fitter:
    """One landmark data set and its features, which all the hazards share."""

    def __init__(self, histories: Histories, encoding: Encoding, seed: int) -> None:
        self.histories, self.encoding, self.seed = histories, encoding, seed
        self.data = data = Landmarks.of(histories, np.random.default_rng(seed))
        self.vocabulary = learn_vocabulary(histories)
        self.features = Features.at(data.origins, encoding.design(*data.origins), self.vocabulary)
        self.everyone, self.eligible = np.arange(len(data)), encoding.eligible(*data.origins)
        self.death = data.waits(histories.is_terminal)

    def _events_of(self, names: list[str]) -> Bools:
        return np.isin(self.histories.types, names)[self.histories.events.type]

    def first_among(self, causes: list[list[str]], effort: Effort) -> Stepwise | None:
        """The hazards of competing causes, each of which is the first of some types."""
        waits = [(self.data.waits(self._events_of(names)), effort) for names in causes]
        return self._competing(None, self.everyone, waits) if causes else None

    def first_of(self, name: str, effort: Effort, on_death: Effort) -> Stepwise | None:
        """The hazards of a type and of death before it; None if nobody was at risk of it."""
        own = self.data.waits(self._events_of([name]))
        rows, causes = (
            np.flatnonzero(self.eligible[:, self.encoding.types.index(name)]),
            [(own, effort)],
        )
        if self.encoding.terminal:
            causes.append((np.where(self.death < own, self.death, np.inf), on_death))
        return self._competing(name, rows, causes) if len(rows) else None

    def rate_of(self, name: str, effort: Effort) -> Stepwise:
        data, chosen = self.data, self._events_of([name])
        own = data.waits(chosen)
        # Unlike first events, these go on for as long as follow-up does.
        edges = np.unique(np.r_[data.edges(own)[:-1:2], data.edges(data.followed)[4::3], np.inf])
        counted = partial(data.all_events, edges=edges, chosen=chosen)
        return Stepwise(edges=edges, hazards=[self._fit(name, self.everyone, own, counted, effort)])

    def _competing(
        self, name: str | None, rows: Ints, causes: list[tuple[Floats, Effort]]
    ) -> Stepwise:
        first, at_risk = np.min([waits for waits, _ in causes], 0), np.full(len(self.data), np.inf)
        at_risk[rows] = first[rows]
        edges = self.data.edges(at_risk)
        counted = partial(self.data.first_events, edges=edges, rival=first)
        hazards = [
            self._fit(name, rows, w, partial(counted, own=w), effort) for w, effort in causes
        ]
        return Stepwise(edges=edges, hazards=hazards)

    def _fit(
        self,
        name: str | None,
        rows: Ints,
        waits: Floats,
        counted: Callable[[Ints], Counts],
        effort: Effort,
    ) -> Hazard:
        rows, weight = _case_cohort(rows, np.isfinite(waits[rows]), effort.rows, self.seed)
        counts = Counts(*(part * weight[:, None] for part in counted(rows)))
        sample = Sample(rows, counts, np.unique(self.data.cluster[rows], return_inverse=True)[1])
        return fit_hazard(self.features, name, sample, effort, self.seed)


def _main_types(histories: Histories, encoding: Encoding, others: list[str]) -> list[str]:
    """The named outcomes, or else a few: words before numbered codes, and the commonest first."""
    sizes = np.bincount(histories.events.type, minlength=len(histories.types))
    counts = dict(zip(histories.types, sizes, strict=True))
    ranked = sorted(others, key=lambda name: (is_code(name), -counts[name]))
    if len(others) > _MAIN_TYPES:
        ranked = [name for name in ranked if not is_code(name)]
    return encoding.outcomes or ranked[:_MAIN_TYPES]


def _case_cohort(rows: Ints, is_case: Bools, most: int, seed: int) -> tuple[Ints, Floats]:
    """At `most` rows, up to half of them with the event, and their sampling weights."""
    if len(rows) <= most:
        return rows, np.ones(len(rows))
    rng, cases, rest = np.random.default_rng(seed), rows[is_case], rows[~is_case]
    count = min(len(cases), max(most // 2, most * len(cases) // len(rows)))
    chosen = np.r_[rng.permutation(cases)[:count], rng.permutation(rest)[: most - count]]
    ratio = len(rest) / max(most - count, 1) * (count / len(cases) if count else 1)
    order = np.argsort(chosen)
    return chosen[order], np.where(order < count, 1, ratio)
