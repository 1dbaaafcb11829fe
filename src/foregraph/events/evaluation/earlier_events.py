"""How much having had one type of event goes with the rate of another."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.data.steps import Steps
from foregraph.events.models.classical.cox_regression import CoxRegression
from foregraph.events.models.classical.partial_likelihood import PartialLikelihood
from foregraph.learn.coefficients import coefficient_table

_MOST_STEPS, _MOST_TERMS = 60_000, 60
_LEAST_EVENTS, _LEAST_SEQUENCES = 20, 20


def earlier_event_ratios(
    histories: Histories, encoding: Encoding, outcomes: Sequence[str], earlier: Sequence[str]
) -> pl.DataFrame | None:
    """Hazard ratios from the data, by Cox regression on the covariates and on "has had" each type.

    A model's own answer to "what would one more event do" depends on when and in whom it is asked.
    Large data are sampled by sequence.
    """
    share = _MOST_STEPS / (len(histories.events.time) + len(histories))
    sample = histories.select(np.random.default_rng(0).random(len(histories)) < share)
    if not earlier or len(sample) < _LEAST_SEQUENCES or len(encoding.terms) > _MOST_TERMS:
        return None
    steps = Steps.of(sample, encoding)
    rows, (source, slot) = np.flatnonzero(steps.exposure > 0), steps.outcomes()
    start, stop = ((steps.inputs.age + t)[rows].round(9) for t in (steps.risk_from, steps.risk_to))
    sequence = steps.sequence[rows]
    first = [sample.first_time(sample.types.index(name))[sequence] for name in earlier]
    has_had = np.column_stack(first) <= steps.start[rows, None]
    adjusting = [not (t.covariate in earlier or t.no_event_yet) for t in encoding.terms]
    design = np.column_stack([has_had, steps.inputs.covariates[rows][:, adjusting]])
    tables = []
    for outcome in outcomes:
        k = encoding.types.index(outcome)
        if len(cases := np.searchsorted(rows, source[slot == k])) >= _LEAST_EVENTS:
            until = np.where(steps.inputs.eligible[rows, k], stop, start)
            fit = CoxRegression.fit(PartialLikelihood(start, until, design, cases), sequence, False)
            errors = np.where(fit.is_open, np.nan, np.sqrt(np.diag(fit.covariance)))[: len(earlier)]
            own = coefficient_table(earlier, fit.effects[: len(earlier)], errors, is_log_ratio=True)
            tables.append(own.drop_nulls("rate_ratio").with_columns(type=pl.lit(outcome)))
    return pl.concat(tables) if any(map(len, tables)) else None
