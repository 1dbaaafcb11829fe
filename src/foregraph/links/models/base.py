"""What a link model provides. Probabilities, rankings and backtests are built on it once."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.corpus.corpus import Corpus
from foregraph.errors import InputError, check_range
from foregraph.learn.model import Model
from foregraph.links.data.calendar import iso
from foregraph.links.data.examples import Examples, Predictions, Study
from foregraph.links.data.history import (
    NO_LIMITS,
    DateLike,
    History,
    Limits,
    Snapshot,
    read_history,
)
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking.candidates import BlockScores, Candidates, Sample, best_pairs
from foregraph.links.ranking.rate import RateRule
from foregraph.links.ranking.sampling import SHORTLIST, Outcome, is_large, outcomes, screened
from foregraph.tables.read import TableSource

# Where a model's state keeps that of its backtest, so that a new query needs no new fit.
EARLIER = "earlier"


@dataclass(kw_only=True)
class LinkModel(Model, ABC):
    """Orders a snapshot's unlinked pairs by their odds of linking in each of the next steps."""

    task: ClassVar[str] = "links"
    # Whether it reads a snapshot only through its links and its memo, which a cache keeps.
    is_cached: ClassVar[bool] = False

    def fit(
        self,
        data: History | Corpus | TableSource,
        *,
        as_of: DateLike | None = None,
        links_from: str | None = None,
        min_papers: int = 1,
    ) -> Self:
        """Learn from a corpus, its folder or an edge table, up to `as_of`."""
        history = (
            data
            if isinstance(data, History)
            else read_history(data, as_of=as_of, links_from=links_from, min_papers=min_papers)
        )
        check_range("seed", self.seed, 0, 2**31 - 1)
        steps, _, links = history.training_period
        if not links:
            papers, advice = "", "Check the dates, or give --as-of"
            if history.min_papers > 1:
                papers, advice = f" of {history.min_papers} papers", "Lower --min-papers"
            raise InputError(
                f"No new link{papers} joined two known concepts in the "
                f"{history.step.label(steps)} up to {iso(history.origin)}, so there is "
                f"nothing to learn from. {advice}."
            )
        self.state = {
            "origin": history.origin,
            "step": asdict(history.step),
            "links_from": history.corpus.links_from,
            "rate_rule": asdict(RateRule()),
            "limits": asdict(history.limits),
            "min_papers": history.min_papers,
            "graph_size": [history.present.size, len(history.present.links)],
            **self._learn(history),
        }
        return self

    @property
    def rate_rule(self) -> RateRule:
        # A file of version 0.2.0 names no rule, and was made with this one.
        unnamed = {"rise": 1, "late_level": 0, "noise": 0, "follows_falls": False}
        return RateRule(**self.state.get("rate_rule", unnamed))

    @property
    def limits(self) -> Limits:
        # A file of version 0.2.0 names none, and had none.
        return Limits(**self.state["limits"]) if "limits" in self.state else NO_LIMITS

    @property
    def fingerprint(self) -> str:
        """The same for two fitted models that give the same odds, as after saving and loading."""

        def plain(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            return hashlib.sha256(np.asarray(value).tobytes()).hexdigest()

        state = {name: value for name, value in self.state.items() if name != EARLIER}
        text = json.dumps([type(self).__name__, repr(self), state], default=plain, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    @abstractmethod
    def _learn(self, history: History) -> Mapping[str, Any]:
        """The model's own part of `state`."""

    @abstractmethod
    def log_odds(self, snapshot: Snapshot, pairs: Pairs) -> Floats:
        """(pairs, steps): the log odds of linking in each step, if still unlinked at its start.

        Each column is known only up to a constant, and the last one serves all later steps.
        """

    @abstractmethod
    def shortlist(self, snapshot: Snapshot, candidates: Candidates, count: int) -> Sample:
        """Pairs among which the best `count` are to be found."""

    def _example_features(self, study: Study, snapshot: Snapshot, pairs: Pairs) -> Floats:
        """What `classify` regresses on: (pairs, features). A pair with an unseen end gets zeros."""
        return self.log_odds(snapshot, pairs)

    def classify(self, study: Study, test: Examples) -> Predictions:
        """Learn from balanced examples and predict others, by one logistic regression a task."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        examples = Examples.join([study.training, test])
        found = []
        for day, rows in examples.by_day():
            snapshot = study.history.at(day)
            # Only the paper's protocol asks about concepts that a snapshot has not seen.
            seen = rows[examples.pairs.u[rows] < snapshot.size]
            if len(seen) and len(snapshot.links):
                found.append((seen, self._example_features(study, snapshot, examples.pairs[seen])))
        x = np.zeros((len(examples), found[0][1].shape[1]))
        for seen, features in found:
            x[seen] = features
        known, asked = np.split(x, [len(study.training)])
        link, lead = (
            make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(known, labels)
            for labels in (study.training.linked, study.training.lead)
        )
        return Predictions(
            link.predict_proba(asked)[:, 1],
            class_probabilities(lead, asked, study.schedule.never + 1),
        )


def class_probabilities(classifier: Any, x: Floats | Ints, classes: int) -> Floats:
    """A scikit-learn classifier's probabilities, with zeros for classes that it never saw."""
    probabilities = np.zeros((len(x), classes))
    probabilities[:, classifier.classes_] = classifier.predict_proba(x)
    return probabilities


def slope(score: Callable[[Snapshot, Pairs], Floats], outcome: Outcome) -> float:
    """A logistic regression's slope over all unlinked pairs. A sampled one counts 1 / chance."""
    # scikit-learn would take longer to import than a small forecast takes to make.
    from scipy.optimize import minimize
    from scipy.special import expit

    pairs = outcome.linked.pairs + outcome.unlinked.pairs[outcome.survived]
    weight = 1 / np.concatenate([outcome.linked.chance, outcome.unlinked.chance[outcome.survived]])
    scores = score(outcome.snapshot, pairs).astype(np.float64)
    scale = scores.std() or 1.0
    x = np.c_[(scores - scores.mean()) / scale, np.ones(len(pairs))]
    linked, ridge = np.arange(len(pairs)) < len(outcome.linked.pairs), np.array([1.0, 0.0])

    def loss(beta: Floats) -> tuple[float, Floats]:
        logits = x @ beta
        value = weight @ (np.logaddexp(0, logits) - linked * logits) + ridge @ beta**2 / 2
        return value, (weight * (expit(logits) - linked)) @ x + ridge * beta

    def hessian(beta: Floats) -> Floats:
        chance = expit(x @ beta)
        curvature: Floats = (x.T * weight * chance * (1 - chance)) @ x + np.diag(ridge)
        return curvature

    start = np.array([0, np.log(weight[linked].sum() / weight[~linked].sum())])
    best = minimize(loss, start, jac=True, hess=hessian, method="trust-exact").x
    # A score that points the wrong way says nothing, and gives every pair the same odds.
    return max(float(best[0] / scale), 0.0)


@dataclass(kw_only=True)
class ScoreModel(LinkModel):
    """A model that gives each pair one score, which a logistic regression turns into odds."""

    @abstractmethod
    def scores(self, snapshot: Snapshot, pairs: Pairs) -> Floats:
        """The score of each pair."""

    @abstractmethod
    def block_scores(self, snapshot: Snapshot) -> BlockScores:
        """The scores of whole rows, or anything in the same order."""

    def _learn_scores(self, history: History) -> dict[str, Any]:
        return {}

    def _learn(self, history: History) -> dict[str, Any]:
        self.state = self._learn_scores(history)
        latest: dict[int, Outcome] = {}
        for outcome in outcomes(history, self.seed):
            latest.setdefault(outcome.period, outcome)
        return self.state | {
            "slopes": np.array([slope(self.scores, latest[period]) for period in sorted(latest)])
        }

    def log_odds(self, snapshot: Snapshot, pairs: Pairs) -> Floats:
        return np.outer(self.scores(snapshot, pairs), self.state["slopes"])

    def shortlist(self, snapshot: Snapshot, candidates: Candidates, count: int) -> Sample:
        if is_large(snapshot):
            return screened(snapshot, candidates, max(SHORTLIST, 4 * count), self.seed)
        pairs, _ = best_pairs(self.block_scores(snapshot), candidates, count)
        return Sample(pairs, np.ones(len(pairs), np.float32))
