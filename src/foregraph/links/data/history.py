"""A corpus seen from a forecast's origin: all that a model may know."""

from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.corpus.corpus import Corpus
from foregraph.corpus.features.cleaning import date_corpus
from foregraph.corpus.features.dated import DatedCorpus, Edges, count_until
from foregraph.corpus.features.text import Words, count_words
from foregraph.corpus.store.folder import read_corpus
from foregraph.errors import InputError, check_range
from foregraph.graph.adjacency import simple_adjacency
from foregraph.graph.cooccurrence import meetings
from foregraph.links.data.calendar import (
    STEPS,
    YEAR,
    Step,
    end_of_full_data,
    iso,
    last_whole_period,
    resolution,
    unit_name,
    wave,
)
from foregraph.links.data.indexing import IndexingLag
from foregraph.links.data.memo import Memo
from foregraph.links.data.pairs import Pairs
from foregraph.tables.dates import day_number, parse_day
from foregraph.tables.durations import duration_days
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource

DateLike = str | int | date
MAX_STEPS = 30
TRAINING_STEPS = 3
# A graph is worth learning from once it has this many links and this share of the records.
_MIN_LINKS, _MIN_SHARE = 10, 0.01


@dataclass(frozen=True)
class Limits:
    """What bounds the time and memory that a large corpus takes. A smaller one meets none of them.

    Attributes:
        entries: the most neighbours, over all concepts, from which features are computed. Past
            this, the concepts with the most neighbours keep only their strongest.
        papers: how many of a snapshot's latest papers give the features of its text.
        visits: the most pairs that are screened for each one that is wanted. Past this, pairs are
            drawn at random from the walks, and the others are never visited.
    """

    entries: int = 16_000_000
    papers: int = 200_000
    visits: int = 5_000


NO_LIMITS = Limits(2**60, 2**60, 2**60)


@dataclass(frozen=True)
class Snapshot:
    """The concepts and links known on one day. Ages are counted in `step`s."""

    corpus: DatedCorpus
    day: int
    step: Step
    memo: Memo
    limits: Limits = field(default_factory=Limits)

    @property
    def size(self) -> int:
        return count_until(self.corpus.concept_day, self.day)

    @property
    def links(self) -> Edges:
        return self.corpus.links.between(-np.inf, self.day)

    @property
    def adjacency(self) -> sp.csr_array:
        links = self.links
        build = partial(simple_adjacency, links.source, links.target, self.size)
        return self.memo.get_large(("adjacency", self.day), len(links) // 2, build)

    @cached_property
    def degree(self) -> Floats:
        key = "degree", self.day
        degree: Floats = self.memo.get(key, lambda: np.diff(self.adjacency.indptr).astype("f"))
        return degree

    @property
    def unlinked_pairs(self) -> int:
        return self.size * (self.size - 1) // 2 - len(self.links)

    @property
    def latest_papers(self) -> tuple[int, int]:
        """The start and stop of the papers whose text gives features."""
        known = count_until(self.corpus.paper_day, self.day)
        return max(0, known - self.limits.papers), known

    def by_degree(self, pairs: Pairs) -> tuple[Ints, Ints]:
        """Each pair's end with more links, and its other end."""
        swap = self.degree[pairs.u] < self.degree[pairs.v]
        return np.where(swap, pairs.v, pairs.u), np.where(swap, pairs.u, pairs.v)

    def ages(self, days: Ints) -> Floats:
        """The ages of those sorted days that have passed."""
        passed = days[: count_until(days, self.day)]
        ages: Floats = ((self.day - passed) / self.step.length).astype(np.float32)
        return ages


@dataclass(frozen=True)
class History:
    """Models reach links only through this type, which gives out nothing after `origin`.

    Attributes:
        unit: the resolution of the dates.
        notes: what a reader should know about how the origin was chosen.
        min_papers: how many papers must join a pair for it to count as a new link. A pair stops
            being a candidate at its first paper all the same.
    """

    corpus: DatedCorpus
    origin: int
    step: Step
    unit: Step
    notes: tuple[str, ...] = ()
    memo: Memo = field(default_factory=Memo)
    min_papers: int = 1
    limits: Limits = field(default_factory=Limits)

    def all_notes(self) -> list[str]:
        """The notes, any indexing lag, and what the cleaning rules dropped."""
        notes = [*self.notes, *_left_out(self.corpus)]
        if lag := self.indexing_lag:
            last_step = self.day(1), self.origin
            notes.append(
                f"About {lag.waiting(*last_step):,.0f} of the {sum(lag.counts(*last_step)):,} "
                f"papers of the last {self.step.label()} seem not to be indexed yet. The forecast "
                "allows for the links that they will add. A backtest cannot, so it finds too few."
            )
        return notes

    @cached_property
    def indexing_lag(self) -> IndexingLag | None:
        return IndexingLag.find(self.corpus, [self.day(back) for back in range(4)])

    def day(self, steps_back: int) -> int:
        return self.step.shift(self.origin, -steps_back)

    def at(self, day: int) -> Snapshot:
        return Snapshot(self.corpus, min(day, self.origin), self.step, self.memo, self.limits)

    @cached_property
    def present(self) -> Snapshot:
        return self.at(self.origin)

    def until(self, day: int) -> "History":
        """The history as it stood on an earlier day."""
        return replace(self, origin=min(day, self.origin))

    @cached_property
    def first_useful_day(self) -> int:
        links, records = self.present.links.day, self.corpus.records.day
        if len(links) < _MIN_LINKS:
            return self.origin
        share = int(_MIN_SHARE * count_until(records, self.origin))
        return int(max(links[_MIN_LINKS - 1], records[share]))

    @cached_property
    def span(self) -> int:
        """The whole steps since the graph became worth learning from: the longest horizon."""
        return sum(self.day(back) >= self.first_useful_day for back in range(1, MAX_STEPS + 1))

    def new_links(self, known: int, after: int, until: int) -> Edges:
        """The links that reached `min_papers` in (after, until].

        Their concepts were seen by `known`, and were then unlinked.
        """
        links, first_day = self.corpus.links, self.corpus.links.day
        if self.min_papers > 1:
            key = "taken up", self.min_papers
            links, first_day = self.memo.get(key, lambda: _taken_up(self.corpus, self.min_papers))
        rows = slice(*(count_until(links.day, day) for day in (after, min(until, self.origin))))
        is_new = (links.source[rows] < self.at(known).size) & (first_day[rows] > known)
        return Edges(*(column[rows][is_new] for column in (links.source, links.target, links.day)))

    def new_pairs(self, steps_back: int, period: int) -> Pairs:
        """The pairs of a past snapshot that linked in the step `period` (from 0) after it."""
        start = steps_back - period
        links = self.new_links(self.day(steps_back), self.day(start), self.day(start - 1))
        return Pairs.of_edges(links)

    @cached_property
    def training_period(self) -> tuple[int, int, int]:
        """The steps that a model learns from, and how many records and new links they hold."""
        steps, days = min(self.span, TRAINING_STEPS), self.corpus.records.day
        records = count_until(days, self.origin) - count_until(days, self.day(steps))
        return steps, records, sum(len(self.new_pairs(back + 1, 0)) for back in range(steps))

    def horizon_steps(self, horizon: str) -> float:
        """A horizon in steps, if the data can support it."""
        days = duration_days(horizon)
        if days < 0.98 * self.unit.length:
            raise InputError(
                f"The data are dated by {unit_name(self.unit)}, so they cannot support a horizon "
                f"of {horizon}. Ask for {self.unit.label()} or more."
            )
        if days > 1.01 * self.span * self.step.length:
            raise InputError(
                f"There is too little history for a horizon of {horizon}: from "
                f"{iso(self.first_useful_day)} to {iso(self.origin)} the data support at most "
                f"{self.step.label(self.span)}. Ask for a shorter horizon, or add older data."
            )
        return min(days / self.step.length, self.span)


def _taken_up(corpus: DatedCorpus, papers: int) -> tuple[Edges, Ints]:
    """The links that reach so many papers, dated by the last of those; and their first days.

    An edge that names no paper stands for as many as its count.
    """
    records = corpus.records
    source, target, last = meetings(
        records.concepts, np.where(records.paper < 0, records.weight, 1), least=papers
    )
    every = Pairs.of_edges(corpus.links).keys
    order = np.argsort(every)
    places = order[np.searchsorted(every, Pairs(source, target).keys, sorter=order)]
    return Edges(source, target, records.day[last]), corpus.links.day[places]


def _left_out(corpus: DatedCorpus) -> list[str]:
    counts = ", ".join(f"{rule} ({rows:,})" for rule, rows in corpus.dropped.items())
    return [f"Left out: {counts}."] if counts else []


def words_of(source: History | Snapshot) -> Words:
    return source.memo.get("words", lambda: count_words(source.corpus))


def parse_as_of(as_of: DateLike | None, options: TableOptions | None) -> date | None:
    return (
        None
        if as_of is None
        else parse_day(as_of, "The as-of date", options.date_order if options else None)
    )


def linked_corpus(
    corpus: Corpus, links_from: str | None, until: date | None, require_text: bool = False
) -> DatedCorpus:
    """The clean corpus up to a date, which must hold at least one link."""
    dated = date_corpus(corpus, links_from=links_from, until=until, require_text=require_text)
    if require_text and not len(dated.papers):
        raise InputError(
            "The paper's protocol drops papers without a title or an abstract, which is all of "
            "these."
        )
    if not len(dated.links):
        when = f" on or before {until}" if until else ""
        raise InputError(" ".join([f"No two concepts are linked{when}.", *_left_out(dated)]))
    return dated


def read_history(
    data: Corpus | TableSource,
    *,
    as_of: DateLike | None = None,
    links_from: str | None = None,
    options: TableOptions | None = None,
    require_text: bool = False,
    min_papers: int = 1,
) -> History:
    """Clean a corpus, then choose the origin and the longest step that fits twice."""
    check_range("min_papers", min_papers, 1, 1_000_000)
    until = parse_as_of(as_of, options)
    dated = linked_corpus(read_corpus(data, options), links_from, until, require_text)
    unit = resolution(dated.records)
    origin, notes = _origin(dated, unit, until)
    if unit == YEAR:
        unit = wave(dated.records.day[: count_until(dated.records.day, origin)])
    steps = [step for step in STEPS if step.length >= unit.length] or [unit]
    histories = [History(dated, origin, step, unit, notes, min_papers=min_papers) for step in steps]
    history = next((h for h in histories if h.span >= 2), histories[-1])
    if not history.span:
        raise InputError(
            f"There is too little history: a forecast from {iso(origin)} needs at least "
            f"{_MIN_LINKS} links that were made a {unit_name(unit)} or more before it. Add older "
            "data."
        )
    return history


def _origin(corpus: DatedCorpus, unit: Step, as_of: date | None) -> tuple[int, tuple[str, ...]]:
    days = corpus.records.day
    today = date.today()
    origin = end_of_full_data(corpus.records, unit, min(as_of or today, today))
    reason = "which are strays, lie in the future or only part-fill their period"
    if as_of is not None:
        asked = last_whole_period(day_number(min(as_of, today)), unit)
        # A thin last period is taken at the user's word, but not a date beyond the data's end.
        if days[-1] > min(unit.shift(asked, -1), asked - 60):
            origin = asked
            reason = f"whose {unit_name(unit)} is not complete"
    notes = []
    if later := len(days) - count_until(days, origin):
        notes.append(
            f"The forecast starts from {iso(origin)}. The fit leaves out {later:,} later records, "
            f"{reason}; the pairs that they link are not listed. --as-of sets the date."
        )
    elif as_of is not None and origin != day_number(as_of):
        notes.append(f"The forecast starts from {iso(origin)}, where the data before {as_of} end.")
    return origin, tuple(notes)
