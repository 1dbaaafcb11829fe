"""The forecast of next year's new links, from the end of every quarter of five public data sets.

Each figure is a mean absolute log ratio of the forecast to the count that came.
"""

import numpy as np
from harness import public_data

from foregraph.links.data.calendar import QUARTER, YEAR, iso, last_whole_period
from foregraph.links.data.history import read_history
from foregraph.links.ranking.rate import RateRule, forecast_rate

FIRST_ORIGINS = {
    "drug-reviews": "1995",
    "long-covid": "2022",
    "tags-ask-ubuntu": "2012",
    "ndc-substances": "2009",
    "hpo": "2013",
}

for name, first in FIRST_ORIGINS.items():
    whole, errors, inside = read_history(public_data("links", name)), [], []
    origin = last_whole_period(whole.day(1), QUARTER)
    while iso(origin) >= first and (past := whole.until(origin)).span >= 2:
        rate = forecast_rate(past, RateRule())
        low, expected, high = rate.within(1)
        came = len(whole.new_links(origin, origin, past.day(-1)))
        errors.append(np.abs(np.log(np.array([expected, rate.past[-1]]) / came)))
        inside.append(low <= came <= high)
        origin = (YEAR if whole.unit == YEAR else QUARTER).shift(origin, -1)
    ours, same = np.mean(errors, axis=0)
    print(f"| {name} | {len(errors)} | {ours:.2f} | {same:.2f} | {np.mean(inside):.0%} |")
