"""How the same query did on the data's own past, beside the baselines."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from foregraph.arrays import Bools, Floats
from foregraph.errors import InputError
from foregraph.learn.metrics import average_precision, precision_by_rank
from foregraph.links.data.calendar import Step, iso
from foregraph.links.data.history import History
from foregraph.links.data.pairs import Pairs
from foregraph.links.models.base import EARLIER, LinkModel
from foregraph.links.models.baselines import baseline_rankers
from foregraph.links.ranking.listing import capped, link_table, oriented, rank_pairs
from foregraph.links.ranking.query import Scope
from foregraph.links.ranking.survival import Predictor

DEPTH = 10_000
FEW_LINKS = 30
_BANDS = (0, 100, 300, 1000, 3000, DEPTH)


class NoBacktestError(Exception):
    """The reason that a query cannot be tested."""


@dataclass(frozen=True)
class Backtest:
    """The query as it was answered on `origin`, scored on the links made up to `until`.

    Attributes:
        model: the one that was tested, which has seen nothing after `origin`.
        horizon: the one tested, which is shorter than the one `asked` if the history is.
        table: backtest.csv, which is the list of that day and whether each pair `linked`.
        scores: a row a method, the model's first: average precision, and precision by depth.
        curves: each method's precision at many ranks.
        calibration: the model's predicted and observed links, by band of ranks.
        query_links: the new links that the query could have listed.
        new_links: all those between known concepts; `expected` is their forecast.
        unseen_share: the share of all new links that touched a concept not seen by `origin`.
    """

    model: LinkModel
    origin: str
    until: str
    horizon: str
    asked: str
    query_links: int
    new_links: int
    expected: float
    unseen_share: float
    table: pl.DataFrame
    scores: pl.DataFrame
    curves: pl.DataFrame
    calibration: pl.DataFrame

    @property
    def best_baseline(self) -> tuple[str, float]:
        """Its name and its average precision."""
        best = self.scores[1:].sort("average_precision").row(-1, named=True)
        return best["method"], best["average_precision"]

    @property
    def shortened(self) -> str:
        """A remark, if the horizon that was asked for could not be tested."""
        remark = f" (over {self.horizon}: the history is too short to test {self.asked})"
        return remark * (self.horizon != self.asked)

    def summary(self) -> str:
        leading, (baseline, best) = self.calibration.row(0, named=True), self.best_baseline
        opening = (
            f"Backtest from {self.origin} to {self.until}{self.shortened}, of the same query: "
            f"{leading['observed']} of its top {leading['pairs']} linked, and "
            f"{leading['predicted']:.1f} were predicted to."
        )
        if not self.query_links:
            return f"{opening} None of the query's pairs linked in that time."
        few = " So few links make these figures rough." * (self.query_links < FEW_LINKS)
        return (
            f"{opening} Over its {self.query_links:,} new links, average precision was "
            f"{self.scores['average_precision'][0]:.3g}, against {best:.3g} for {baseline}, the "
            f"best baseline.{few}"
        )

    def to_plain(self) -> dict[str, Any]:
        """The figures as JSON values, for run.json."""
        return {
            name: value.to_dict(as_series=False) if isinstance(value, pl.DataFrame) else value
            for name, value in vars(self).items()
            if name not in ("model", "table", "curves")
        }


def ranking_scores(hits: Bools, positives: int) -> dict[str, float]:
    """A list shorter than a depth is scored whole."""
    depths = {f"precision_at_{depth}": float(hits[:depth].mean()) for depth in (100, 1000, 10_000)}
    return {"average_precision": average_precision(hits, max(positives, 1)), **depths}


def calibration_bands(chances: Floats, hits: Bools) -> pl.DataFrame:
    """The links predicted and observed in each band of a list's first ranks."""
    bands = [slice(a, min(b, len(hits))) for a, b in pairwise(_BANDS) if a < len(hits)]
    return pl.DataFrame(
        {
            "ranks": f"{band.start + 1:,} to {band.stop:,}",
            "pairs": band.stop - band.start,
            "predicted": float(chances[band].sum()),
            "observed": int(hits[band].sum()),
        }
        for band in bands
    )


def horizon_end(origin: int, step: Step, steps: float) -> int:
    """The last day of a horizon."""
    whole = int(steps + 1e-9)
    return step.shift(origin, whole) + round((steps - whole) * step.length)


def steps_back(history: History, steps: float) -> int:
    """How long before the origin a horizon's backtest starts; 0 if there is too little history."""
    back = int(np.ceil(steps - 1e-9))
    while back and history.until(history.day(back)).span < back:
        back -= 1
    return back


def run_backtest(
    model: LinkModel, history: History, scope: Scope, horizon: str, steps: float
) -> Backtest:
    """Answer the query a horizon ago, with a model and filters that know nothing later.

    Where there is not enough history for the whole horizon twice over, a shorter one is tested.
    """
    asked, back = horizon, steps_back(history, steps)
    if not back:
        raise NoBacktestError("the history is too short for one")
    if back < steps:
        horizon, steps = history.step.label(back), back
    earlier, query = history.until(history.day(back)), scope.query
    snapshot, until = earlier.present, horizon_end(earlier.origin, history.step, steps)
    untestable = NoBacktestError(f"the query had no pair to list on {iso(earlier.origin)}")
    if not all(end.members(snapshot.size).any() for end in (scope.first, scope.second)):
        raise untestable
    try:
        model = _fitted_by(earlier, model, history)
        predictor = Predictor(model, earlier, steps)
    except InputError as error:
        raise NoBacktestError("the earlier years hold too few new links") from error
    candidates = scope.select(snapshot).candidates
    if not (candidates.first.any() and candidates.second.any()):
        raise untestable
    # A cap and a sort by lift both depend on the list's length. Any other list is scored deeper.
    is_plain = query.per_concept is None and query.sort == "probability"
    depth = max(query.top, DEPTH * is_plain)
    ranking = rank_pairs(predictor, candidates, depth, steps, query.per_concept)
    if not len(ranking.pairs):
        raise untestable
    ends = oriented(ranking.pairs, candidates)
    table = link_table(earlier, predictor, ends, ranking.hazards, {horizon: steps}, query.sort)
    links = history.new_links(earlier.origin, earlier.origin, until)
    made = Pairs.of_edges(links)
    made = made[made.join(candidates.first, candidates.second)]
    truth = made[candidates.holds(made)]
    linked = Pairs.of(table["u"].to_numpy(), table["v"].to_numpy()).isin(truth)
    hits = {model.name: linked[:DEPTH]}
    for name, rank in baseline_rankers(snapshot, candidates, model.seed).items():
        if name != model.name:
            hits[name] = capped(rank, candidates, min(depth, DEPTH), query.per_concept).isin(truth)
    every = len(history.corpus.links.between(earlier.origin, until))
    seen = len(replace(history, min_papers=1).new_links(earlier.origin, earlier.origin, until))
    shown = table.select("source", "target", "source_name", "target_name", f"p_{horizon}", "lift")
    return Backtest(
        model=model,
        origin=iso(earlier.origin),
        until=iso(until),
        horizon=horizon,
        asked=asked,
        query_links=len(truth),
        new_links=len(links),
        expected=predictor.rate.within(steps)[1],
        unseen_share=1 - seen / every if every else 0.0,
        table=shown.with_columns(linked=linked.astype(np.int8)).head(query.top),
        scores=pl.DataFrame(
            {"method": name, **ranking_scores(found, len(truth))} for name, found in hits.items()
        ),
        curves=pl.concat(_curve(name, found) for name, found in hits.items()),
        calibration=calibration_bands(table[f"p_{horizon}"].to_numpy(), hits[model.name]),
    )


def _fitted_by(earlier: History, model: LinkModel, history: History) -> LinkModel:
    """A model with the same settings that has seen nothing after the earlier origin."""
    if not model.is_fitted:
        return replace(model).fit(earlier)
    then = history.at(model.state["origin"])
    if model.state["graph_size"] != [then.size, len(then.links)]:
        raise NoBacktestError("the saved model was not tested on these data")
    if model.state["origin"] <= earlier.origin:
        return model
    copy = replace(model)
    if model.state.get(EARLIER, {}).get("origin") != earlier.origin:
        return copy.fit(earlier)
    copy.state = model.state[EARLIER]
    return copy


def _curve(method: str, hits: Bools) -> pl.DataFrame:
    first = 10 if len(hits) > 20 else 1
    ranks = np.unique(np.geomspace(first, len(hits), 40).round().astype(int))
    precision = precision_by_rank(hits)[ranks - 1]
    return pl.DataFrame({"method": method, "rank": ranks, "precision": precision})
