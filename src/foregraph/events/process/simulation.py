"""The one simulator. It inverts each model's own compensator, so no time is cut into steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import FitError
from foregraph.events.data.histories import Histories, sort_keys
from foregraph.events.data.steps import Step
from foregraph.events.process.incidence import Origins
from foregraph.events.process.protocol import Memory, PointProcess, take
from foregraph.events.process.visits import companion_chances
from foregraph.parallel import stop_if_cancelled

_TOLERANCE = 1e-5  # of the compensator, before one last Newton step
_CHECK_EVERY, _STEADY_AFTER = 250, 10_000  # events

# (an event's number in its path, the paths' numbers) to uniforms [2, paths], for its time and type
Draws = Callable[[int, Ints], Floats]


@dataclass
class Paths:
    """Histories in progress: the memory after each one's last step, and the time since."""

    memory: Memory
    time: Floats  # of the last jump
    waited: Floats
    cell: Ints
    entry: Floats
    origin: Floats
    covariates: Floats
    eligible: Bools

    @classmethod
    def at(cls, model: PointProcess, histories: Histories, sequence: Ints, time: Floats) -> Self:
        """Some sequences as they stood at some times. Covariates keep the values they had then."""
        histories, sequence, _ = Origins(histories, sequence, time).alone()
        steps = model.steps(histories)
        keys = sort_keys(steps.sequence, steps.start)
        last = np.searchsorted(keys, sort_keys(sequence, time), side="right") - 1
        return cls(
            model.memory_after(steps, last),
            steps.time[last],
            time - steps.time[last],
            steps.inputs.cell[last],
            histories.entry[sequence],
            histories.origin[sequence],
            steps.inputs.covariates[last],
            steps.inputs.eligible[last],
        )

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Ints) -> Self:
        """A copy of some paths."""
        parts = {name: part[rows] for name, part in vars(self).items() if name != "memory"}
        return replace(self, memory=take(self.memory, rows), **parts)

    @property
    def now(self) -> Floats:
        return self.time + self.waited

    def step(
        self, model: PointProcess, rows: Ints, cell: Ints, counts: Floats, marks: Floats
    ) -> None:
        """Take a step, now, on some paths: with a visit on each, or on none."""
        now = self.now[rows]
        if counts.any():
            encoding = model.encoding
            self.covariates[rows] = encoding.after_visit(self.covariates[rows], counts)
            for slot in map(encoding.types.index, encoding.once):
                self.eligible[rows, slot] &= counts[:, slot] == 0
        step = Step(
            first=np.zeros(len(rows), bool),
            jumps=np.ones(len(rows), bool),
            cell=cell,
            elapsed=self.waited[rows],
            age=now - self.origin[rows],
            since_entry=now - self.entry[rows],
            counts=counts,
            arrivals=counts.any(1).astype(float),
            eligible=self.eligible[rows],
            marks=marks,
            covariates=self.covariates[rows],
        )
        for name, part in model.advance(take(self.memory, rows), step).items():
            self.memory[name][rows] = part
        self.time[rows], self.waited[rows], self.cell[rows] = now, 0, cell


def wait(
    model: PointProcess, paths: Paths, exponential: Floats, limit: Floats
) -> tuple[Bools, Floats]:
    """Move paths on until the compensator reaches an exponential draw, or time reaches a limit.

    Returns whether each draw was reached, and the compensator so far.
    """
    mesh, rows = model.mesh, np.arange(len(paths))
    arrived, spent = np.zeros(len(paths), bool), np.zeros(len(paths))
    while len(rows):
        start = paths.waited[rows]
        stop = remaining = np.maximum(limit[rows] - paths.time[rows], start)
        if mesh:
            cell = paths.cell[rows]
            stop = np.clip(mesh.edge(cell + 1) - mesh.edge(cell), start, remaining)
        curve = model.curve(paths.memory if len(rows) == len(paths) else take(paths.memory, rows))
        available, wanted = model.total(curve, start, stop)[0], exponential[rows] - spent[rows]
        if np.isnan(available).any():
            raise FitError(f"The intensity of {model.name} is no longer a number: it has exploded.")
        inside = available > wanted
        paths.waited[rows] = stop
        if inside.any():
            chosen = (part[inside] for part in (start, stop, wanted, available))
            paths.waited[rows[inside]] = _invert(model, take(curve, inside), *chosen)
        arrived[rows], spent[rows] = inside, spent[rows] + np.minimum(available, wanted)
        rows = rows[~inside & (stop < remaining)]
        if len(rows):
            encoding = model.encoding
            nothing = (np.zeros((len(rows), n)) for n in (encoding.slots, len(encoding.marks)))
            paths.step(model, rows, paths.cell[rows] + 1, *nothing)
    return arrived, spent


def _invert(
    model: PointProcess,
    curve: Memory,
    start: Floats,
    stop: Floats,
    wanted: Floats,
    available: Floats,
) -> Floats:
    """Where the integral from `start` reaches `wanted`: Newton's method, kept inside a bracket.

    SciPy's `find_root` cannot use the derivative, and makes simulation five to eight times slower.
    """
    low, high = start.copy(), stop.copy()
    found = start + (stop - start) * np.maximum(wanted / available, 1e-9)
    rows, error = np.arange(len(start)), np.full(len(start), np.inf)
    for _ in range(200):
        guess = found[rows]
        integral, rate = model.total(take(curve, rows), start[rows], guess)
        excess = integral - wanted[rows]
        low[rows] = np.where(excess <= 0, guess, low[rows])
        high[rows] = np.where(excess > 0, guess, high[rows])
        with np.errstate(all="ignore"):
            newton = guess - excess / rate
        done = (abs(excess) < _TOLERANCE) | (high[rows] - low[rows] <= 1e-7 * high[rows])
        trusted = (low[rows] <= newton) & (newton <= high[rows]) & (abs(excess) < 0.7 * error[rows])
        found[rows] = np.where(trusted, newton, np.where(done, guess, (low + high)[rows] / 2))
        error[rows], rows = abs(excess), rows[~done]
        if not len(rows):
            break
    return found


def type_shares(model: PointProcess, paths: Paths) -> Floats:
    """[paths, types]: the chance that a type picked from a visit now is each one."""
    shares = model.shares(paths.memory, paths.waited, paths.now)[:, :-1] + 1e-300
    shares *= paths.eligible[:, :-1]
    normalised: Floats = shares / np.maximum(shares.sum(1, keepdims=True), 1e-300)
    return normalised


@dataclass(frozen=True)
class Arrivals:
    """The next visit of each path that has one."""

    path: Ints
    time: Floats
    present: Bools  # [visits, types]
    chances: Floats  # [visits, types] of being present
    marks: Floats  # standardised


def simulate_events(
    model: PointProcess,
    paths: Paths,
    limit: Floats,
    draws: Draws,
    rng: np.random.Generator,
    most: float,
) -> Iterator[Arrivals]:
    """Yield every path's first visit, then its second, until a limit or a terminal event.

    `rng` draws the marks. A path heading for more than `most` events counts as an explosion.
    """
    encoding, number = model.encoding, np.arange(len(paths))
    is_terminal = np.isin(encoding.types, encoding.terminal)
    begun, checked, count = paths.now, paths.now, 0
    while len(number):
        stop_if_cancelled()
        for_time, for_type = draws(count, number)
        arrived = np.flatnonzero(wait(model, paths, -np.log1p(-for_time), limit[number])[0])
        if not len(arrived):
            return
        paths, number, count = paths[arrived], number[arrived], count + 1
        shares, now = type_shares(model, paths), paths.now
        picked = (shares.cumsum(1)[:, :-1] <= for_type[arrived, None]).sum(1)
        present, chances = picked[:, None] == np.arange(len(is_terminal)), shares
        if encoding.visit_sizes:
            joining = companion_chances(shares, encoding.sizes[:-1], picked)
            present |= _spread(for_type[arrived], len(is_terminal)) < joining
            ends = present & is_terminal
            present &= ~ends | (ends.cumsum(1) == 1)  # nobody dies twice
            chances = np.minimum(shares * encoding.sizes[:-1], 1)
        marks = _draw_marks(model, paths, rng) if encoding.marks else np.zeros((len(now), 0))
        yield Arrivals(number, now, present, chances, marks)
        if count % _CHECK_EVERY == 0:
            ahead = limit[number] - now
            # A burst may pass, so a path's event rate counts only once it is well under way.
            by_lately = _CHECK_EVERY * ahead > 20 * most * (now - checked[number])
            by_average = count * ahead > 2 * most * (now - begun[number])
            if (
                count > most
                or (count > most / 50 and by_lately.any())
                or (count >= _STEADY_AFTER and by_average.any())
            ):
                raise FitError(
                    f"The simulation explodes: a sequence is heading for more than {most:,.0f} "
                    "events. Each event may set off more than one other. Use a shorter time, "
                    "fewer sequences or a weaker excitation."
                )
            checked[number] = now
        alive = np.flatnonzero(~present[:, is_terminal].any(1))
        if len(alive):
            counts = np.pad(present[alive], [(0, 0), (0, 1)]).astype(np.float32)
            paths.step(model, alive, np.zeros(len(alive), int), counts, marks[alive])
        if len(alive) < len(number):
            paths, number = paths[alive], number[alive]


def _spread(uniforms: Floats, count: int) -> Floats:
    """[rows, count]: more uniforms from each one's last digits, which are its path's own."""
    multipliers = np.random.default_rng(0).uniform(2**16, 2**20, count)
    spread: Floats = np.outer(uniforms, multipliers) % 1
    return spread


def _draw_marks(model: PointProcess, paths: Paths, rng: np.random.Generator) -> Floats:
    log_weight, mean, deviation = model.mark_mixture(paths.memory, paths.waited)
    chosen = np.arange(len(mean)), (log_weight + rng.gumbel(size=log_weight.shape)).argmax(1)
    return np.asarray(rng.normal(mean[chosen], deviation[chosen]))
