"""A Cox model's baseline as a step function, so that it has an intensity to forecast from."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from foregraph.arrays import Floats, Ints
from foregraph.events.models.classical.estimation import UNSEEN_EVENTS, by_sequence

_EVENTS_A_PIECE = 25
_PRIOR_EVENTS = 0.5  # in each piece, so that no rate is ever zero


def choose_breaks(times: Floats, most: int, last: float, tolerance: float) -> Floats:
    """Between pieces that hold equal shares of the events at some times."""
    pieces = int(np.clip(len(times) // _EVENTS_A_PIECE, 1, most))
    breaks: Floats = np.unique(np.quantile(times, np.arange(1, pieces) / pieces, method="lower"))
    return breaks[breaks < last] + tolerance


def overlaps(breaks: Floats, start: Floats, stop: Floats) -> Floats:
    """[..., pieces]: how much of each interval lies in each piece."""
    edges = np.r_[-np.inf, breaks, np.inf]
    clipped: Floats = np.clip(edges, start[..., None], stop[..., None])
    return np.diff(clipped)


class Cells(NamedTuple):
    """One type's rows by stratum and piece. A stratum is a group and an event number."""

    counts: sparse.csr_array  # [rows, cells]
    exposure: sparse.csr_array  # the time at risk, times the row's rate ratio
    shape: tuple[int, int, int]  # groups, event numbers, pieces

    @classmethod
    def of(
        cls, times: Floats, cases: Ints, pieces: Ints, strata: Ints, shape: tuple[int, int]
    ) -> "Cells":
        """From each row's weighted time in each piece, and the row and piece of each event."""
        width, (row, piece) = times.shape[1], np.nonzero(times)
        size = len(times), shape[0] * shape[1] * width
        return cls(
            sparse.csr_array((np.ones(len(cases)), (cases, strata[cases] * width + pieces)), size),
            sparse.csr_array((times[row, piece], (row, strata[row] * width + piece)), size),
            (*shape, width),
        )

    def rates(self) -> Floats:
        """[cells]. A sparse stratum leans on all together, and so does a group with no rows."""
        counts, exposure = (part.sum(0).reshape(self.shape) for part in self[:2])
        total = max(counts.sum(), UNSEEN_EVENTS)
        rates = np.full((1, 1, 1), total / max(exposure.sum(), 1e-9))
        for pooled in [(0, 1), *[(0,)] * (self.shape[1] > 1), *[()] * (self.shape[0] > 1)]:
            seen, time = (part.sum(pooled, keepdims=True) for part in (counts, exposure))
            found = seen.sum(2, keepdims=True) if pooled != (0, 1) else total
            wanted = (found + _PRIOR_EVENTS) / (
                (time * rates).sum(2, keepdims=True) + _PRIOR_EVENTS
            )
            level = rates * wanted
            rates = (seen + _PRIOR_EVENTS) / (time + _PRIOR_EVENTS / level)
            # The prior evens the pieces out, and must not change the number of events expected.
            before, after = ((time * own).sum(2, keepdims=True) + 1e-300 for own in (level, rates))
            rates *= before / after
        return np.broadcast_to(rates, self.shape).ravel()

    def deviations(
        self, sequence: Ints, design: Floats, frailty: Floats, weights: Floats, of_effects: Floats
    ) -> Floats:
        """[cells, draws] of the log rates, by the multiplier bootstrap (Lin et al. 1994).

        Args:
            frailty: each row's. It varies from sample to sample, so it counts as noise here.
            weights: [sequences, draws] standard normal multipliers.
            of_effects: [terms, draws] the deviations of the effects, from the same multipliers.
        """
        expected, size = self.exposure * self.rates(), self.counts.sum(0) + _PRIOR_EVENTS
        residuals = by_sequence(sequence) @ (self.counts - expected / frailty[:, None])
        moved = residuals.T @ weights[: residuals.shape[0]] - (expected.T @ design) @ of_effects
        of_prior = np.random.default_rng(0).normal(0, _PRIOR_EVENTS**0.5, moved.shape)
        return np.asarray((moved + of_prior) / size[:, None])
