"""Whether records that share a DOI or a title are one paper. Where in doubt, they stay apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, product
from typing import NamedTuple

# Titles made of these recur in every issue of a journal.
_STOCK_WORDS = frozenset(
    """a about abstract abstracts acknowledgement acknowledgements acknowledgment acknowledgments
    al an and announcement announcements annual answer author authors back board book books brief
    by call case chair chairs chief co column comment commentary comments committee conclusion
    conclusions conference contents corner correction correspondence corrigendum cover desk
    discussion editor editorial editorials editors erratum et for foreword from front general guest
    highlights image in index information introduction invited issue journal keynote letter letters
    list matter meeting memoriam message month new news note notes obituary of on organizing our
    overview page paper papers poster preface president presidents proceedings program readers
    reply report research respond response review reviewers reviews s section session special
    summary table thanks the this title to untitled volume week welcome workshop""".split()  # noqa: SIM905
)
_DISTINCTIVE_WORDS = 3  # with so many others, a title and a year need no more evidence
_RELATED_ABSTRACTS, _SAME_ABSTRACT = 0.3, 0.8  # the share of words that two have in common
_LARGEST_GROUP = 50  # of records that are all compared with each other


class Record(NamedTuple):
    """What is compared. Text is in lower case, without punctuation."""

    paper: str
    origin: str
    pmid: str | None
    own_id: str | None
    doi: str | None
    database_ids: str
    title: str | None
    abstract: str | None
    date: str | None
    author: str | None
    page: str | None
    is_erratum: bool


Paper = list[Record]


def clusters(records: Iterable[Record]) -> list[set[str]]:
    """The sets of ids that are one paper. They do not depend on the order of the records."""
    papers: defaultdict[str, Paper] = defaultdict(list)
    for record in records:
        papers[record.paper].append(record)
    leader = {key: key for key in papers}
    everything = [record for paper in papers.values() for record in paper]
    for field, is_same in (("doi", _same_by_doi), ("title", _same_by_title)):
        for group in _groups(everything, field):
            ids = sorted({leader[record.paper] for record in group})
            for first, *others in _unambiguous(ids, papers, is_same):
                for other in others:
                    papers[first] += papers.pop(other)
                leader.update((record.paper, first) for record in papers[first])
    found = ({record.paper for record in paper} for paper in papers.values())
    return [ids for ids in found if len(ids) > 1]


def _groups(records: list[Record], field: str) -> Iterator[list[Record]]:
    groups: defaultdict[str, list[Record]] = defaultdict(list)
    for record in records:
        if value := getattr(record, field):
            groups[value.replace(" ", "")].append(record)
    for _, group in sorted(groups.items()):
        if len(group) <= _LARGEST_GROUP:
            yield group
            continue
        # A supplement's DOI, or "Editorial": only the closest records are worth comparing.
        closest: defaultdict[str, list[Record]] = defaultdict(list)
        for record in group:
            detail = record.title if field == "doi" else record.abstract
            closest[detail or record.paper].append(record)
        yield from (close for _, close in sorted(closest.items()) if len(close) <= _LARGEST_GROUP)


def _unambiguous(
    ids: list[str], papers: dict[str, Paper], is_same: Callable[[Paper, Paper], bool]
) -> Iterable[list[str]]:
    """Those that match each other and the same others. One that fits two rivals joins neither."""
    matches = {key: {key} for key in ids}
    for one, other in combinations(ids, 2):
        if is_same(papers[one], papers[other]):
            matches[one].add(other)
            matches[other].add(one)
    alike: defaultdict[frozenset[str], list[str]] = defaultdict(list)
    for key, matching in matches.items():
        alike[frozenset(matching)].append(key)
    return alike.values()


def _values(paper: Paper, field: str) -> set[str]:
    return {value for record in paper if (value := getattr(record, field))}


def _agree(one: Paper, other: Paper, field: str) -> bool | None:
    """Whether they share a value of this field, or None if either has none."""
    first, second = _values(one, field), _values(other, field)
    return not first.isdisjoint(second) if first and second else None


def _overlap(one: Paper, other: Paper, field: str, min_words: int = 1) -> float | None:
    """The greatest share of one text's words that are in the other's; None if either has none."""

    def word_sets(paper: Paper) -> list[set[str]]:
        found = ({word for word in text.split() if len(word) > 1} for text in _values(paper, field))
        return [words for words in found if len(words) >= min_words]

    pairs = product(word_sets(one), word_sets(other))
    return max((len(a & b) / min(len(a), len(b)) for a, b in pairs), default=None)


def _abstracts_overlap(one: Paper, other: Paper) -> float | None:
    return _overlap(one, other, "abstract", min_words=10)


def _listed_apart(one: Paper, other: Paper) -> bool:
    """Whether some database has given them different ids."""
    first, second = (set(" ".join(_values(p, "database_ids")).split()) for p in (one, other))
    databases = [{key.partition(":")[0] for key in ids} for ids in (first, second)]
    return first.isdisjoint(second) and not databases[0].isdisjoint(databases[1])


def _same_by_doi(one: Paper, other: Paper) -> bool:
    """A DOI is one paper's, unless it is plainly that of a whole book or supplement."""
    if _agree(one, other, "pmid") is False:
        return False
    same_page, authors = _agree(one, other, "page"), _overlap(one, other, "author")
    if _agree(one, other, "title") is not False:
        return same_page is not False or authors != 0  # a book may have two "Discussion"s
    if False in (same_page, _agree(one, other, "own_id")) or _listed_apart(one, other):
        return False
    abstracts = _abstracts_overlap(one, other)
    if (_overlap(one, other, "title") or 0) >= 0.75:
        return abstracts is None or abstracts >= _RELATED_ABSTRACTS
    # One database may have translated the title, or one author may have written both.
    if abstracts is not None:
        return abstracts >= _SAME_ABSTRACT and authors != 0
    return not _agree(one, other, "origin") if authors is None else authors > 0


def _same_by_title(one: Paper, other: Paper) -> bool:
    if any(_agree(one, other, field) is False for field in ("pmid", "doi", "own_id")):
        return False
    is_erratum = [any(record.is_erratum for record in paper) for paper in (one, other)]
    authors, abstracts = _overlap(one, other, "author"), _abstracts_overlap(one, other)
    same_page, same_abstract = _agree(one, other, "page"), (abstracts or 0) >= _SAME_ABSTRACT
    if (
        is_erratum[0] != is_erratum[1]
        or _listed_apart(one, other)
        or authors == 0
        or (abstracts is not None and abstracts < _RELATED_ABSTRACTS)
        # A paper in press is paged from 1.
        or (same_page is False and not same_abstract)
        or not _same_year(one, other, is_confirmed=bool(same_page) or same_abstract)
    ):
        return False
    title = min(_values(one, "title") & _values(other, "title") or _values(one, "title"))
    words = (word for word in title.split() if word not in _STOCK_WORDS and not word.isdecimal())
    # Chinese and Japanese have no spaces between words.
    distinctive = sum(1 if word.isascii() else max(1, len(word.encode()) // 9) for word in words)
    return same_abstract or distinctive >= (1 if authors else _DISTINCTIVE_WORDS)


def _same_year(one: Paper, other: Paper, *, is_confirmed: bool) -> bool:
    """The year must agree, except that a paper may be online in the year before its issue."""
    pairs = [sorted(pair) for pair in product(_values(one, "date"), _values(other, "date"))]
    for earlier, later in pairs:
        apart = int(later[:4]) - int(earlier[:4])
        if apart == 0 or (apart == 1 and len(earlier) > 4 and is_confirmed):
            return True
    return is_confirmed and not pairs
