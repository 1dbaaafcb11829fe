"""What the report says that one event does to the rate of another."""

import pytest

from foregraph import events
from foregraph.events.data.encoding import Encoding
from foregraph.events.evaluation.earlier_events import earlier_event_ratios


def test_a_recurrence_multiplies_the_hazard_of_death_as_in_r(public_data):
    # coxph(Surv(tstart, tstop, death) ~ recurred), on colon after tmerge
    tables = (
        public_data / "events" / "colon" / f"{name}.csv.gz" for name in ("events", "subjects")
    )
    histories = events.read_histories(*tables, terminal="death")
    found = earlier_event_ratios(histories, Encoding.learn(histories), ["death"], ["recurrence"])
    assert found["rate_ratio"].item() == pytest.approx(51, rel=0.1)
