"""When each sequence was observed, by its subjects table, its rows' status or its events."""

import numpy as np
import polars as pl

from foregraph.arrays import Bools, Floats
from foregraph.errors import InputError
from foregraph.events.data.columns import as_flags
from foregraph.events.data.histories import Spans
from foregraph.events.data.layouts import Layout, status_columns
from foregraph.events.data.timescale import Moment, Timescale
from foregraph.tables.table import Table

_TOTALS = ["total", "totals", "grand total", "sum", "mean", "average"]


class EventTables:
    """An events table and its subjects. Sequences are numbered in the order of their ids."""

    def __init__(
        self, table: Table, subjects: Table | None, scale: Timescale, layout: Layout
    ) -> None:
        self.table, self.subjects, self.scale, self.layout = table, subjects, scale, layout
        own = table.text("sequence")
        listed = subjects.text("sequence") if subjects else own
        if subjects:
            problem = "this sequence is listed twice. Give each one row."
            subjects.reject(~listed.is_first_distinct(), "sequence", problem)
            is_total = listed.str.to_lowercase().is_in(_TOTALS) & ~listed.is_in(own.implode())
            subjects.reject(is_total, "sequence", "a row of totals is no sequence. Delete it.")
            problem = f"this sequence is missing from {subjects.name}. Add it, with its follow-up."
            table.reject(~own.is_in(listed.implode()), "sequence", problem)
        elif len(own) and own[-1].lower() in _TOTALS and (own == own[-1]).sum() == 1:
            table.fail(len(own) - 1, "sequence", "a row of totals is no sequence. Delete it.")
        ids = listed.unique().sort()
        self.ids = ids.to_numpy().astype(object)
        self.sequence = ids.search_sorted(own).to_numpy().astype(int)
        self.subject = ids.search_sorted(listed).to_numpy().astype(int)
        self.time, self.followed = scale.read(table, layout.time), True
        self.since = self.time  # when the values in each row take effect
        if layout.status and "start" in table:
            self.since = scale.read(table, "start")
        elif layout.status:
            self.since = self._from_zero(self.time, table.name)

    def _from_zero(self, end: Floats, where: str) -> Floats:
        """The starts of follow-up, where none is given."""
        if self.scale.calendar or _far_from_zero(self.time, end):
            raise InputError(
                "The times are dates, or all lie far from 0, so follow-up cannot start at 0. "
                f"Give each sequence's entry in a column named start of {where}."
            )
        return np.zeros(len(end))

    def reject(self, bad: Bools, column: str, problem: str, limit: Floats | None = None) -> None:
        """Fail at the first bad row, naming its sequence; {} stands for the row's `limit`."""
        if bad.any():
            row = bad.argmax()
            if limit is not None:
                problem = problem.format(self.scale.show(limit[row]))
            message = f"sequence {self.ids[self.sequence[row]]} {problem}"
            self.table.reject(pl.Series(bad), column, message)

    def _by_subject(self, values: Floats) -> Floats:
        return values[np.argsort(self.subject)]

    def _extreme(self, values: Floats, pick: np.ufunc) -> Floats:
        """The least or greatest value of each sequence; NaN where it has none."""
        found = np.full(len(self.ids), np.nan)
        pick.at(found, self.sequence, values)
        return found

    def refuse_censored_rows(self, named: list[str], least: int) -> None:
        """In a survival table, a row whose status is 0 ends follow-up, and is no event.

        Fewer such rows than `least` are put down to chance.
        """
        is_last = self.time == self._extreme(self.time, np.fmax)[self.sequence]
        for column in status_columns(self.table, named):
            happened, codes = as_flags(self.table, column), self.table.frame[column]
            if set(codes.unique()) == {"1", "2"}:  # as R's survival package codes it
                happened = (codes == "2").to_numpy()
            if happened is None or not happened.any() or (~happened).sum() < least:
                continue
            if is_last[~happened].all() and self._may_end_follow_up()[~happened].any():
                problem = (
                    "this row seems to mark censoring, but here every row is an event. A survival "
                    "table has one row a patient, no other end of follow-up, and a model of first "
                    "events. Otherwise use the columns sequence,start,stop,event. If the column "
                    "only describes each event, rename it."
                )
                self.table.reject(pl.Series(~happened), column, problem)

    def _may_end_follow_up(self) -> Bools:
        if not (self.subjects and "end" in self.subjects):
            return np.ones(len(self.time), bool)
        end = self._by_subject(self.scale.read(self.subjects, "end"))
        return np.asarray(self.time >= end[self.sequence])

    def spans(self, common_end: Moment | None, from_first_event: bool = False) -> Spans:
        """The time under observation, once checked against the events.

        Where no start is given it is 0 or, with `from_first_event`, that event.
        """
        if self.layout.status:
            return self._start_stop(common_end)
        return self._to_end(common_end, from_first_event)

    def _to_end(self, common_end: Moment | None, from_first_event: bool) -> Spans:
        subjects, count = self.subjects, len(self.ids)
        if subjects and "end" in subjects:
            if common_end is not None:
                raise InputError(f"{subjects.name} gives each end of follow-up. Leave out --end.")
            end = self._by_subject(self.scale.read(subjects, "end"))
        elif common_end is not None:
            end = np.full(count, self.scale.moment(common_end, "--end"))
        elif subjects:
            raise InputError(
                f"{subjects.name} has no column named end, for the end of follow-up. "
                "Say which it is (--column end=NAME), or give one --end for all."
            )
        else:
            self.followed = False
            first, last = self._extreme(self.time, np.fmin), self._extreme(self.time, np.fmax)
            return Spans(np.arange(count), first, last)
        if subjects and "start" in subjects:
            start = self._by_subject(self.scale.read(subjects, "start"))
        elif from_first_event:
            start = np.fmin(self._extreme(self.time, np.fmin), end)
        else:
            start = self._from_zero(end, "the --subjects table")
        problem = "has an event after its follow-up ends, at {}. Correct one or the other."
        self.reject(self.time > end[self.sequence], "time", problem, end[self.sequence])
        for index in np.flatnonzero(end < start):
            raise InputError(
                f"Sequence {self.ids[index]} ends at {self.scale.show(end[index])}, before it "
                f"starts at {self.scale.show(start[index])}. Correct one or the other."
            )
        return Spans(np.arange(count), start, end)

    def _start_stop(self, common_end: Moment | None) -> Spans:
        if common_end is not None:
            raise InputError("A start-stop table gives its own follow-up. Leave out --end.")
        start, stop = self.since, self.time
        if self.layout.is_survival:  # in which a patient may be lost on the first day
            self.reject(stop < start, self.layout.time, "ends before it starts, at {}.", start)
        else:
            self.reject(stop <= start, "stop", "has a row that stops no later than it starts.")
        order = np.lexsort((start, self.sequence))
        previous = np.full(len(order), -np.inf)
        follows = np.diff(self.sequence[order]) == 0
        previous[order[1:][follows]] = stop[order[:-1][follows]]
        problem = "has rows that overlap: this one starts before another stops, at {}."
        self.reject(start < previous, "start", problem, previous)
        opens = (start > previous)[order]
        first, last = order[opens], order[np.roll(opens, -1)]
        if subjects := self.subjects:
            absent = pl.Series(~np.isin(self.subject, self.sequence))
            problem = f"this sequence has no rows in {self.table.name}, and so no follow-up."
            subjects.reject(absent, "sequence", problem)
            edges = {"start": self._extreme(start, np.fmin), "end": self._extreme(stop, np.fmax)}
            for column in filter(subjects.__contains__, edges):
                differs = self.scale.read(subjects, column) != edges[column][self.subject]
                problem = (
                    f"the rows of sequence {self.ids[self.subject[differs.argmax()]]} in "
                    f"{self.table.name} {column} at another time. Correct one or the other."
                )
                subjects.reject(pl.Series(differs), column, problem)
        return Spans(self.sequence[first], start[first], stop[last])


def _far_from_zero(times: Floats, ends: Floats) -> bool:
    """As years do, and a spreadsheet's numbers for dates."""
    # One or two patients may well have all their events late, so more is asked of their numbers.
    if len(times) < 10 or times.min() < (1500 if len(ends) >= 5 else 20_000):
        return False
    return bool(min(times.min(), ends.min()) > 0.7 * ends.max())
