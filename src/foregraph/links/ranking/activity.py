"""What two concepts' activity alone says of their chance to link."""

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.graph.compiled import kernel
from foregraph.links.data.history import History, Snapshot
from foregraph.links.ranking.sampling import decayed, record_weights

_PRIOR_RECORDS = 0.2


def _log_activity(snapshot: Snapshot) -> Floats:
    members, weights, ages = record_weights(snapshot)
    activity: Floats = np.log(members.T @ (weights * decayed(ages, 1)) + _PRIOR_RECORDS)
    return activity.astype(np.float64)


@kernel
def _over(rates: Floats, source: Ints, target: Ints) -> float:
    """The sum of the products of the links' two ends."""
    total = 0.0
    for link in range(len(source)):
        total += rates[source[link]] * rates[target[link]]
    return total


def activity_effects(history: History) -> Floats:
    """A number for each concept. A pair's two add up to its log odds, but for a constant.

    The rate of linking is (a_u · a_v)^β, where a counts a concept's records with a half-life of one
    step. β maximises the likelihood of the last step's new links, given how many there were.
    """
    from scipy.optimize import minimize_scalar

    before, new = history.at(history.day(1)), history.new_pairs(1, 0)
    x, old = _log_activity(before), before.links
    mean = np.mean(x[new.u] + x[new.v]) if len(new) else 0

    def loss(power: float) -> float:
        rates = np.exp(power * x)
        unlinked = (rates.sum() ** 2 - rates @ rates) / 2 - _over(rates, old.source, old.target)
        return float(np.log(max(unlinked, 1e-300)) - power * mean)

    power = minimize_scalar(loss, bounds=(0, 1.5), options={"xatol": 1e-3}).x if len(new) else 1
    effects: Floats = power * _log_activity(history.present)
    return effects
