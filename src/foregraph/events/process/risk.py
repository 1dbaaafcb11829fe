"""What lies ahead of each history: its next event, and its risks within a window."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar
from zlib import crc32

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.events.process.incidence import Incidence, Origins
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
MANY_TYPES = 25  # past which a draw costs so much that some averages take fewer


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


def simulated_incidence(
    model: PointProcess, origins: Origins, windows: Floats, copies: int, seed: int
) -> Incidence:
    """Simulate each window, on the condition that something happens in it.

    An origin's random numbers are set by its id and time, so its result does not depend on the
    others, and its error is not theirs.
    """
    paths, ids = Paths.at(model, *origins), origins.histories.ids[origins.sequence]
    since_entry = paths.now - paths.entry
    streams = np.array(
        [crc32(f"{n} {t:.6g}".encode()) for n, t in zip(ids, since_entry, strict=True)]
    )
    from scipy.stats import qmc  # slow to import

    sobol = qmc.Sobol(2 * _QUASI_RANDOM_EVENTS, rng=seed)
    points = sobol.random_base2((copies - 1).bit_length())[:copies]

    def simulated(window: float, rows: Ints) -> Floats:
        log.info(f"Simulating the window: {rows[0]:,} of {len(paths):,}")
        chance = risk_of_any(model, paths[rows], window)
        risk, count = _given_any(model, paths[rows], chance, streams[rows], window, points, seed)
        with_any = np.c_[np.ones(len(rows)), risk], np.c_[count.sum(1), count]
        return np.asarray(np.stack(with_any, 1) * chance[:, None, None])

    lengths, place = np.unique(windows, return_inverse=True)
    found = [np.concatenate(_in_blocks(partial(simulated, w), paths, copies)) for w in lengths]
    # Each window has its own simulation error, which must not make a longer one less risky.
    return Incidence(*np.maximum.accumulate(found)[place].transpose(2, 1, 0, 3))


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
        count[events.path] += events.chances
        first[events.path] += events.chances * (1 - seen[events.path])
        seen[events.path] = np.maximum(seen[events.path], events.present)
    seen, first, count = (x.reshape(len(paths), copies, -1).mean(1) for x in (seen, first, count))
    # Both estimate the risk. Summed chances are steadier for a rare type, counts for a common one.
    risk = np.minimum(seen * seen + (1 - seen) * first, np.minimum(count, 1))
    return risk, np.where(
        np.isin(encoding.types, [*encoding.terminal, *encoding.once]), risk, count
    )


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
    """[histories, types]: the chance that the next visit has each type, whenever it comes."""
    horizon = model.encoding.horizon
    chance = risk_of_any(model, paths, horizon)
    count = 4 if len(model.encoding.types) > MANY_TYPES else 16
    strata = (np.arange(count) + 0.5) / count

    def chances(rows: Ints) -> Floats:
        futures = paths[rows.repeat(count)]
        exponentials = -np.log1p(-np.outer(chance[rows], strata)).ravel()
        wait(model, futures, exponentials, futures.now + horizon)
        mean: Floats = type_shares(model, futures).reshape(len(rows), count, -1).mean(1)
        return np.minimum(mean * model.encoding.sizes[:-1], 1)

    return np.concatenate(_in_blocks(chances, paths, count))
