"""Risks, expected counts and waits from the hazards of a landmark ensemble."""

from typing import NamedTuple

import numpy as np

from foregraph.arrays import Floats
from foregraph.events.data.encoding import Encoding
from foregraph.events.models.landmark.ensemble import BaseRates, Ensemble, Offset, Stepwise
from foregraph.events.models.landmark.features import Features
from foregraph.events.models.landmark.hazard import Rates, predict_hazard
from foregraph.events.models.landmark.regression import by_row
from foregraph.events.process.incidence import Asked, Incidence, Origins
from foregraph.graph.compiled import kernel
from foregraph.parallel import job_map, stop_if_cancelled

_ORIGINS_AT_ONCE = 4096


@kernel
def _while_surviving(
    edges: Floats, begun: Floats, total: Floats, rates: Floats, times: Floats
) -> Floats:
    """[times, origins]: ∫ rate(u) S(u) du up to some rising times, where S' = -total · S."""
    found = np.empty((len(times), len(total)))
    for row in range(len(total)):
        interval, now, survival, integral = 0, 0.0, 1.0, 0.0
        for place, time in enumerate(times):
            while now < time:
                end = edges[interval + 1] - begun[row]
                if end > now:
                    hazard = max(float(total[row, interval]), 1e-100)
                    ending = -survival * np.expm1(-hazard * (min(end, time) - now))
                    integral += ending * rates[row, interval] / hazard
                    now, survival = min(end, time), survival - ending
                interval += end <= time
            found[place, row] = integral
    return found


class _Known(NamedTuple):
    """What the hazards are told of some origins."""

    features: Features
    begun: Floats  # how long their clock has run
    base_rates: BaseRates | None


class _Curves:
    """Competing hazards at some origins, from a time `begun` on their clock.

    Results are [windows, origins].
    """

    def __init__(self, stepwise: Stepwise, known: _Known) -> None:
        features, begun, base_rates = known
        self.edges, self.begun = stepwise["edges"], begun
        count = len(self.edges) - 1
        self.causes: list[Rates] = [predict_hazard(h, features, count) for h in stepwise["hazards"]]
        if base_rates:
            bases = (base_rates(slice(None), types, self.edges) for types in stepwise["causes"])
            self.causes = [own.times(base) for own, base in zip(self.causes, bases, strict=True)]
        self.total: Floats = np.sum([cause.rates for cause in self.causes], 0)

    def _integral(self, rates: Floats, windows: Floats) -> Floats:
        times, place = np.unique(windows, return_inverse=True)
        return _while_surviving(self.edges, self.begun, self.total, rates, times)[place]

    def time_lived(self, windows: Floats) -> Floats:
        """The expected time before any cause."""
        return self._integral(np.ones_like(self.total), windows)

    def incidence(self, causes: slice, windows: Floats) -> Floats:
        """Aalen and Johansen's formula, which is exact for hazards that are constant in pieces."""
        rates = np.sum([cause.rates for cause in self.causes[causes]], 0)
        return np.minimum(self._integral(rates, windows), 1)

    def _own_edges(self) -> Floats:
        """[origins or 1, edges], on each origin's clock."""
        return np.maximum(self.edges - (self.begun[:, None] if self.begun.any() else [[0]]), 0)

    def error(self, causes: slice, windows: Floats) -> Floats:
        """Of the log of some causes' cumulative hazard."""
        edges, own = self._own_edges(), self.causes[causes]
        lengths = [np.diff(np.minimum(edges, window)).astype(np.float32) for window in windows]
        rates = np.sum([cause.rates for cause in own], 0)
        deviation = np.sqrt(sum(cause.variances(lengths) for cause in own))
        return np.asarray(deviation / np.array([by_row(rates * each) for each in lengths]))

    def quantiles(self, shares: Floats) -> Floats:
        """[origins, shares]: of the wait for any cause."""
        edges = np.broadcast_to(self._own_edges(), (len(self.total), len(self.edges)))
        each, wanted = self.total[:, :-1] * np.diff(edges[:, :-1]), -np.log1p(-shares)
        before = np.pad(np.cumsum(each, 1), [(0, 0), (1, 0)])
        own = np.arange(len(each))[:, None], (before[:, 1:, None] <= wanted).sum(1)
        return np.asarray(edges[own] + (wanted - before[own]) / self.total[own])


def _known(
    ensemble: Ensemble, encoding: Encoding, origins: Origins, offset: Offset | None
) -> _Known:
    histories, sequence, time = origins
    start = histories.entry[sequence] if ensemble["from_entry"] else time
    vocabulary = ensemble["vocabulary"]
    features = Features.at(origins._replace(time=start), encoding.design(*origins), vocabulary)
    return _Known(features, np.asarray(time - start, float), offset and offset(origins))


def _parts(origins: Origins) -> list[slice]:
    """Of one size, and small enough for their columns to stay in the processor's cache."""
    count = len(origins.time)
    size = -(-count // -(-count // _ORIGINS_AT_ONCE))
    return [slice(start, start + size) for start in range(0, count, size)]


def landmark_incidence(
    ensemble: Ensemble,
    encoding: Encoding,
    origins: Origins,
    windows: Floats,
    asked: Asked | None = None,
    offset: Offset | None = None,
) -> Incidence:
    """What was not `asked` for may be NaN. The `offset` is that of the fit."""
    found = np.full((3, encoding.slots, len(windows), len(origins.time)), np.nan)
    wanted = asked or Asked(range(encoding.slots), errors=True, counts=len(windows))

    def fill(part: slice) -> None:
        own = origins.select(part).alone()
        known = _known(ensemble, encoding, own, offset)
        _incidence(ensemble, encoding, own, known, windows, wanted, found[..., part])

    job_map(fill, _parts(origins))
    return Incidence(*found.transpose(0, 3, 2, 1))


def _incidence(
    ensemble: Ensemble,
    encoding: Encoding,
    origins: Origins,
    known: _Known,
    windows: Floats,
    asked: Asked,
    found: Floats,
) -> None:
    """Fill in the fields of `Incidence`, each of which is [outcomes, windows, origins]."""
    risk, count, error = found
    eligible, counted = encoding.eligible(*origins).T, windows[: asked.counts]
    # The risk of any event rests on those of all the types.
    reach = [
        len(windows) if {0, column}.intersection(asked.outcomes) else asked.counts
        for column in range(encoding.slots)
    ]

    def record(column: int, curves: _Curves, causes: slice) -> None:
        risk[column, : reach[column]] = curves.incidence(causes, windows[: reach[column]])
        if asked.errors and column in asked.outcomes:
            error[column] = curves.error(causes, windows)

    ending = _Curves(ensemble["terminal"], known) if ensemble["terminal"] else None
    count[:, : asked.counts] = 0
    for column, name in enumerate(encoding.types, 1):
        if not reach[column]:
            continue
        stop_if_cancelled()
        own = known._replace(features=known.features.for_type(name))
        if ending and name in encoding.terminal:
            cause = encoding.terminal.index(name)
            record(column, ending, slice(cause, cause + 1))
        elif stepwise := ensemble["first"].get(name):
            record(column, _Curves(stepwise, own), slice(1))
        else:
            risk[column] = error[column] = 0
        risk[column] *= eligible[column - 1]
        if asked.counts and (stepwise := ensemble["recurring"].get(name)):
            rates = _Curves(stepwise, own).total
            for place, window in enumerate(counted):
                cuts = np.minimum(stepwise["edges"], window)
                lived = ending.time_lived(cuts).T if ending else cuts
                count[column, place] = by_row(rates * np.diff(lived))
    if reach[0]:
        record(0, _Curves(_any_event(ensemble), known), slice(None))
        # The hazards were learnt apart, and the risk of any event must agree with its types'.
        each = risk[1:, : reach[0]]
        fatal = each[[encoding.types.index(name) for name in encoding.terminal]].sum(0)
        least = np.minimum(np.maximum(each.max(0), fatal), 1)
        risk[0, : reach[0]] = np.clip(risk[0, : reach[0]], least, each.sum(0))
    totals = count[:, : asked.counts]
    totals[1:] = np.maximum(totals[1:], risk[1:, : asked.counts])
    totals[0] = totals[1:].sum(0)


def _any_event(ensemble: Ensemble) -> Stepwise:
    return ensemble["any_event"] or ensemble["terminal"] or next(iter(ensemble["first"].values()))


def landmark_waits(
    ensemble: Ensemble,
    encoding: Encoding,
    origins: Origins,
    quantiles: Floats,
    offset: Offset | None = None,
) -> Floats:
    """[origins, quantiles] of the wait for an event; NaN past the longest follow-up fitted."""

    def waits_of(part: slice) -> Floats:
        known = _known(ensemble, encoding, origins.select(part).alone(), offset)
        return _Curves(_any_event(ensemble), known).quantiles(quantiles)

    waits = np.vstack(job_map(waits_of, _parts(origins)))
    can_happen = encoding.eligible(*origins)[:, :-1].any(1, keepdims=True)
    return np.where((waits <= encoding.horizon) & can_happen, waits, np.nan)
