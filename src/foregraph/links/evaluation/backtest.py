"""How the same method did on the data's own past, beside the heuristics."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from foregraph.arrays import Bools
from foregraph.errors import InputError
from foregraph.learn.metrics import average_precision, precision_by_rank
from foregraph.links.data.calendar import iso
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import History
from foregraph.links.data.pairs import Pairs
from foregraph.links.models.base import LinkModel
from foregraph.links.models.heuristics import HEURISTICS
from foregraph.links.ranking.candidates import Candidates, best_pairs
from foregraph.links.ranking.survival import Predictor, probability

DEPTH = 10_000
_BANDS = (0, 100, 300, 1000, 3000, DEPTH)


@dataclass(frozen=True)
class Backtest:
    """A forecast made from `origin` with what was known then, scored on the links up to `until`.

    Attributes:
        scores: a row a method, the model's first: average precision, and precision by depth.
        curves: each method's precision at many ranks.
        calibration: the model's predicted and observed links, by band of ranks.
        new_links: those between known concepts, generic or not; `expected` is their forecast.
        unseen_share: the share of all new links that touched a concept not seen by `origin`.
    """

    origin: str
    until: str
    new_links: int
    expected: float
    unseen_share: float
    scores: pl.DataFrame
    curves: pl.DataFrame
    calibration: pl.DataFrame

    @property
    def predicted_over_observed(self) -> float:
        observed = float(self.calibration["observed"].sum())
        return float(self.calibration["predicted"].sum()) / observed if observed else float("nan")

    def summary(self) -> str:
        model, best = (
            self.scores.row(0, named=True),
            self.scores[1:].sort("average_precision").row(-1, named=True),
        )
        other = "other " if len(self.scores) == len(HEURISTICS) else ""
        return (
            f"Backtest from {self.origin} to {self.until}: {model['precision_at_100']:.0%} of the "
            f"top {self.calibration['pairs'][0]} linked; average precision "
            f"{model['average_precision']:.3g} against {best['average_precision']:.3g} for "
            f"{best['method']}, the best {other}heuristic; predicted/observed "
            f"{self.predicted_over_observed:.2f}."
        )

    def to_plain(self) -> dict[str, Any]:
        """As JSON values, for run.json and the model file."""
        return {
            k: v.to_dict(as_series=False) if isinstance(v, pl.DataFrame) else v
            for k, v in vars(self).items()
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Backtest":
        fields: dict[str, Any] = {
            k: pl.DataFrame(v) if isinstance(v, dict) else v for k, v in plain.items()
        }
        return cls(**fields)


def ranking_scores(hits: Bools, positives: int) -> dict[str, float]:
    """A list shorter than a depth is scored whole."""
    depths = {f"precision_at_{depth}": float(hits[:depth].mean()) for depth in (100, 1000, 10_000)}
    return {"average_precision": average_precision(hits, positives), **depths}


def run_backtest(
    model: LinkModel, history: History, horizon: float, keep_generic: bool
) -> Backtest | None:
    """Refit a copy of the model a horizon (in steps) ago; None if the history is too short.

    Where there is not enough history for the whole horizon twice over, a shorter one is tested.
    """
    back = int(np.ceil(horizon - 1e-9))
    while back and history.until(history.day(back)).span < back:
        back -= 1
    if not back:
        return None
    earlier, horizon = history.until(history.day(back)), min(horizon, back)
    until = history.day(back - int(horizon)) + round(horizon % 1 * history.step.length)
    snapshot, links = earlier.present, history.new_links(earlier.origin, earlier.origin, until)
    allowed = np.ones(snapshot.size, bool) if keep_generic else ~Concepts(snapshot).generic
    truth = Pairs(links.source, links.target)[allowed[links.source] & allowed[links.target]]
    if not len(truth):
        return None
    try:
        predictor = Predictor(replace(model).fit(earlier), earlier, horizon)
    except InputError:  # the earlier years hold no new links to learn from
        return None
    candidates = Candidates.among(snapshot.adjacency, allowed)
    ranking = predictor.rank(candidates, DEPTH, horizon)
    hits = {model.name: ranking.pairs.isin(truth)}
    for heuristic in HEURISTICS:
        if heuristic.name != model.name:
            hits[heuristic.name] = best_pairs(
                heuristic().block_scores(snapshot), candidates, DEPTH
            )[0].isin(truth)
    listed = len(ranking.pairs)
    ranks = np.unique(np.geomspace(min(10, listed), listed, 40).round().astype(int))
    chances = probability(ranking.hazards, horizon)
    bands = [slice(start, min(stop, listed)) for start, stop in pairwise(_BANDS) if start < listed]
    return Backtest(
        origin=iso(earlier.origin),
        until=iso(until),
        new_links=len(links),
        expected=predictor.rate.within(horizon)[1],
        unseen_share=1 - len(links) / len(history.corpus.links.between(earlier.origin, until)),
        scores=pl.DataFrame(
            {"method": name, **ranking_scores(found, len(truth))} for name, found in hits.items()
        ),
        curves=pl.concat(
            pl.DataFrame(
                {"method": name, "rank": ranks, "precision": precision_by_rank(found)[ranks - 1]}
            )
            for name, found in hits.items()
        ),
        calibration=pl.DataFrame(
            {
                "ranks": f"{band.start + 1:,} to {band.stop:,}",
                "pairs": band.stop - band.start,
                "predicted": float(chances[band].sum()),
                "observed": int(hits[model.name][band].sum()),
            }
            for band in bands
        ),
    )
