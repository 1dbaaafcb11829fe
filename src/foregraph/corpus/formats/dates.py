"""Publication dates as citations write them, and the choice of the first public one.

Where a date is vague it is taken late, because an early one would put a paper's text into
backtests of a time before it was written.
"""

import re
from datetime import date
from functools import lru_cache

YEAR_CELL = r"\b[12]\d{3}\b"  # what a database's column of years must hold
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_YEAR = re.compile(r"(?<!\d)[12]\d{3}(?!\d)")
_IN_NUMBERS = re.compile(
    r"(?<!\d)([12]\d{3})(?:[ /.-](\d\d?)\b(?:[ /.-](\d\d?)(?!\d))?|(\d\d)(\d\d)\b)"
)
# A month's name, with the day before it or the day or days after it
_NAMED = re.compile(
    rf"(?:\b(\d\d?) )?\b({'|'.join(_MONTHS)})[a-z]*(?:[ ./-]+(?:\d\d?-)?(\d\d?)\b(?! [a-z]))?"
)
_SEASON = re.compile(r"(?i)spring|summer|autumn|fall|winter|quart|trimest")


def _spelled(year: int, month: int = 0, day: int = 0) -> str:
    if not 1 <= month <= 12:
        return str(year)
    try:
        return date(year, month, day).isoformat()
    except ValueError:
        return f"{year}-{month:02}"


@lru_cache(maxsize=50_000)
def citation_date(text: str | None) -> str | None:
    """`2009 Dec`, `24-27 Sept. 2019`, `Summer 2016` or `20060110`, at the precision given.

    A range stands for its end, and a season for its year.
    """
    text = (text or "").lower().strip().replace("–", "-")
    years, months = list(map(int, _YEAR.findall(text))), _NAMED.findall(text)
    if years and months:
        before, name, after = months[-1]
        month, is_year_first = _MONTHS.index(name) + 1, _YEAR.match(text)
        runs_over = is_year_first and len(years) == 1 and month < _MONTHS.index(months[0][1]) + 1
        day = after or (0 if is_year_first else before)
        return _spelled(max(years) + bool(runs_over), month, int(day or 0))
    if found := _IN_NUMBERS.search(text):
        year, month, day = (
            int(part or 0) for part in (found[1], found[2] or found[4], found[3] or found[5])
        )
        is_span_of_years = not day and month > 12 and month == (year + 1) % 100  # 1977-78
        return _spelled(year + is_span_of_years, month, day)
    return str(max(years)) if years else None


def _period_end(text: str) -> str:
    """Sorts periods by their last days, so that 2006-01-10 comes before 2006."""
    return text.ljust(10, "~")


def _entry_date(entered: str | None, issue: str | None) -> str | None:
    """Older records copy the start of their issue as their entry, padded to a month's first day."""
    day, end = citation_date(entered), citation_date(issue)
    if not (issue and day and end and day.endswith("-01")):
        return day
    year, month = _YEAR.search(issue), _NAMED.search(issue.lower())
    start = _spelled(int(year[0]), _MONTHS.index(month[2]) + 1) if year and month else end
    if day < start:
        return day
    is_copy = day == (start + "-01-01")[:10] or _SEASON.search(issue)
    return None if is_copy else day[:7]


@lru_cache(maxsize=50_000)
def first_public(
    issue: str | None, online: str | None, entered: str | None, accepted: str | None = None
) -> str | None:
    """The earliest of the issue's date, the electronic date and the entry into PubMed.

    A journal that runs late dates its issues in the past, so an issue that ends before the paper
    was accepted says nothing.
    """
    printed, accepted = citation_date(issue), citation_date(accepted)
    others = [day for day in (citation_date(online), _entry_date(entered, issue)) if day]
    if printed and accepted and _period_end(printed) < accepted:
        printed = None if others else accepted
    return min(filter(None, [printed, *others]), key=_period_end, default=None)


def chapter_date(contributed: str | None, entered: str | None, book: str | None) -> str | None:
    """A book's own date is the last resort: a reference work gains chapters for decades."""
    return first_public(None, contributed, entered) or citation_date(book)
