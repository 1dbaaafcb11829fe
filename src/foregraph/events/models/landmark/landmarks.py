"""The landmark data set: many origins in each history, and what followed each one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.events.data.histories import Histories, ranks, sort_keys
from foregraph.events.data.steps import Keys
from foregraph.events.models.landmark.regression import Counts
from foregraph.events.process.incidence import Origins

_ORIGINS_A_SEQUENCE, _FEWEST_ORIGINS, _MOST_ORIGINS = 6, 2000, 60_000
_MOST_ENTRIES = 50_000
_AT_VISITS = 0.2  # the share of origins that are visits, as when a patient is discharged
# Much changes just after entry, so this share is spread on a log scale before the grid's first.
_EARLY, _EARLIEST = 0.2, 1 / 30
LEAST_CLUSTERS = 30
# Of the waits for an event, at which the hazard steps.
_BREAKS = np.array([0.03, 0.08, 0.15, 0.24, 0.35, 0.47, 0.59, 0.71, 0.82, 0.91, 0.97])
_EVENTS_AN_INTERVAL = 6


def is_settled_at_entry(histories: Histories) -> bool:
    """Whether nothing is learnt after entry but that a sequence has lasted so far."""
    return bool(
        histories.is_terminal[histories.scored].all()
        and not histories.changing_covariates
        and (histories.spans.start == histories.scored_from[histories.spans.sequence]).all()
        and (histories.entry == histories.scored_from).all()
    )


@dataclass(frozen=True)
class Landmarks:
    """Each origin was chosen without regard to what came after it."""

    origins: Origins
    followed: Floats  # how long observation went on, unbroken
    cluster: Ints  # the sequence or, where those are few, a block of its time
    resolution: float  # the least difference between two times of events

    @classmethod
    def of(cls, histories: Histories, rng: np.random.Generator) -> Self:
        start, spans = histories.scored_from, histories.spans
        since = (histories.events.time - start[histories.events.sequence])[histories.scored]
        spacings = np.diff(np.unique(np.append(since, 0)))
        resolution = float(spacings[spacings > 1e-9 * since.max()].min())
        sequence = rng.permutation(len(histories))[:_MOST_ENTRIES]
        offset = np.zeros(len(sequence))
        if not is_settled_at_entry(histories):
            count = np.clip(_ORIGINS_A_SEQUENCE * len(histories), _FEWEST_ORIGINS, _MOST_ORIGINS)
            spacing, phase = histories.exposure / count, rng.random(len(histories))
            sizes = np.maximum(np.ceil((histories.end - start) / spacing - phase), 0).astype(int)
            regular = np.repeat(np.arange(len(histories)), sizes)
            early = rng.integers(len(histories), size=int(_EARLY * count))
            places = np.r_[ranks(sizes) + phase[regular], _EARLIEST ** rng.random(len(early))]
            regular, grid = (
                np.r_[regular, early],
                np.round(places * spacing / resolution) * resolution,
            )
            visits = np.flatnonzero(histories.opens_visit[histories.scored])
            visits = rng.permutation(visits)[: int(_AT_VISITS * count)]
            sequence = np.r_[sequence, regular, histories.events.sequence[histories.scored][visits]]
            # Just after, so that rounding cannot put an event at the origin in its future.
            offset = np.r_[offset, np.r_[grid, since[visits]] + 1e-10 * since.max()]
        keys = np.sort(sort_keys(sequence, start[sequence] + offset))
        sequence, time = keys.real.astype(int), keys.imag.copy()
        span = np.searchsorted(sort_keys(spans.sequence, spans.start), keys, side="right") - 1
        followed = np.where(spans.sequence[span] == sequence, spans.stop[span] - time, 0)
        kept = (span >= 0) & (followed > 0)
        sequence, time = sequence[kept], time[kept]
        blocks = -(-LEAST_CLUSTERS // len(histories))
        block = blocks * (time - start[sequence]) // (histories.end - start)[sequence]
        cluster = np.unique(sequence * blocks + block, return_inverse=True)[1]
        return cls(Origins(histories, sequence, time), followed[kept], cluster, resolution)

    def __len__(self) -> int:
        return len(self.followed)

    def _keys(self, chosen: Ints) -> Keys:
        events = self.origins.histories.events
        return sort_keys(events.sequence[chosen], events.time[chosen])

    def waits(self, chosen: Ints) -> Floats:
        """From each origin to the first of some events; infinity if none was observed."""
        histories, sequence, time = self.origins
        # The origins are in order, so it is enough to count those that come before each event.
        ends = np.append(np.searchsorted(self._origin_keys, self._keys(chosen)), len(self))
        sizes, events = np.diff(ends, prepend=0), histories.events
        wait = np.append(events.time[chosen], 0).repeat(sizes) - time
        is_own = np.append(events.sequence[chosen], -1).repeat(sizes) == sequence
        return np.where(is_own & (wait <= self.followed), wait, np.inf)

    @cached_property
    def _origin_keys(self) -> Keys:
        return sort_keys(*self.origins[1:])

    def edges(self, waits: Floats) -> Floats:
        """From 0 to infinity: intervals that each hold a fair share of some events."""
        observed = np.flatnonzero(waits < np.inf)
        clusters = int(np.count_nonzero(np.diff(self.cluster[observed], prepend=-1)))
        count, waits = min(clusters // _EVENTS_AN_INTERVAL, len(_BREAKS)), np.sort(waits[observed])
        if not count:
            return np.array([0, np.inf])
        shares = _BREAKS[(2 * np.arange(count) + 1) * len(_BREAKS) // (2 * count)]
        breaks = waits[(shares * (len(waits) - 1)).astype(int)]
        tolerance = 1e-7 * breaks[-1]
        breaks = breaks[np.diff(breaks, prepend=0) > tolerance] + tolerance
        return np.concatenate([[0], breaks[breaks < waits[-1]], [np.inf]])

    def first_events(self, rows: Ints, edges: Floats, own: Floats, rival: Floats) -> Counts:
        """Of one cause, until it or a rival comes. Where the two are tied, it came first."""
        own, until = own[rows], np.minimum(own[rows], rival[rows])
        events = np.diff((own[:, None] <= edges) & (np.isfinite(own) & (own == until))[:, None])
        # An event that was recorded at the end of a day came, on average, half a day earlier.
        until = np.minimum(until - self.resolution / 2, self.followed[rows])
        return Counts(events, np.diff(np.clip(edges, 0, until[:, None])))

    def all_events(self, rows: Ints, edges: Floats, chosen: Ints) -> Counts:
        """Of some events, for as long as observation went on."""
        _, sequence, time = self.origins
        bounds = np.minimum(edges, self.followed[rows, None])
        ends = sort_keys(sequence[rows].repeat(len(edges)), (time[rows, None] + bounds).ravel())
        so_far = np.searchsorted(self._keys(chosen), ends, side="right").reshape(bounds.shape)
        return Counts(np.diff(so_far), np.diff(bounds))
