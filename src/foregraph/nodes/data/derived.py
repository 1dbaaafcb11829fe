"""Columns that were computed from the target, or it from them. As features they would leak it."""

import re
from collections.abc import Mapping

import numpy as np
from scipy.special import chdtri

from foregraph.arrays import Floats
from foregraph.tables.covariates import Values, is_numeric

# What CDC WONDER and SEER print beside a count.
_STATISTIC = re.compile(
    r"(?i)crude.rate|age.adjusted.rate|% of total|confidence.interval|standard.error"
    r"|^(lower|upper).(ci|limit)$|^(rate|smr|sir)$"
)
_LEAST_ROWS = 8
_MOST_GRADES = 10  # of a scale such as deciles of deprivation, which is no count
_MAX_ROWS, _MAX_COLUMNS = 2000, 2000


def is_statistic_of_count(name: str) -> bool:
    return bool(_STATISTIC.search(name))


def is_proportion(counts: Floats, exposure: Floats) -> bool:
    """Whether the exposures could be numbers of people, each of whom is counted at most once."""
    return not ((exposure % 1 > 0) | (counts > exposure)).any()


def made_from_counts(columns: Mapping[str, Values], counts: Floats, exposure: Floats) -> list[str]:
    """The columns that explain the counts' own Poisson noise, as no cause of them could."""
    found = []
    rate = np.nansum(counts) / np.nansum(exposure[~np.isnan(counts)]) if (counts > 0).any() else 0
    variance = 1 - rate if is_proportion(counts, exposure) else 1  # of a count, over its mean
    for name, values in columns.items():
        if not is_numeric(values) or (rows := (counts > 0) & (values > 0)).sum() < _LEAST_ROWS:
            continue
        logs = np.log([exposure[rows], values[rows], counts[rows]])
        logs = np.vstack([np.ones(rows.sum()), logs])
        triangle = np.linalg.qr((logs * np.sqrt(counts[rows])).T).R
        given, without = triangle[3, 3] ** 2, triangle[3, 3] ** 2 + triangle[2, 3] ** 2
        freedom = rows.sum() - 3  # the margin is wide, as hiding small counts narrows the rest
        if given < min(variance * min(chdtri(freedom, 0.9999), freedom / 5), without / 2):
            found.append(name)
    return found


def parts_of_counts(columns: Mapping[str, Values], counts: Floats, exposure: Floats) -> list[str]:
    """The columns that count some of the same events, as men's deaths do beside all deaths.

    A count of hospitals also grows with the area, but does not share the deaths' departures from
    what the area's size predicts.
    """
    found = []
    for name, values in columns.items():
        if not is_numeric(values):
            continue
        rows = ~np.isnan(values + counts) & (exposure > 0)
        part, whole, size = values[rows], counts[rows], exposure[rows]
        is_within = ((part >= 0) & (part <= whole) & (part % 1 == 0)).all()
        if is_within and len(np.unique(part)) > _MOST_GRADES:
            own, other = ((c - size * c.sum() / size.sum()) / np.sqrt(size) for c in (part, whole))
            if own @ other > 0.5 * np.linalg.norm(own) * np.linalg.norm(other):
                found.append(name)
    return found


def numerators(columns: Mapping[str, Values], rate: Floats) -> dict[str, str]:
    """Each column of counts, with the one over which it gives the target, up to a constant."""
    rows = np.flatnonzero(rate > 0)[:_MAX_ROWS]
    usable = {
        name: values[rows]
        for name, values in columns.items()
        if is_numeric(values) and 2 * (values[rows] > 0).sum() > len(rows)
    }
    if len(rows) < _LEAST_ROWS or not 2 <= len(usable) <= _MAX_COLUMNS:
        return {}
    table = np.array(list(usable.values()), float)
    logs, target = np.log(np.where(table > 0, table, np.nan)), np.log(rate[rows])
    found = {}
    for name, values, own in zip(usable, table, logs, strict=True):
        if not (values % 1 > 0).any() and np.isfinite(own).sum() >= _LEAST_ROWS:
            constants = (target - own + logs)[:, np.isfinite(own)]
            spread = np.nanmedian(np.abs(constants - np.nanmedian(constants, 1)[:, None]), 1)
            if spread.min() < 0.05 * np.median(np.abs(target - np.median(target))):
                found[name] = list(usable)[spread.argmin()]
    return found
