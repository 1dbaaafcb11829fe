"""From a model's odds to probabilities and waiting times. The hazard is constant within a step."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from foregraph.arrays import Floats
from foregraph.errors import FitError, InputError
from foregraph.links.data.history import History, Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking.activity import activity_effects
from foregraph.links.ranking.candidates import Candidates, Sample
from foregraph.links.ranking.rate import RateRule, forecast_rate
from foregraph.links.ranking.sampling import unlinked_sample
from foregraph.run import log

_WIDEN_UP_TO = 2_500_000  # pairs


class PairScorer(Protocol):
    """What a ranking needs of a fitted model."""

    name: ClassVar[str]
    seed: int

    @property
    def rate_rule(self) -> RateRule: ...

    @property
    def fingerprint(self) -> str: ...

    def log_odds(self, snapshot: Snapshot, pairs: Pairs) -> Floats: ...

    def shortlist(self, snapshot: Snapshot, candidates: Candidates, count: int) -> Sample: ...


def probability(hazards: Floats, horizon: float) -> Floats:
    """P(link within `horizon` steps), from each step's integrated hazard, (pairs, steps)."""
    exposure = np.clip(horizon - np.arange(hazards.shape[1]), 0, 1)
    within: Floats = -np.expm1(-(hazards * exposure).sum(axis=1))
    return within


def expected_wait(hazards: Floats, horizon: float) -> Floats:
    """E[T | T ≤ horizon], in steps."""
    starts = np.arange(hazards.shape[1])
    exposure = np.clip(horizon - starts, 0, 1)
    spent = np.maximum(hazards * exposure, 1e-300)
    mass = np.exp(spent - spent.cumsum(axis=1)) * -np.expm1(-spent)
    # The mean of an exponential cut off at 1; its series, where the closed form would cancel.
    safe = np.clip(spent, 1e-4, 500)
    into_step = np.where(spent < 1e-4, 0.5 - spent / 12, 1 / safe - 1 / np.expm1(safe))
    wait: Floats = (mass * (starts + exposure * into_step)).sum(axis=1) / mass.sum(axis=1)
    return wait


def _intercepts(odds: Floats, chance: Floats, expected: Floats) -> Floats:
    """For each step, the c for which Σ at risk · expit(odds + c) is the links expected in it."""
    # A second question finds the levels saved, and has no time for these imports.
    from scipy.optimize import brentq
    from scipy.special import expit

    def excess(level: float, odds: Floats, at_risk: Floats, links: float) -> float:
        return float(np.log(at_risk @ expit(odds + level) / links))

    at_risk, levels = 1 / chance.astype(np.float64), []
    for column, links in zip(odds.T, expected, strict=False):
        bracket = -column.max() - 60, -column.min() + 40
        given = column, at_risk, min(links, 0.99 * at_risk.sum())
        levels.append(brentq(excess, *bracket, given, xtol=1e-7))
        at_risk = at_risk * expit(-column - levels[-1])
    return np.array(levels)


@dataclass(frozen=True)
class Ranking:
    """The likeliest pairs, best first.

    Attributes:
        shortlisted: how many pairs were scored in full.
        missed: an estimate of how many of the true best pairs were outside the shortlist.
    """

    pairs: Pairs
    hazards: Floats
    shortlisted: int
    missed: float

    @property
    def share_missed(self) -> float:
        return self.missed / max(len(self.pairs), 1)

    @property
    def loses_much(self) -> bool:
        return self.missed > max(5, 0.1 * len(self.pairs))


def _missed(chances: Floats, count: int) -> float:
    """How many of the true best `count` pairs a list lacks, given its rows' chances to be scored.

    A row stands for 1 / chance pairs. The true best end where the rows stand for `count` of them.
    """
    stood_for = np.r_[0, np.cumsum(1 / chances.astype(np.float64))]
    total = min(count, stood_for[-1])
    return float(total - np.interp(total, stood_for, np.arange(len(stood_for))))


class Predictor:
    """A fitted model at a history's origin, with each step's level set by the forecast rate.

    The levels make the probabilities of all unlinked pairs add up to the links expected. That also
    corrects any model for the sample that it was trained on.
    """

    def __init__(self, model: PairScorer, history: History, horizon: float) -> None:
        if not history.present.unlinked_pairs:
            raise InputError(
                "Every pair of concepts is already linked, so there is nothing to forecast."
            )
        self.model, self.snapshot = model, history.present
        self.steps, self._history = int(np.ceil(horizon - 1e-9)), history
        self._key = history.origin, history.step, history.min_papers
        rule, fit = model.rate_rule, model.fingerprint
        self.rate = history.memo.get(
            ("rate", *self._key, rule), lambda: forecast_rate(history, rule)
        )
        self._levels = self._levels_of(
            fit,
            lambda pairs: history.memo.get(("odds", *self._key, fit), lambda: self._odds(pairs)),
        )

    def _levels_of(self, name: Hashable, odds: Callable[[Pairs], Floats]) -> Floats:
        def find() -> Floats:
            sample = unlinked_sample(self.snapshot, self.model.seed)
            by_step = self._each_step(odds(sample.pairs))
            return _intercepts(by_step, sample.chance, self.rate.expected)

        key = "levels", *self._key, self.model.rate_rule, self.model.seed, name, self.steps
        return self.snapshot.memo.get(key, find)

    def _odds(self, pairs: Pairs) -> Floats:
        odds = self.model.log_odds(self.snapshot, pairs)
        if not np.isfinite(odds).all():
            raise FitError(f"The {self.model.name} model gave a pair no finite score.")
        return odds

    def _each_step(self, odds: Floats) -> Floats:
        return odds[:, np.minimum(np.arange(self.steps), odds.shape[1] - 1)].astype(np.float64)

    def hazards(self, pairs: Pairs) -> Floats:
        """Each step's integrated hazard, -log(1 - p): (pairs, steps)."""
        hazards: Floats = np.logaddexp(0, self._each_step(self._odds(pairs)) + self._levels)
        return hazards

    def activity_hazards(self, pairs: Pairs) -> Floats:
        """The hazards that the two ends' activity alone predicts, for the same total of links."""
        key, history = ("activity", *self._key), self._history
        effects = history.memo.get(key, lambda: activity_effects(history))

        def odds(of: Pairs) -> Floats:
            return (effects[of.u] + effects[of.v])[:, None]

        hazards: Floats = np.logaddexp(0, odds(pairs) + self._levels_of("activity", odds))
        return hazards

    def rank(self, candidates: Candidates, count: int, horizon: float) -> Ranking:
        """Widens the shortlist until it loses little."""
        wanted, earlier = count, None
        while True:
            shortlist = self.model.shortlist(self.snapshot, candidates, wanted)
            pairs = shortlist.pairs
            hazards = self._rescored(pairs, *earlier) if earlier else self.hazards(pairs)
            best = np.argsort(-probability(hazards, horizon), kind="stable")[:count]
            missed = _missed(shortlist.chance[best], count)
            ranking = Ranking(pairs[best], hazards[best], len(hazards), missed)
            if not ranking.loses_much or len(hazards) > _WIDEN_UP_TO:
                return ranking
            wanted, earlier = len(hazards), (pairs, hazards)
            log.info(f"Widening the shortlist: {wanted:,} pairs were too few")

    def _rescored(self, pairs: Pairs, scored: Pairs, known: Floats) -> Floats:
        """The pairs' hazards, of which some are among those `known` for the pairs `scored`."""
        _, here, there = np.intersect1d(pairs.keys, scored.keys, True, return_indices=True)
        hazards, is_new = np.empty((len(pairs), self.steps)), np.ones(len(pairs), bool)
        hazards[here], is_new[here] = known[there], False
        if is_new.any():
            hazards[is_new] = self.hazards(pairs[is_new])
        return hazards
