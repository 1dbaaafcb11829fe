"""Models compared on the same splits, with paired bootstrap intervals on their differences.

The intervals resample the units that were tested (pairs, patients or nodes), all models' alike
(Efron and Tibshirani 1993). They leave out the variation between training runs.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from foregraph.arrays import Floats, Ints
from foregraph.learn.model import Model
from foregraph.parallel import cluster_map, cluster_threads, job_map
from foregraph.run import log

M = TypeVar("M", bound=Model)
S = TypeVar("S")
R = TypeVar("R")

DIFFERENCES_FILE = "differences.csv"
_TAILS = 2.5, 97.5
# A model's scores by name, on the given units, some of which are repeated.
Scorer = Callable[[Ints], Mapping[str, float]]


@dataclass(frozen=True)
class Trial(Generic[S, R]):
    """One model on one split, with what the task's `evaluate` found."""

    model: str
    split: S
    found: R
    seconds: float


def run_trials(
    models: Mapping[str, M],
    splits: Iterable[S],
    evaluate: Callable[[M, S], R],
    in_threads: bool = False,
) -> list[Trial[S, R]]:
    """Evaluate an unfitted copy of each model on each split, on the cluster if there is one."""
    each = job_map if in_threads and not cluster_threads() else cluster_map
    return list(each(partial(_trial, models, evaluate), product(models, splits)))


def _trial(
    models: Mapping[str, M], evaluate: Callable[[M, S], R], task: tuple[str, S]
) -> Trial[S, R]:
    name, split = task
    log.info(f"Testing {name}" + ("" if split is None else f": split {split}"))
    start = time.perf_counter()
    found = evaluate(replace(models[name]), split)
    return Trial(name, split, found, round(time.perf_counter() - start, 3))


def ratios_of_sums(parts: Mapping[str, tuple[Floats, Floats]]) -> Scorer:
    """Scores that are each a numerator over a denominator, both summed over the units."""

    def scores(units: Ints) -> dict[str, float]:
        with np.errstate(all="ignore"):
            return {name: a[units].sum() / b[units].sum() for name, (a, b) in parts.items()}

    return scores


class PairedBootstrap:
    """Every model's scores on all the units, and on the same resamples of them."""

    def __init__(
        self, scorers: Mapping[str, Scorer], units: int, seed: int, resamples: int = 1000
    ) -> None:
        rng = np.random.default_rng(seed)
        drawn: dict[tuple[str, str], list[float]] = {}
        for draw in range(1 + resamples):
            chosen = rng.integers(units, size=units) if draw else np.arange(units)
            for model, scorer in scorers.items():
                for score, value in scorer(chosen).items():
                    drawn.setdefault((model, score), []).append(value)
        self._drawn = {key: np.array(values, float) for key, values in drawn.items()}

    def scores(self) -> pl.DataFrame:
        """A row a model, with each score's 95% interval in `_low` and `_high` columns."""
        rows: dict[str, dict[str, object]] = {}
        for (model, score), values in self._drawn.items():
            names = score, f"{score}_low", f"{score}_high"
            row = rows.setdefault(model, {"model": model})
            row.update(zip(names, _with_interval(values), strict=True))
        return pl.DataFrame(list(rows.values()))

    def differences(self) -> pl.DataFrame:
        """For each score and two models, the higher less the lower, with its 95% interval."""
        rows = []
        for score in dict.fromkeys(score for _, score in self._drawn):
            own = {m: v for (m, s), v in self._drawn.items() if s == score and np.isfinite(v[0])}
            rows += [
                (score, higher, lower, *_with_interval(own[higher] - own[lower]))
                for higher, lower in combinations(sorted(own, key=lambda m: -own[m][0]), 2)
            ]
        names = dict.fromkeys(["score", "model", "against"], pl.String)
        figures = dict.fromkeys(["difference", "lower", "upper"], pl.Float64)
        return pl.DataFrame(rows, {**names, **figures}, orient="row").fill_nan(None)


def _with_interval(values: Floats) -> list[float]:
    resampled = values[1:][np.isfinite(values[1:])]
    bounds = np.percentile(resampled, _TAILS) if len(resampled) else [np.nan, np.nan]
    return [float(value) for value in (values[0], *bounds)]


def leads(differences: pl.DataFrame, score: str) -> pl.DataFrame:
    """The rows that set the model with the highest score against each other, the closest first."""
    return differences.filter(score=score).filter(pl.col("model") == pl.col("model").first())


def describe_lead(differences: pl.DataFrame, score: str, words: str) -> list[str]:
    """A sentence on whether the highest score is clear of the next; none with a single model."""
    return [
        f"Highest {words}: {row['model']}, {row['difference']:.3g} above {row['against']} "
        f"(95% interval {row['lower']:.2g} to {row['upper']:.2g})."
        + ("" if row["lower"] > 0 else " That may be chance.")
        for row in leads(differences, score).head(1).drop_nulls().iter_rows(named=True)
    ]
