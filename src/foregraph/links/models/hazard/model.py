"""The default model: a discrete-time hazard, as a linear term plus a small network."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict, cast

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.errors import check_range, check_whole
from foregraph.links.data.examples import Study
from foregraph.links.data.history import History, Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.links.models.base import LinkModel, slope
from foregraph.links.models.hazard import network
from foregraph.links.models.hazard.features.columns import Column, Svd
from foregraph.links.models.hazard.features.pair import PairFeatures
from foregraph.links.models.hazard.scaling import Scaling
from foregraph.links.ranking.candidates import Candidates, Sample
from foregraph.links.ranking.sampling import (
    Screen,
    Tilt,
    is_large,
    outcomes,
    screened,
    unlinked_sample,
)
from foregraph.run import log

_BATCH, _PAIRS_AT_ONCE = 1024, 250_000
_MOST_BY_GRAPH = 1_000_000  # pairs on a shortlist
# Likely pairs count for more in the fit, because the top of the list is what is read.
_FOCUS = 0.6
_NOISE = 0.2
# With fewer records or new links than these, the networks overstate their odds.
_ENOUGH_RECORDS, _ENOUGH_LINKS = 100, 500
_LEAST_SHRINKAGE = 0.05  # not 0, so that the list keeps its order
# Where links are many but so rare among pairs, the odds span many powers of ten. The usual decay
# would flatten the highest, so the networks get less of it and more updates.
_MANY_LINKS, _RARE = 50_000, 1e-4
_LESS_DECAY, _MORE_UPDATES = 30, 4


class HazardState(TypedDict):
    features: list[str]
    params: network.Params
    periods: int  # how many steps ahead the history could teach
    svd: NotRequired[dict[str, int]]
    shrinkage: NotRequired[float]  # multiplies the log odds


class _Rows(NamedTuple):
    """The training examples: a pair of a past snapshot, in one of the steps after it.

    Attributes:
        rows: each example's row of `features`.
        labels: whether it linked; the offset that undoes the sampling, so that the odds are those
            among all unlinked pairs; its step; and its outcome's number.
        levels: a starting intercept for each outcome. With these, swings in the overall rate do
            not bend the features' effects.
    """

    names: list[str]
    features: Floats
    rows: Ints
    labels: Floats
    weight: Floats
    levels: Floats


@dataclass(kw_only=True)
class Hazard(LinkModel):
    """A discrete-time survival model (Allison 1982) of the time until a pair first links.

    In step t after a snapshot, a pair that is still unlinked links with probability h_t, where
    logit h_t = c_t + w · x + f_t(x), for the pair's features x and a small network f. It learns
    from case-control samples of the last three snapshots, with an offset that undoes the sampling
    (Prentice and Pyke 1979). The forecast of the overall rate sets each c_t. On small data the
    log odds are multiplied by their calibration slope on the last step, held out.

    Attributes:
        hidden: the widths of a network's hidden layers.
        members: how many networks are averaged, so that the list depends little on the seed.
        updates: how many batches of 1,024 pairs they learn from. A large, sparse graph gets four
            times as many, and a thirtieth of the `weight_decay`.
        shortlisted: the least number of pairs that are scored in full when all are ranked.

    >>> from foregraph import links
    >>> corpus = links.simulate_literature(papers=300, concepts=60)
    >>> links.Hazard(updates=100).fit(corpus).state["features"][:2]
    ['common neighbours', 'resource allocation']
    """

    name, is_cached = "hazard", True
    hidden: tuple[int, ...] = (32,)
    members: int = 3
    updates: int = 800
    learning_rate: float = 0.012
    weight_decay: float = 0.6
    shortlisted: int = 100_000

    def _learn(self, history: History) -> HazardState:
        check_range("updates", self.updates, 1, 100_000)
        check_range("learning_rate", self.learning_rate, 0)
        check_range("shortlisted", self.shortlisted, 1, 100_000_000)
        check_range("members", self.members, 1, 100)
        for width in self.hidden:
            check_whole("A hidden layer's width", width, 1, 4096)
        return self._train(history) | {"shrinkage": self._shrinkage(history)}

    def _shrinkage(self, history: History) -> float:
        _, records, links = history.training_period
        if records >= _ENOUGH_RECORDS and links >= _ENOUGH_LINKS:
            return 1.0
        earlier = history.until(history.day(1))
        last, before = (next(outcomes(of, self.seed), None) for of in (history, earlier))
        if not (last and before and last.snapshot.day == earlier.origin):
            # No step can be held out, so the size of the data must decide.
            return max(min(records, links) / (min(records, links) + 100), _LEAST_SHRINKAGE)
        tested = replace(self)
        tested.state = dict(tested._train(earlier))
        found = slope(lambda snapshot, pairs: tested.log_odds(snapshot, pairs)[:, 0], last)
        return float(np.clip(found, _LEAST_SHRINKAGE, 1))

    def _train(self, history: History) -> HazardState:
        names, features, rows, labels, weight, levels = self._training_rows(history)
        updates, decay = self._schedule(history)
        rng = np.random.default_rng(self.seed)
        params = network.initial(rng, [len(names), *self.hidden], self.members, levels)
        # Noise keeps the network from recognising single concepts by their exact counts.
        noise = _NOISE * rng.standard_normal((16 * _BATCH, len(names)), np.float32)

        def batches() -> Iterator[network.Batch]:
            rng = np.random.default_rng(self.seed)
            draws = np.repeat(np.arange(len(weight)), rng.multinomial(updates * _BATCH, weight))
            for batch in rng.permutation(draws).reshape(updates, _BATCH):
                x, start = features.take(rows[batch], axis=0), rng.integers(len(noise) - _BATCH)
                x += noise[start : start + _BATCH]
                yield x, cast(Floats, labels.take(batch, axis=0))

        log.info("Fitting the hazard")
        params = network.fit(params, batches(), updates, self.learning_rate, decay)
        periods = int(labels[:, 2].max()) + 1
        return {"features": names, "params": params, "periods": periods, "svd": asdict(Svd())}

    def _schedule(self, history: History) -> tuple[int, float]:
        """The number of updates, and the weight decay."""
        (steps, _, links), present = history.training_period, history.present
        if is_large(present) and _MANY_LINKS <= links < _RARE * steps * present.unlinked_pairs:
            return _MORE_UPDATES * self.updates, self.weight_decay / _LESS_DECAY
        return self.updates, self.weight_decay

    def _training_rows(self, history: History) -> _Rows:
        names: list[str] = []
        levels, parts = np.zeros(network.OUTCOMES, np.float32), []
        blocks: list[Floats] = []
        starts: dict[int, int] = {}
        for number, outcome in enumerate(outcomes(history, self.seed)):
            snapshot, linked, unlinked = outcome.snapshot, outcome.linked, outcome.unlinked
            log.info(f"Describing past pairs: {number + 1} of up to {network.OUTCOMES} sets")
            scaling, sample = self._sample_inputs(snapshot, Svd())
            names = names or scaling.names
            key = type(self), self.seed, snapshot.day, snapshot.step, outcome.period
            positives, sizes = snapshot.memo.get(
                (*key, history.min_papers, len(linked.pairs)),
                partial(self._inputs, snapshot, Svd(), linked.pairs),
            )
            # A snapshot's unlinked sample serves all of its outcomes, and is stored once.
            if snapshot.day not in starts:
                starts[snapshot.day] = sum(map(len, blocks))
                blocks.append(scaling.select(sample, names))
            rows = np.r_[
                sum(map(len, blocks)) + np.arange(len(sizes)),
                starts[snapshot.day] + np.flatnonzero(outcome.survived),
            ]
            blocks.append(scaling.select(positives, names))
            chance = np.r_[unlinked.chance_of(sizes), unlinked.chance[outcome.survived]]
            offset = np.log(linked.chance[0] / chance)
            is_link = np.arange(len(rows)) < len(sizes)
            levels[number] = np.log(is_link.mean() / (1 - is_link.mean())) - offset.mean()
            labels = np.column_stack(np.broadcast_arrays(is_link, offset, outcome.period, number))
            parts.append(
                (rows, labels.astype(np.float32), outcome.weight * chance.astype(float) ** _FOCUS)
            )
        rows, labels, weight = (np.concatenate(column) for column in zip(*parts, strict=True))
        return _Rows(names, np.concatenate(blocks), rows, labels, weight / weight.sum(), levels)

    @property
    def _svd(self) -> Svd:
        # A file of version 0.2.0 names no decomposition, and was made with this one.
        return Svd(**self.state.get("svd", {"seed": self.seed, "iterations": 1}))

    def log_odds(self, snapshot: Snapshot, pairs: Pairs) -> Floats:
        state, svd = cast(HazardState, self.state), self._svd

        def score(x: Floats) -> Floats:
            x = self._scaling(snapshot, svd).select(x, state["features"])
            odds = network.log_odds(state["params"], x)
            return odds[:, : state["periods"]] * state.get("shrinkage", 1.0)

        if pairs is unlinked_sample(snapshot, self.seed).pairs:
            return score(self._sample_inputs(snapshot, svd)[1])
        starts = range(0, max(len(pairs), 1), _PAIRS_AT_ONCE)
        parts = (pairs[start : start + _PAIRS_AT_ONCE] for start in starts)
        return np.concatenate([score(self._inputs(snapshot, svd, part)[0]) for part in parts])

    def _describe(self, snapshot: Snapshot, svd: Svd, pairs: Pairs) -> dict[str, Column]:
        return PairFeatures.of(snapshot, svd)(*snapshot.by_degree(pairs))

    def _inputs(self, snapshot: Snapshot, svd: Svd, pairs: Pairs) -> tuple[Floats, Floats]:
        """The scaled features, (pairs, features), and the pairs' screening scores."""
        features = self._describe(snapshot, svd, pairs)
        return self._scaling(snapshot, svd)(features), np.asarray(features["screen"])

    def _sample_inputs(self, snapshot: Snapshot, svd: Svd) -> tuple[Scaling, Floats]:
        """The scaling that a snapshot's sample of unlinked pairs sets, and their inputs."""

        def build() -> tuple[Scaling, Floats]:
            sample = unlinked_sample(snapshot, self.seed)
            features = self._describe(snapshot, svd, sample.pairs)
            scaling = Scaling.of(features, sample.chance)
            return scaling, scaling(features)

        return snapshot.memo.get((type(self), snapshot.day, snapshot.step, self.seed, svd), build)

    def _scaling(self, snapshot: Snapshot, svd: Svd) -> Scaling:
        key = "scaling", snapshot.day, snapshot.step, type(self), self.seed, svd
        return snapshot.memo.get(key, lambda: self._sample_inputs(snapshot, svd)[0])

    def _example_features(self, study: Study, snapshot: Snapshot, pairs: Pairs) -> Floats:
        if not self.is_fitted:
            self.fit(study.history.until(study.cutoff))
        return np.column_stack([self.log_odds(snapshot, pairs), np.ones(len(pairs))])

    def shortlist(self, snapshot: Snapshot, candidates: Candidates, count: int) -> Sample:
        """Every pair that screens well, and a weighted sample of the rest to measure the loss."""
        # Screening a dense graph again, to widen its shortlist, costs more than a long one does.
        by_graph = min(max(16 * snapshot.size, len(snapshot.links) // 16), _MOST_BY_GRAPH)
        size = max(self.shortlisted, 4 * count, by_graph)
        tilt = None
        if is_large(snapshot) and candidates.cells > size:
            key = "tilt", snapshot.day, snapshot.step, self.fingerprint
            tilt = snapshot.memo.get(key, partial(self._tilt, snapshot))
        return screened(snapshot, candidates, size, self.seed, tilt)

    def _tilt(self, snapshot: Snapshot) -> Tilt:
        """A large graph's shortlist is a tiny share of its pairs, so it must follow the model."""
        pairs = unlinked_sample(snapshot, self.seed).pairs
        concepts = PairFeatures.of(snapshot, self._svd).of_concepts()
        return Screen.of(snapshot).tilt(pairs, self.log_odds(snapshot, pairs)[:, 0], concepts)
