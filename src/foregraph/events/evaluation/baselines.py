"""The rules for the next type that any model has to beat."""

import numpy as np

from foregraph.arrays import Ints
from foregraph.events.data.histories import Events, Histories, ranks, sort_keys


def _previous(events: Events) -> Ints:
    """For each event, its sequence's last strictly earlier one, or -1."""
    keys = sort_keys(events.sequence, events.time)
    before = np.searchsorted(keys, keys) - 1
    return np.where((before >= 0) & (events.sequence[before] == events.sequence), before, -1)


def _commonest_so_far(events: Events) -> Ints:
    """The commonest type in each event's sequence up to that event; the latest, if several."""
    count = len(events.type)
    order = np.lexsort((events.type, events.sequence))
    pairs = events.sequence[order] * (events.type.max(initial=0) + 1) + events.type[order]
    occurrence = np.empty(count, int)
    occurrence[order] = ranks(np.unique(pairs, return_counts=True)[1])
    # Counting on from the sequence's first event lets one running maximum serve all sequences.
    running_count = np.searchsorted(events.sequence, events.sequence) + occurrence
    leader: Ints = np.maximum.accumulate(running_count * count + np.arange(count)) % count
    return events.type[leader]


def rules(training: Histories, tested: Histories) -> dict[str, Ints]:
    """Each tested event's type as every rule predicts it. Both come from one table."""
    size, scored = len(training.types), training.scored
    overall = training.scored_by_type
    majority, events = int(overall.argmax()), tested.events
    previous = _previous(events)

    def last_types(events: Events) -> Ints:
        return np.append(events.type, size)[_previous(events)]

    # Where the counts leave it open, the same type comes again, or else the commonest.
    transitions = 0.5 * np.eye(size + 1, size) + 0.4 * overall / (overall.sum() + 1)
    np.add.at(transitions, (last_types(training.events)[scored], training.events.type[scored]), 1)
    return {
        "majority": np.full(len(tested.events.type), majority),
        "repeat-last": np.append(events.type, majority)[previous],
        "own-commonest": np.append(_commonest_so_far(events), majority)[previous],
        "markov": transitions.argmax(1)[last_types(tested.events)],
    }
