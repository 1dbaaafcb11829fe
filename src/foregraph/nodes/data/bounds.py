"""The least and greatest values that a numeric target can take."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.errors import InputError
from foregraph.tables.table import Table

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-np.inf, np.inf)

# Kinds of quantity, by the words of a column's name.
_SIGNED = r"change|growth|diff|difference|delta|net|excess|anomaly|trend|margin|log|ln|logit|z"
_PERCENTAGE = r"%|pct|perc|percent|percentage"
# A percentage of one of these, unlike one of adults or of births, may pass 100.
_STANDARD = r"expected|target|baseline|normal|control|average|mean|median|poverty|gdp"
_PROPORTION = r"proportion|prop|share|fraction|probability|prevalence|coverage|uptake"
# By custom a rate of one of these is a share of people, and is not given per 1,000 or 100,000.
_SHARE_RATES = (
    r"vaccination|vaccine|vax|immuni[sz]ation|literacy|survival|cure|response|completion"
    r"|graduation|attendance|participation|adherence|compliance|retention|employment|turnout"
)
_CROWD = 10  # labels
_AMOUNT = (
    r"rates?|ratio|smr|sir|per|risk|incidence|mortality|counts?|number|cases|deaths|births|visits"
    r"|admissions|population|density|concentration|income|price|cost|unemployment|precipitation"
)


def target_bounds(
    table: Table,
    target: str,
    values: Floats,
    stated: Sequence[float | None] | None,
    notes: list[str],
) -> Bounds:
    """Those that are `stated`, or else those of the target's kind if no value contradicts them."""
    if stated is not None:
        if len(stated) != 2 or not (bounds := _closed(stated))[0] < bounds[1]:
            raise InputError(f"bounds must be a least and a greatest value; got {stated!r}.")
        outside = pl.Series((values < bounds[0]) | (values > bounds[1]))
        table.reject(outside, target, f"this lies outside --bounds {bounds[0]:g},{bounds[1]:g}.")
        return bounds
    known = values[~np.isnan(values)]
    if (known < 0).any():
        return UNBOUNDED
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", target).lower()
    spaced = re.sub(r"(?<=\w{3})(?=rates?\d*(\b|_))", " ", spaced)  # deathrate
    words = re.findall(r"%|[^\W\d_]+", re.sub(r"per[ _.]cent", "percent", spaced))

    def says(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words)

    most = known.max(initial=0)
    is_percentage = says(_PERCENTAGE) or table.frame[target].str.ends_with("%").any()
    phrase = " ".join(words)
    is_relative = re.search(rf"(\bof( the)? ({_STANDARD})|predicted)\b", phrase)
    # The words must be adjacent: a death rate among the vaccinated is no share.
    is_rate_of_people = re.search(
        rf"\b(({_SHARE_RATES}) rates?|rate of ({_SHARE_RATES}))\b", phrase
    )
    is_share = is_percentage or is_rate_of_people or says(_PROPORTION)
    if says(_SIGNED):
        return UNBOUNDED
    end = _crowded_end(known)
    if is_share and most <= 100 and not (is_relative or says("per|ratio")):
        # A prevalence or a percentage that never passes 1 may still be out of 100.
        is_fraction = most > 0.5 or not (is_rate_of_people or says("prevalence"))
        end = 1.0 if most <= 1 and is_fraction and not is_percentage else 100.0
    if end:
        kind = "a proportion" if end == 1 else "a percentage"
        notes.append(f"{target} is taken for {kind}, from 0 to {end:g}. --bounds changes that.")
        return 0.0, end
    if is_percentage or says(f"{_AMOUNT}|{_PROPORTION}"):
        return 0.0, np.inf
    # Values pile up at the ends of a scale, as counts do at 0.
    is_piled = [(known == end).sum() >= 3 for end in (0, most)]
    if is_piled[1] and most in (1, 100):
        return 0.0, float(most)
    return (0.0, np.inf) if is_piled[0] else UNBOUNDED


def _crowded_end(known: Floats) -> float | None:
    """1 or 100, if the values crowd up to it and none passes it. A free tail would thin out first.

    The tenth largest of 1,000 normal values is about 0.9 standard deviations below the largest.
    """
    if len(known) < 2 * _CROWD or known.max() > 100:
        return None
    end = 1.0 if known.max() <= 1 else 100.0
    gap = end - np.sort(known)[-max(_CROWD, len(known) // 100)]
    return end if gap < min(known.std() / 2, end / 20) else None


def _closed(stated: Sequence[float | None]) -> Bounds:
    low, high = (
        end if given is None else float(given) for given, end in zip(stated, UNBOUNDED, strict=True)
    )
    return low, high
