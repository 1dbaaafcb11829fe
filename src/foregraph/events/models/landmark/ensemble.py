"""The cause-specific hazards of every outcome, learnt at landmarks.

A hazard here is that of the first event after an origin, given what was known at the origin. So it
allows for whatever tends to follow: more visits, other diagnoses, laboratory values that worsen.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import call
from typing import Any, NamedTuple, TypedDict

import numpy as np

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import ANY_EVENT, Histories
from foregraph.events.data.pooling import is_code
from foregraph.events.models.landmark.basis import Terms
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
from foregraph.events.process.incidence import Origins
from foregraph.parallel import job_map
from foregraph.run import log

_FULL = Effort(40_000, 64, Terms(curved=20, interacting=10, varying=20), True, trees=None)
_ADDITIVE = Effort(12_000, 32, Terms(curved=12, varying=12))
# What is known at an origin says less about later intervals, so even a line must fade.
_FADING = Effort(12_000, 32, Terms(varying=12))
_LINEAR = Effort(12_000, 32, Terms())
# Past six main types, each one's hazard gets less. Rows do more for it than curves or trees.
_LEANER = Effort(40_000, 64, Terms(curved=8, interacting=6, varying=20), True, 20, tree_rows=3000)
_FEW_MAIN_TYPES = 6
# Rows are shared out among the types, and again among the main ones.
_ROWS_OF_ALL_TYPES, _FEWEST_ROWS, _ROWS_OF_MAIN_TYPES = 400_000, 4000, 500_000
_MAIN_TYPES, _MANY_TYPES = 4, 20

# Another model's mean rate of some types, for some rows of its origins, between some edges.
BaseRates = Callable[[Ints | slice, list[str], Floats], Floats]
Offset = Callable[[Origins], BaseRates]


class Stepwise(TypedDict):
    """Hazards that step at the same times. Those of first events compete."""

    edges: Floats
    causes: list[list[str]]  # the types of each hazard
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
    offset: Offset | None = None,
) -> Ensemble:
    """With an `offset`, each hazard is learnt as a multiple of another model's."""
    fitter, from_entry = _Fitter(histories, encoding, seed, offset), is_settled_at_entry(histories)
    others = [name for name in encoding.types if name not in encoding.terminal and not from_entry]
    main = _main_types(histories, encoding, others)
    rows = int(np.clip(_ROWS_OF_ALL_TYPES / len(encoding.types), _FEWEST_ROWS, _ADDITIVE.rows))
    main_rows = int(np.clip(_ROWS_OF_MAIN_TYPES / max(len(main), 1), _ADDITIVE.rows, _FULL.rows))
    full = _FADING._replace(rows=_FULL.rows) if is_linear else _FULL._replace(trees=trees)
    of_main = full
    if len(main) > _FEW_MAIN_TYPES and not is_linear:
        of_main = _LEANER if trees is None else _LEANER._replace(trees=trees)
    of_main = of_main._replace(rows=main_rows)
    lesser = (_FADING if is_linear else _ADDITIVE)._replace(rows=rows)
    least = lesser if len(others) < _MANY_TYPES else _LINEAR._replace(rows=rows)

    def of_type(name: str) -> tuple[Stepwise | None, Stepwise | None]:
        log.info(f"Learning the risks: {others.index(name) + 1} of {len(others)}")
        efforts = (of_main, lesser) if name in main else (lesser, least)
        own = fitter.data.waits(histories.rows_of(name))
        rate = None if name in encoding.once else fitter.rate_of(name, own, least)
        return fitter.first_of(name, own, *efforts), rate

    # With one type and no death, its first event is the first of any.
    needs_any = others and len(encoding.types) > 1
    others.sort(key=lambda name: name not in main)  # so that no long job comes last
    jobs: list[Callable[[], Any]] = [
        partial(fitter.first_among, [[name] for name in encoding.terminal], full),
        partial(fitter.first_among, [encoding.types] if needs_any else [], of_main),
        *(partial(of_type, name) for name in others),
    ]
    terminal, any_event, *found = job_map(call, jobs)
    by_type = dict(zip(others, found, strict=True))
    return Ensemble(
        from_entry=from_entry,
        vocabulary=fitter.vocabulary,
        terminal=terminal,
        any_event=any_event,
        first={name: first for name, (first, _) in by_type.items() if first},
        recurring={name: rate for name, (_, rate) in by_type.items() if rate},
    )


class _Cause(NamedTuple):
    types: list[str]
    waits: Floats  # from each origin to the first of them
    effort: Effort


class _Fitter:
    """One landmark data set and its features, which all the hazards share."""

    def __init__(
        self, histories: Histories, encoding: Encoding, seed: int, offset: Offset | None
    ) -> None:
        self.histories, self.encoding, self.seed = histories, encoding, seed
        self.data = data = Landmarks.of(histories, np.random.default_rng(seed))
        self.vocabulary = learn_vocabulary(histories)
        self.features = Features.at(data.origins, encoding.design(*data.origins), self.vocabulary)
        self.everyone, self.eligible = np.ones(len(data), bool), encoding.eligible(*data.origins)
        self.base_rates = offset and offset(data.origins)
        self.death = data.waits(np.flatnonzero(histories.is_terminal))
        # Unlike first events, recurrent ones go on for as long as follow-up does.
        self.late_edges = np.append(data.edges(data.followed)[4::3], np.inf)

    def first_among(self, causes: list[list[str]], effort: Effort) -> Stepwise | None:
        """The hazards of competing causes, each of which is the first of some types."""
        types, codes = self.histories.types, self.histories.events.type
        waits = (self.data.waits(np.flatnonzero(np.isin(types, names)[codes])) for names in causes)
        found = [_Cause(names, own, effort) for names, own in zip(causes, waits, strict=True)]
        return self._competing(None, self.everyone, found) if causes else None

    def first_of(self, name: str, own: Floats, effort: Effort, on_death: Effort) -> Stepwise | None:
        """The hazards of a type and of death before it; None if nobody was at risk of it."""
        is_at_risk = self.eligible[:, self.encoding.types.index(name)]
        causes = [_Cause([name], own, effort)]
        if terminal := self.encoding.terminal:
            causes.append(
                _Cause(terminal, np.where(self.death < own, self.death, np.inf), on_death)
            )
        return self._competing(name, is_at_risk, causes) if is_at_risk.any() else None

    def rate_of(self, name: str, own: Floats, effort: Effort) -> Stepwise:
        edges = np.union1d(self.data.edges(own)[:-1:2], self.late_edges)
        counted = partial(self.data.all_events, chosen=self.histories.rows_of(name))
        hazard = self._fit(name, self.everyone, _Cause([name], own, effort), edges, counted)
        return Stepwise(edges=edges, causes=[[name]], hazards=[hazard])

    def _competing(self, name: str | None, is_at_risk: Bools, causes: list[_Cause]) -> Stepwise:
        first = reduce(np.minimum, [cause.waits for cause in causes])
        edges = self.data.edges(np.where(is_at_risk, first, np.inf))
        counted = partial(self.data.first_events, rival=first)
        hazards = [
            self._fit(name, is_at_risk, cause, edges, partial(counted, own=cause.waits))
            for cause in causes
        ]
        return Stepwise(edges=edges, causes=[cause.types for cause in causes], hazards=hazards)

    def _fit(
        self,
        name: str | None,
        is_at_risk: Bools,
        cause: _Cause,
        edges: Floats,
        counted: Callable[[Ints, Floats], Counts],
    ) -> Hazard:
        types, waits, effort = cause
        rows, weight = _case_cohort(is_at_risk, waits < np.inf, effort.rows, self.seed)
        events, exposure = counted(rows, edges)
        if self.base_rates:
            exposure = exposure * self.base_rates(rows, types, edges)
        counts = Counts(*((x * weight[:, None]).astype(np.float32) for x in (events, exposure)))
        cluster = np.cumsum(np.diff(self.data.cluster[rows], prepend=-1) > 0) - 1
        features = self.features.select(rows, effort.screens_codes).for_type(name)
        return fit_hazard(Sample(features, counts, cluster), effort, self.seed)


def _main_types(histories: Histories, encoding: Encoding, others: list[str]) -> list[str]:
    """The named outcomes, or else a few: words before numbered codes, and the commonest first."""
    sizes = np.bincount(histories.events.type, minlength=len(histories.types))
    counts = dict(zip(histories.types, sizes, strict=True))
    ranked = sorted(others, key=lambda name: (is_code(name), -counts[name]))
    if len(others) > _MAIN_TYPES:
        ranked = [name for name in ranked if not is_code(name)]
    return [name for name in encoding.outcomes if name != ANY_EVENT] or ranked[:_MAIN_TYPES]


def _case_cohort(is_at_risk: Bools, is_case: Bools, most: int, seed: int) -> tuple[Ints, Floats]:
    """At `most` rows, up to half of them with the event, and their sampling weights."""
    if (size := int(np.count_nonzero(is_at_risk))) <= most:
        return np.flatnonzero(is_at_risk), np.ones(size)
    cases, rest = np.flatnonzero(is_at_risk & is_case), np.flatnonzero(is_at_risk & ~is_case)
    count = min(len(cases), max(most // 2, most * len(cases) // size))
    draw = partial(np.random.default_rng(seed).choice, replace=False, shuffle=False)
    chosen = np.append(draw(cases, count), draw(rest, min(most - count, len(rest))))
    ratio = len(rest) / max(most - count, 1) * (count / len(cases) if count else 1)
    order = np.argsort(chosen)
    return chosen[order], np.where(order < count, 1, ratio)
