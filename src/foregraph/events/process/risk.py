"""What lies ahead of each history: its next event, and its risks within a window."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.stats import qmc

from foregraph.arrays import Floats, Ints
from foregraph.events.process.protocol import PointProcess
from foregraph.events.process.simulation import Paths, simulate_events, type_shares, wait
from foregraph.parallel import job_map
from foregraph.run import log

T = TypeVar("T")

PATHS = 128
_PATHS_AT_ONCE, _BYTES_AT_ONCE = 16384, 16_000_000
_WORTH_THREADS = 8  # blocks; fewer would not repay the import
_MOST_EVENTS = 5000  # of one path in one window
_QUASI_RANDOM_EVENTS = 16  # the first events of a path, which take quasi-random numbers
_TYPE_STRATA = 16


@dataclass(frozen=True)
class Window:
    """For each history, and each type of the model. A terminal event competes with all others."""

    any_risk: Floats  # [histories] of any event, exactly
    risk: Floats  # [histories, types] of at least one
    count: Floats  # [histories, types] expected


def risk_of_any(model: PointProcess, paths: Paths, length: float) -> Floats:
    """Of any event within a length of time. This is exact, and needs no simulation."""
    everyone = paths[np.arange(len(paths))]
    return -np.expm1(-wait(model, everyone, np.full(len(paths), np.inf), paths.now + length)[1])


def _in_blocks(work: Callable[[Ints], T], paths: Paths, copies: int) -> list[T]:
    """Work through groups of paths whose copies fit in memory together."""
    count, width = len(paths), sum(part[0].nbytes for part in paths.memory.values())
    size = max(min(_PATHS_AT_ONCE, _BYTES_AT_ONCE // width) // copies, 1)
    blocks = np.split(np.arange(count), range(size, count, size))
    if len(blocks) < _WORTH_THREADS:
        return [work(rows) for rows in blocks]
    return job_map(work, blocks)


def window_risks(
    model: PointProcess,
    paths: Paths,
    window: float,
    streams: Ints,
    copies: int = PATHS,
    seed: int = 0,
) -> Window:
    """Simulate each history's window, on the condition that something happens in it.

    A history's random numbers are set by its number in `streams`, so its result does not depend
    on the other histories, and its error is not theirs.
    """
    sobol = qmc.Sobol(2 * _QUASI_RANDOM_EVENTS, rng=seed).random_base2((copies - 1).bit_length())[
        :copies
    ]
    chance = risk_of_any(model, paths, window)

    def simulated(rows: Ints) -> tuple[Floats, Floats]:
        log.info(f"Simulating the window: {rows[0]:,} of {len(paths):,}")
        return _given_any(model, paths[rows], chance[rows], streams[rows], window, sobol, seed)

    risk, count = map(np.concatenate, zip(*_in_blocks(simulated, paths, copies), strict=True))
    return Window(chance, risk * chance[:, None], count * chance[:, None])


def _given_any(
    model: PointProcess,
    paths: Paths,
    chance: Floats,
    streams: Ints,
    window: float,
    sobol: Floats,
    seed: int,
) -> tuple[Floats, Floats]:
    copies = len(sobol)

    def draws(event: int, number: Ints) -> Floats:
        if event < _QUASI_RANDOM_EVENTS:
            table = sobol[:, 2 * event : 2 * event + 2].T
        else:
            table = np.random.default_rng([seed, event]).random((2, copies))
        turns = np.random.default_rng([seed, event, 1]).random((2, 1))
        shifts = turns * (streams[number // copies] + 1) % 1
        uniforms: Floats = (table[:, number % copies] + shifts) % 1
        if event == 0:
            uniforms[0] *= chance[number // copies]
        return uniforms

    futures = paths[np.arange(len(paths)).repeat(copies)]
    encoding = model.encoding
    seen, first, count = np.zeros((3, len(futures), len(encoding.types)))
    rng = np.random.default_rng(seed)
    for events in simulate_events(model, futures, futures.now + window, draws, rng, _MOST_EVENTS):
        count[events.path] += events.shares
        first[events.path] += events.shares * (1 - seen[events.path])
        seen[events.path, events.type] = 1
    seen, first, count = (x.reshape(len(paths), copies, -1).mean(1) for x in (seen, first, count))
    # Both estimate the risk. Summed chances are steadier for a rare type, counts for a common one.
    risk = np.minimum(seen * seen + (1 - seen) * first, np.minimum(count, 1))
    return risk, np.where(np.isin(encoding.types, encoding.terminal), risk, count)


def waiting_times(model: PointProcess, paths: Paths, quantiles: list[float]) -> Floats:
    """[histories, quantiles] of the wait for an event; NaN past the longest follow-up fitted."""
    exponentials = -np.log1p(-np.array(quantiles))

    def waits(rows: Ints) -> Floats:
        futures = paths[rows.repeat(len(quantiles))]
        now = futures.now
        arrived, _ = wait(
            model, futures, np.tile(exponentials, len(rows)), now + model.encoding.horizon
        )
        return np.where(arrived, futures.now - now, np.nan).reshape(len(rows), -1)

    return np.concatenate(_in_blocks(waits, paths, len(quantiles)))


def next_type_probabilities(model: PointProcess, paths: Paths) -> Floats:
    """[histories, types]: the chances of the next event's type, whenever it comes."""
    horizon = model.encoding.horizon
    chance = risk_of_any(model, paths, horizon)
    strata = (np.arange(_TYPE_STRATA) + 0.5) / _TYPE_STRATA

    def chances(rows: Ints) -> Floats:
        futures = paths[rows.repeat(_TYPE_STRATA)]
        exponentials = -np.log1p(-np.outer(chance[rows], strata)).ravel()
        wait(model, futures, exponentials, futures.now + horizon)
        mean: Floats = type_shares(model, futures).reshape(len(rows), _TYPE_STRATA, -1).mean(1)
        return mean

    return np.concatenate(_in_blocks(chances, paths, _TYPE_STRATA))
