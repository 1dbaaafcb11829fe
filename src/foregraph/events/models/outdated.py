"""The forecasts that a model saved by version 0.2.0 would get wrong.

Such a file does not say what its training data was like, so the data in hand must show it.
"""

import numpy as np

from foregraph.errors import InputError
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.data.once import never_repeated

_TIED_SHARE = 0.03  # about how much risks are overstated


def refuse_outdated(encoding: Encoding, histories: Histories) -> None:
    if encoding.version > 1:
        return
    tied = np.diff(histories.visit) == 0
    once = [name for name in never_repeated(histories) if name in encoding.types]
    changing = histories.changing_covariates + [
        t.covariate for t in encoding.terms if t.no_event_yet
    ]
    if tied.sum() > max(_TIED_SHARE * len(tied), 1):
        reason = "took each code of a visit for a visit of its own, which overstates risks"
    elif changing:
        reason = f"held {changing[0]} at its last value, though it changes, which biases risks"
    elif once:
        reason = f"left a sequence at risk of {once[0]!r} after it, though that type never recurs"
    else:
        return
    raise InputError(
        f"This model was saved by foregraph 0.2.0, which {reason}. It still scores events. "
        "To forecast, fit it again with this version."
    )
