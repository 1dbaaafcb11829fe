"""Balanced sets of labelled pairs, as the paper's models learn from and are judged on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError
from foregraph.links.data.calendar import DAY, MONTH, Step, iso
from foregraph.links.data.history import History, words_of
from foregraph.links.data.pairs import Pairs
from foregraph.tables.durations import DAYS_PER_YEAR, duration_days

PAPER_LEADS, PAPER_SPACING, PAPER_SAMPLES = ("1m", "12m", "24m", "36m"), "12m", 45_922
_WINDOWS, _VALIDATION_SHARE = 12, 0.1


@dataclass(frozen=True)
class Schedule:
    """The lead times, and the spacing of a sequence's snapshots, counted in `tick`s."""

    tick: Step
    leads: tuple[int, ...]
    spacing: int

    @classmethod
    def fitted(
        cls, history: History, leads: Sequence[str], spacing: str, repeats: int
    ) -> "Schedule":
        """Round to the dates' resolution, and shrink to fit the longest lead `repeats` times."""
        tick = MONTH if history.unit == DAY and history.step.months else history.unit
        wanted = [duration_days(length) / tick.length for length in (spacing, *leads)]
        if not leads:
            raise InputError("leads must hold at least one lead time, such as 12m.")
        longest = max(1, round(max(wanted)))
        for share in (1, 2 / 3, *(1 / parts for parts in range(2, longest + 1))):
            gap, *ticks = (max(1, round(length * share)) for length in wanted)
            if tick.shift(history.origin, -repeats * max(ticks) - gap) >= history.first_useful_day:
                return cls(tick, tuple(sorted(set(ticks))), gap)
        raise InputError(
            "The data are too short for a sequence of snapshots: this needs "
            f"{tick.label(repeats + 1)} between the first links ({iso(history.first_useful_day)}) "
            f"and {iso(history.origin)}. Add older data, or give finer dates."
        )

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Schedule":
        return cls(Step(**plain["tick"]), tuple(plain["leads"]), plain["spacing"])

    @property
    def never(self) -> int:
        """The class of a pair that does not link; the lead times are the classes before it."""
        return len(self.leads)

    def sequence(self, day: int, length: int) -> list[int]:
        """The days of the snapshots that end at `day`, oldest first."""
        return [self.tick.shift(day, -back * self.spacing) for back in reversed(range(length))]

    def describe(self) -> str:
        leads = ", ".join(map(self.tick.label, self.leads))
        return f"Lead times {leads}; snapshots {self.tick.label(self.spacing)} apart."


@dataclass(frozen=True)
class Examples:
    """Pairs, each seen from its own snapshot.

    Attributes:
        lead: the lead time's class.
        wait: the years until the link; NaN for a pair that does not link.
    """

    pairs: Pairs
    day: Ints
    lead: Ints
    wait: Floats

    @classmethod
    def join(cls, parts: Sequence["Examples"]) -> "Examples":
        pairs = Pairs.from_keys(np.concatenate([part.pairs.keys for part in parts]))
        return cls(
            pairs,
            *(
                np.concatenate([getattr(p, name) for p in parts])
                for name in ("day", "lead", "wait")
            ),
        )

    @property
    def linked(self) -> Bools:
        return ~np.isnan(self.wait)

    def __len__(self) -> int:
        return len(self.day)

    def __getitem__(self, rows: Ints | Bools) -> "Examples":
        return Examples(self.pairs[rows], self.day[rows], self.lead[rows], self.wait[rows])

    def by_day(self) -> Iterator[tuple[int, Ints]]:
        """Each snapshot's day, with its rows."""
        for day in np.unique(self.day).tolist():
            yield day, np.flatnonzero(self.day == day)


@dataclass(frozen=True)
class Study:
    """What a model may learn from.

    Attributes:
        cutoff: no training or validation label is dated after it.
        as_published: follow the paper where it lets the future in or depends on a pair's order.
    """

    history: History
    schedule: Schedule
    cutoff: int
    training: Examples
    validation: Examples
    as_published: bool = False

    def contents(self) -> tuple[Any, ...]:
        """All the data that a network sees, to tell one study's checkpoints from another's."""
        corpus, words = self.history.corpus, words_of(self.history)
        edges = vars(corpus.records), corpus.mentions, corpus.citations
        nodes = corpus.paper_day, corpus.concept_day, words.papers, words.names
        return self.training, self.validation, edges, nodes


@dataclass(frozen=True)
class Predictions:
    """For balanced examples: P(link), P(each lead class), and the years to wait if it links."""

    link: Floats
    lead: Floats | None
    wait: Floats | None = None


def _unlinked(size: int, linked: Pairs, count: int, rng: np.random.Generator) -> Pairs:
    """Distinct pairs drawn uniformly from those of `size` concepts that are not in `linked`."""
    total = size * (size - 1) // 2
    # Drawing as many more as there are links leaves enough, however dense the graph.
    numbers = rng.choice(total, min(total, count + len(linked)), replace=False)
    u = ((1 + np.sqrt(1 + 8.0 * numbers)) // 2).astype(np.int64)
    pairs = Pairs.of(u, numbers - u * (u - 1) // 2)
    return pairs[~pairs.isin(linked)][:count]


def window_examples(
    history: History, schedule: Schedule, day: int, count: int, rng: np.random.Generator
) -> Examples:
    """Pairs of one snapshot: half link within the longest lead time, and half do not."""
    ends = [schedule.tick.shift(day, lead) for lead in schedule.leads]
    new, made = history.new_links(day, day, ends[-1]), history.at(ends[-1]).links
    negatives = _unlinked(
        history.at(day).size, Pairs.of_edges(made), min(len(new), count // 2), rng
    )
    chosen = rng.permutation(len(new))[: len(negatives)]
    # A link dated by its period's end was made, on average, half a period earlier.
    wait = (new.day[chosen] - day - history.unit.length / 2) / DAYS_PER_YEAR
    return Examples(
        Pairs.of_edges(new)[chosen] + negatives,
        np.full(2 * len(chosen), day),
        np.r_[np.searchsorted(ends, new.day[chosen]), np.full(len(chosen), schedule.never)],
        np.r_[wait, np.full(len(chosen), np.nan)],
    )


def require_both_classes(examples: Examples, purpose: str) -> Examples:
    if min(examples.linked.sum(), (~examples.linked).sum()) < 2:
        raise InputError(
            f"There are too few new links, or too few unlinked pairs, for {purpose}. Add more data."
        )
    return examples


def study_of_the_past(history: History, schedule: Schedule, samples: int, seed: int) -> Study:
    """Examples from the latest snapshots whose longest lead time has passed by the origin."""
    rng, tick = np.random.default_rng(seed), schedule.tick
    stride = max(1, schedule.spacing // 4)
    backs = range(0, min(3 * schedule.spacing, _WINDOWS * stride), stride)
    days = [tick.shift(history.origin, -schedule.leads[-1] - back) for back in backs]
    days = [day for day in days if day >= history.first_useful_day] or days[:1]
    examples = Examples.join(
        [window_examples(history, schedule, day, samples // len(days), rng) for day in days]
    )
    # A pair that appears in several snapshots stays on one side of the split.
    held_out = np.zeros(len(examples), bool)
    for side in (examples.linked, ~examples.linked):
        keys = rng.permutation(np.unique(examples.pairs.keys[side]))
        held_out |= np.isin(examples.pairs.keys, keys[: max(2, int(_VALIDATION_SHARE * len(keys)))])
    training, validation = examples[~held_out], examples[held_out]
    return Study(
        history, schedule, history.origin, require_both_classes(training, "training"), validation
    )


def backtest_protocol(
    history: History, leads: Sequence[str], spacing: str, samples: int, seed: int
) -> tuple[Study, Examples]:
    """The test pairs share one snapshot, and every training label was known by its day."""
    schedule = Schedule.fitted(history, leads, spacing, repeats=2)
    cutoff = schedule.tick.shift(history.origin, -schedule.leads[-1])
    test = window_examples(
        history, schedule, cutoff, samples // 4, np.random.default_rng([seed, 1])
    )
    study = study_of_the_past(history.until(cutoff), schedule, samples - samples // 4, seed)
    return study, require_both_classes(test, "a test set")


def paper_protocol(
    history: History, leads: Sequence[str], spacing: str, samples: int, seed: int
) -> tuple[Study, Examples]:
    """Section 4.5: links of 19, 1 and 9 months; as many pairs that never link, dated at the end.

    Every example looks back by a random lead time. The three spans shrink with the lead times.
    """
    rng, schedule = np.random.default_rng(seed), Schedule.fitted(history, leads, spacing, repeats=2)
    tick, links = schedule.tick, history.present.links
    spans = [max(1, round(months * schedule.leads[-1] / 36)) for months in (9, 1, 19)]
    bounds = [tick.shift(history.origin, -back) for back in np.cumsum([0, *spans]).tolist()]
    recent = links.between(bounds[-1], history.origin)
    negatives = _unlinked(
        history.present.size, Pairs.of_edges(links), min(len(recent), samples // 2), rng
    )
    chosen = rng.permutation(len(recent))[: len(negatives)]
    ticks = np.array(
        [tick.shift(history.origin, -back) for back in range(sum(spans) + schedule.leads[-1] + 1)]
    )
    formed = np.searchsorted(-ticks, -recent.day[chosen], side="right") - 1
    lead = rng.integers(len(schedule.leads), size=(2, len(chosen)))
    looked_back = np.array(schedule.leads)[lead]
    wait = looked_back[0] * tick.length / DAYS_PER_YEAR
    positives = Examples(
        Pairs.of_edges(recent)[chosen], ticks[formed + looked_back[0]], lead[0], wait
    )
    never = replace(
        positives,
        pairs=negatives,
        day=ticks[looked_back[1]],
        lead=np.full_like(lead[1], schedule.never),
        wait=wait * np.nan,
    )
    part = np.searchsorted(np.cumsum(spans), formed, side="right")
    test, validation, training = (
        require_both_classes(
            Examples.join([positives[part == number], never[part == number]]), purpose
        )
        for number, purpose in enumerate(("a test set", "a validation set", "training"))
    )
    return Study(history, schedule, bounds[2], training, validation, as_published=True), test
