"""The reasons not to take a list at its word, which open its summary and its report."""

import numpy as np

from foregraph.links.data.history import History
from foregraph.links.evaluation.backtest import FEW_LINKS, Backtest
from foregraph.wording import counted

_LEAST_TO_LEARN_FROM = 100  # papers, and new links
# Probabilities are off if they miss by this factor, and by more than a Poisson count would.
_FACTOR, _STANDARD_ERRORS = 1.5, 3
_LEADING_ROWS = 100


def cautions(history: History, backtest: Backtest | None) -> list[str]:
    found = [_too_few(history)]
    if backtest:
        found += [_miscalibrated(backtest, history), _beaten(backtest)]
    return [caution for caution in found if caution]


def _too_few(history: History) -> str | None:
    """One paper makes many links at once, so many links from few papers are no better."""
    key = "training period", history.origin, history.step, history.min_papers
    steps, papers, links = history.memo.get(key, lambda: history.training_period)
    if history.corpus.links_from == "mentions" and papers < _LEAST_TO_LEARN_FROM:
        held = f"{counted(papers, 'paper')} with concepts"
    elif links < _LEAST_TO_LEARN_FROM:
        held = counted(links, "new link")
        held += f" of {history.min_papers} papers" * (history.min_papers > 1)
    else:
        return None
    return (
        f"There are too few data to estimate probabilities: {held} in the last "
        f"{history.step.label(steps)}. Do not rely on them, or on the order of the list."
    )


def _miscalibrated(backtest: Backtest, history: History) -> str | None:
    """Of the whole list, or else of the rows that are read first."""
    for rows in (backtest.table, backtest.table.head(_LEADING_ROWS)):
        predicted, observed = float(rows[f"p_{backtest.horizon}"].sum()), int(rows["linked"].sum())
        less, more = sorted((predicted, observed))
        if more > _FACTOR * less and more - less > _STANDARD_ERRORS * np.sqrt(more):
            is_high = predicted > observed
            lag = " Papers that are not indexed yet may account for some of the gap."
            return (
                f"The probabilities were too {'high' if is_high else 'low'} in the backtest: "
                f"{observed:,} of its top {len(rows):,} linked, and {predicted:,.1f} were "
                f"predicted to.{lag if is_high and history.indexing_lag else ''}"
            )
    return None


def _beaten(backtest: Backtest) -> str | None:
    own, (baseline, best) = backtest.scores["average_precision"][0], backtest.best_baseline
    if own >= best:
        return None
    few = f", though on only {backtest.query_links} new links" * (backtest.query_links < FEW_LINKS)
    return (
        f"A simple baseline, {baseline}, made a better list in the backtest: average precision "
        f"{best:.3g} against {own:.3g}{few}."
    )
