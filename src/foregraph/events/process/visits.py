"""A visit is one arrival with a set of types.

A model gives the intensity Λ of visits, and the chance q_k that a type picked from a visit is k.
If such a visit holds c_k types on average, type k comes at the rate Λ q_k c_k. The other types
join the picked one independently, with the chances that give each of them exactly that rate. Where
no events are tied, every c_k is 1 and this is the ordinary marked point process.
"""

import numpy as np

from foregraph.arrays import Bools, Floats, Ints

_SUREST = 0.999  # no visit is impossible for lacking a type
_TINY = 1e-300


def companion_chances(shares: Floats, sizes: Floats, picked: Ints) -> Floats:
    """[visits, types]: the chance that each type comes with the picked one."""
    as_companion = shares * (sizes - 1)
    of_others = np.maximum(as_companion.sum(1, keepdims=True) - as_companion, _TINY)
    chances: Floats = np.minimum((sizes[picked, None] - 1) * as_companion, _SUREST * of_others)
    chances /= of_others
    chances[np.arange(len(picked)), picked] = 0
    return chances


def log_chance_of_sets(shares: Floats, sizes: Floats, present: Bools) -> Floats:
    """Of each visit's set of types, summed over which was picked. An empty set gets 0."""
    visit, picked = np.nonzero(present)
    chances = companion_chances(shares[visit], sizes, picked)
    each = np.where(present[visit], chances, 1 - chances)
    each[np.arange(len(visit)), picked] = shares[visit, picked]
    total = np.where(present.any(1), -np.inf, 0)
    np.logaddexp.at(total, visit, np.log(np.maximum(each, _TINY)).sum(1))
    return total
