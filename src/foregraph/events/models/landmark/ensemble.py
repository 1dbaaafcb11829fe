"""Cumulative incidence from cause-specific hazards that were learnt at landmarks.

A hazard here is that of the first event after an origin, given what was known at the origin. So it
allows for whatever tends to follow: more visits, other diagnoses, laboratory values that worsen.
"""

import re
from functools import partial
from typing import TypedDict

import numpy as np

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.models.landmark.features import (
    Features,
    Vocabulary,
    learn_vocabulary,
)
from foregraph.events.models.landmark.hazard import (
    Effort,
    Hazard,
    Rates,
    Sample,
    fit_hazard,
    predict_hazard,
)
from foregraph.events.models.landmark.landmarks import Landmarks, is_settled_at_entry
from foregraph.events.models.landmark.regression import Counts
from foregraph.events.process.incidence import Incidence, Origins
from foregraph.parallel import job_map
from foregraph.run import log

_FULL = Effort(40_000, 64, 20, 10, screens_codes=True, trees=None)
_ADDITIVE = Effort(12_000, 32, 12, 0)
_LINEAR = Effort(12_000, 32, 0, 0)
_ROWS_OF_ALL_TYPES, _FEWEST_ROWS = 400_000, 4000
_MAIN_TYPES = 4
_ORIGINS_AT_ONCE = 10_000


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
    data = Landmarks.of(histories, np.random.default_rng(seed))
    vocabulary = learn_vocabulary(histories)
    features = Features.at(data.origins, encoding.design(*data.origins), vocabulary)
    from_entry, everyone = is_settled_at_entry(histories), np.arange(len(data))
    others = [name for name in encoding.types if name not in encoding.terminal and not from_entry]
    rows = max(_ROWS_OF_ALL_TYPES // len(encoding.types), _FEWEST_ROWS)
    full = _LINEAR._replace(rows=_FULL.rows) if is_linear else _FULL._replace(trees=trees)
    lesser = (_LINEAR if is_linear else _ADDITIVE)._replace(rows=min(rows, _ADDITIVE.rows))
    main = _main_types(histories, encoding, others)
    death, never = data.waits(histories.is_terminal), np.full(len(data), np.inf)
    eligible = encoding.eligible(*data.origins)

    def of_type(name: str) -> Bools:
        return np.asarray(histories.events.type == histories.types.index(name))

    def fit(
        name: str | None, rows: Ints, waits: Floats, outcomes: "partial[Counts]", effort: Effort
    ) -> Hazard:
        rows, weight = _case_cohort(rows, np.isfinite(waits[rows]), effort.rows, seed)
        counts = Counts(*(part * weight[:, None] for part in outcomes(rows)))
        sample = Sample(rows, counts, np.unique(data.cluster[rows], return_inverse=True)[1])
        return fit_hazard(features, name, sample, effort, seed)

    def competing(name: str | None, rows: Ints, causes: list[tuple[Floats, Effort]]) -> Stepwise:
        first = np.min([waits for waits, _ in causes], 0)
        edges = data.edges(np.where(np.isin(everyone, rows), first, never))
        return Stepwise(
            edges=edges,
            hazards=[
                fit(
                    name,
                    rows,
                    waits,
                    partial(data.first_events, edges=edges, own=waits, rival=first),
                    effort,
                )
                for waits, effort in causes
            ],
        )

    def first_of(name: str) -> Stepwise | None:
        log.info(f"Learning the risk of {name}")
        own, rows = data.waits(of_type(name)), everyone[eligible[:, encoding.types.index(name)]]
        causes = [(own, full if name in main else lesser)]
        if encoding.terminal:
            rival = (
                lesser if name in main or len(others) < 20 else _LINEAR._replace(rows=lesser.rows)
            )
            causes.append((np.where(death < own, death, np.inf), rival))
        return competing(name, rows, causes) if len(rows) else None

    def rate_of(name: str) -> Stepwise:
        own = data.waits(of_type(name))
        edges = np.unique(np.r_[data.edges(own)[:-1:2], data.edges(data.followed)[4::3], np.inf])
        outcomes = partial(data.all_events, edges=edges, chosen=of_type(name))
        return Stepwise(edges=edges, hazards=[fit(name, everyone, own, outcomes, lesser)])

    def overall(causes: list[Floats]) -> Stepwise | None:
        return competing(None, everyone, [(waits, full) for waits in causes]) if causes else None

    # With one type and no death, its first event is the first of any.
    has_any = len(others) + bool(encoding.terminal) > 1 and others
    anything = [data.waits(np.ones(len(histories.visit), bool))] if has_any else []
    terminal, any_event = job_map(
        overall, [[data.waits(of_type(n)) for n in encoding.terminal], anything]
    )
    first = dict(zip(others, job_map(first_of, others), strict=True))
    recurring = [name for name in others if name not in encoding.once]
    return Ensemble(
        from_entry=from_entry,
        vocabulary=vocabulary,
        terminal=terminal,
        any_event=any_event,
        first={name: found for name, found in first.items() if found},
        recurring=dict(zip(recurring, job_map(rate_of, recurring), strict=True)),
    )


def _main_types(histories: Histories, encoding: Encoding, others: list[str]) -> list[str]:
    """The named outcomes, or else a few: words before numbered codes, and the commonest first."""
    counts = dict(
        zip(
            histories.types,
            np.bincount(histories.events.type, minlength=len(histories.types)),
            strict=True,
        )
    )
    is_code = {name: bool(re.search(r"\d|\*$", name)) for name in others}
    ranked = sorted(others, key=lambda name: (is_code[name], -counts[name]))
    if len(others) > _MAIN_TYPES:
        ranked = [name for name in ranked if not is_code[name]]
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


class _Curves:
    """Competing hazards at some origins, from a time `begun` on their clock."""

    def __init__(self, stepwise: Stepwise, features: Features, begun: Floats) -> None:
        self.edges = np.maximum(stepwise["edges"] - begun[:, None], 0)
        count = len(stepwise["edges"]) - 1
        self.causes: list[Rates] = [predict_hazard(h, features, count) for h in stepwise["hazards"]]
        self.total: Floats = np.sum([cause.rates for cause in self.causes], 0)

    def lengths(self, window: Floats | float) -> Floats:
        return np.diff(np.minimum(self.edges, np.reshape(window, (-1, 1))))

    def survival(self, window: Floats | float) -> Floats:
        return np.asarray(np.exp(-np.vecdot(self.total, self.lengths(window))))

    def incidence(self, cause: int, window: float) -> Floats:
        """Aalen and Johansen's formula, which is exact for hazards that are constant in pieces."""
        each = self.total * self.lengths(window)
        ending = np.exp(each - np.cumsum(each, 1)) * -np.expm1(-each)
        return np.asarray(np.vecdot(ending, self.causes[cause].rates / self.total))

    def error(self, causes: slice, window: float) -> Floats:
        """Of the log of some causes' cumulative hazard."""
        lengths, own = self.lengths(window), self.causes[causes]
        deviation = np.sqrt(sum(cause.variance(lengths) for cause in own))
        return np.asarray(deviation / sum(np.vecdot(cause.rates, lengths) for cause in own))

    def quantiles(self, shares: Floats) -> Floats:
        """[origins, shares]: of the wait for any cause."""
        each, wanted = self.total[:, :-1] * np.diff(self.edges[:, :-1]), -np.log1p(-shares)
        before = np.pad(np.cumsum(each, 1), [(0, 0), (1, 0)])
        own = np.arange(len(each))[:, None], (before[:, 1:, None] <= wanted).sum(1)
        return np.asarray(self.edges[own] + (wanted - before[own]) / self.total[own])


def _features(ensemble: Ensemble, encoding: Encoding, origins: Origins) -> tuple[Features, Floats]:
    """And how long the hazards' clock has run at each origin."""
    histories, sequence, time = origins
    start = histories.entry[sequence] if ensemble["from_entry"] else time
    vocabulary = ensemble["vocabulary"]
    features = Features.at(origins._replace(time=start), encoding.design(*origins), vocabulary)
    return features, time - start


def _in_parts(origins: Origins) -> list[Origins]:
    starts = range(0, len(origins.time), _ORIGINS_AT_ONCE)
    parts = [slice(start, start + _ORIGINS_AT_ONCE) for start in starts]
    return [Origins(origins.histories, origins.sequence[p], origins.time[p]) for p in parts]


def landmark_incidence(
    ensemble: Ensemble, encoding: Encoding, origins: Origins, windows: Floats
) -> Incidence:
    parts = job_map(partial(_incidence, ensemble, encoding, windows), _in_parts(origins))
    return Incidence(*np.concatenate(parts, 1))


def _incidence(ensemble: Ensemble, encoding: Encoding, windows: Floats, origins: Origins) -> Floats:
    features, begun = _features(ensemble, encoding, origins)
    risk, count, error = found = np.zeros((3, len(begun), len(windows), encoding.slots))
    column = {name: 1 + index for index, name in enumerate(encoding.types)}

    def record(index: int, curves: _Curves, cause: int) -> None:
        for place, window in enumerate(windows):
            risk[:, place, index] = curves.incidence(cause, window)
            error[:, place, index] = curves.error(slice(cause, cause + 1), window)

    ending = _Curves(ensemble["terminal"], features, begun) if ensemble["terminal"] else None
    for cause, name in enumerate(encoding.terminal if ending else []):
        assert ending is not None
        record(column[name], ending, cause)
    for name, stepwise in ensemble["first"].items():
        record(column[name], _Curves(stepwise, features, begun), 0)
    for name, stepwise in ensemble["recurring"].items():
        rate = _Curves(stepwise, features, begun)
        for place, window in enumerate(windows):
            cuts, alive = np.minimum(stepwise["edges"], window), 1.0
            if ending:
                points = np.interp(np.arange(0, len(cuts) - 0.75, 0.5), range(len(cuts)), cuts)
                each = np.column_stack([ending.survival(point) for point in points])
                alive = (each[:, :-1:2] + 4 * each[:, 1::2] + each[:, 2::2]) / 6  # Simpson's rule
            count[:, place, column[name]] = (rate.total * alive) @ np.diff(cuts)
    risk[..., 1:] *= encoding.eligible(*origins)[:, None, :-1]
    anything = _Curves(_any_event(ensemble), features, begun)
    # The hazards were learnt apart, and the risk of any event must agree with those of its types.
    fatal = risk[..., [column[name] for name in encoding.terminal]].sum(-1)
    least, most = np.maximum(risk.max(-1), fatal), risk.sum(-1)
    for place, window in enumerate(windows):
        risk[:, place, 0] = np.clip(1 - anything.survival(window), least[:, place], most[:, place])
        error[:, place, 0] = anything.error(slice(None), window)
    np.maximum(count, risk, out=count)
    count[..., 0] = count[..., 1:].sum(-1)
    return found


def _any_event(ensemble: Ensemble) -> Stepwise:
    return ensemble["any_event"] or ensemble["terminal"] or next(iter(ensemble["first"].values()))


def landmark_waits(
    ensemble: Ensemble, encoding: Encoding, origins: Origins, quantiles: Floats
) -> Floats:
    """[origins, quantiles] of the wait for an event; NaN past the longest follow-up fitted."""
    parts = (_features(ensemble, encoding, part) for part in _in_parts(origins))
    waits = np.vstack([_Curves(_any_event(ensemble), *part).quantiles(quantiles) for part in parts])
    can_happen = encoding.eligible(*origins)[:, :-1].any(1, keepdims=True)
    return np.where((waits <= encoding.horizon) & can_happen, waits, np.nan)
