"""Whether one event model's lead over another is more than chance."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from foregraph.arrays import Floats, Ints
from foregraph.events.data.histories import Histories
from foregraph.events.evaluation.scores import FoldScore
from foregraph.learn.comparison import PairedBootstrap, ratios_of_sums

_LEAST_UNITS = 30


def paired_differences(
    fold_scores: Sequence[FoldScore], tested: Mapping[str, Histories], seed: int
) -> pl.DataFrame:
    """The bootstrap's units are sequences or, where they are few, blocks of their time."""
    sequences = sum(map(len, tested.values()))
    blocks = math.ceil(_LEAST_UNITS / sequences)
    parts: dict[str, dict[str, list[Floats]]] = defaultdict(lambda: defaultdict(list))
    for found in fold_scores:
        for score, *fraction in _fractions(found, tested[found.fold], blocks):
            parts[found.name][score].append(np.array(fraction))
    scorers = {
        name: ratios_of_sums({score: tuple(np.hstack(folds)) for score, folds in own.items()})
        for name, own in parts.items()
    }
    return PairedBootstrap(scorers, sequences * blocks, seed).differences()


def _fractions(
    found: FoldScore, tested: Histories, blocks: int
) -> Iterator[tuple[str, Floats, Floats]]:
    """Each score's name, and its numerator and denominator in each unit."""
    edges = np.linspace(tested.scored_from, tested.end, blocks + 1, axis=1)[:, 1:-1]

    def summed(sequence: Ints, time: Floats, values: Floats) -> Floats:
        unit = sequence * blocks + (time[:, None] > edges[sequence]).sum(1)
        return np.bincount(unit, values, len(tested) * blocks).astype(float)

    events = tested.events.sequence[tested.scored], tested.events.time[tested.scored]
    count = summed(*events, np.ones(found.events))
    yield "accuracy", summed(*events, found.is_hit.astype(float)), count
    if scores := found.scores:
        last = summed(np.arange(len(tested)), tested.end, scores.censored)
        yield "log_likelihood", summed(*events, scores.log_density[tested.scored]) - last, count
    errors: Floats = np.zeros((1 + len(tested.types), len(count)))
    weights = errors
    if risks := found.risks:
        squared = risks.weight * (risks.happened - risks.risk) ** 2
        errors, weights = (
            np.array([summed(risks.sequence, risks.time, column) for column in part.T])
            for part in (squared, risks.weight)
        )
    yield "brier_any", errors[0], weights[0]
    yield "brier_types", errors[1:].mean(0), weights[1:].mean(0)
