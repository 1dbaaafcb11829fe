"""Risks, expected counts and waits from the hazards of a landmark ensemble."""

from functools import partial

import numpy as np

from foregraph.arrays import Floats
from foregraph.events.data.encoding import Encoding
from foregraph.events.models.landmark.ensemble import Ensemble, Stepwise
from foregraph.events.models.landmark.features import Features
from foregraph.events.models.landmark.hazard import Rates, predict_hazard
from foregraph.events.process.incidence import Incidence, Origins
from foregraph.parallel import job_map

_ORIGINS_AT_ONCE = 10_000


class _Curves:
    """Competing hazards at some origins, from a time `begun` on their clock."""

    def __init__(self, stepwise: Stepwise, features: Features, begun: Floats) -> None:
        self.edges = np.maximum(stepwise["edges"] - begun[:, None], 0)
        count = len(stepwise["edges"]) - 1
        self.causes: list[Rates] = [predict_hazard(h, features, count) for h in stepwise["hazards"]]
        self.total: Floats = np.sum([cause.rates for cause in self.causes], 0)

    def lengths(self, window: Floats | float) -> Floats:
        return np.asarray(np.diff(np.minimum(self.edges, np.reshape(window, (-1, 1)))))

    def survival(self, window: Floats | float) -> Floats:
        return np.asarray(np.exp(-np.vecdot(self.total, self.lengths(window))))

    def time_lived(self, cuts: Floats) -> Floats:
        """[origins, intervals]: the expected time before any cause, between some times."""
        each = self.total[:, :-1] * np.diff(self.edges[:, :-1])
        reached = np.exp(-np.pad(np.cumsum(each, 1), [(0, 0), (1, 0)])) / self.total
        # Cuts past the window's end are all alike.
        times, place = np.unique(cuts, return_inverse=True)
        means = [np.vecdot(reached, -np.expm1(-self.total * self.lengths(t))) for t in times]
        return np.diff(np.column_stack(means)[:, place])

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
    """The fields of `Incidence`, stacked."""
    features, begun = _features(ensemble, encoding, origins)
    risk, count, error = found = np.zeros((3, len(begun), len(windows), encoding.slots))
    column = {name: 1 + index for index, name in enumerate(encoding.types)}

    def record(name: str, curves: _Curves, cause: int) -> None:
        for place, window in enumerate(windows):
            risk[:, place, column[name]] = curves.incidence(cause, window)
            error[:, place, column[name]] = curves.error(slice(cause, cause + 1), window)

    ending = None
    if ensemble["terminal"]:
        ending = _Curves(ensemble["terminal"], features, begun)
        for cause, name in enumerate(encoding.terminal):
            record(name, ending, cause)
    for name, stepwise in ensemble["first"].items():
        record(name, _Curves(stepwise, features, begun), 0)
    for name, stepwise in ensemble["recurring"].items():
        rates = _Curves(stepwise, features, begun).total
        for place, window in enumerate(windows):
            cuts = np.minimum(stepwise["edges"], window)
            lived = ending.time_lived(cuts) if ending else np.diff(cuts)
            count[:, place, column[name]] = np.vecdot(rates, lived)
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
