"""The rules by which several records of a paper become one."""

from collections import Counter

import polars as pl

from foregraph.corpus.corpus import PAPER_COLUMN, Tables, is_retracted
from foregraph.corpus.formats.batch import (
    EXPORTS,
    KEYWORD,
    MEDLINE,
    MERGED,
    PUBMED,
    TABLE,
    TAGGED,
    is_among,
    keep,
    optional,
    origin_rank,
)
from foregraph.corpus.formats.identifiers import SEPARATOR, all_items, is_same_title, joined
from foregraph.corpus.store.keywords import Keywords
from foregraph.errors import InputError

_FROM_NLM = pl.col("origin").is_in([PUBMED, MEDLINE])
_TEXTS = ("title", "abstract", "first_author", "pages")
_MAX_YEARS_APART = 3
_MIN_CLASHES = 3


def merge(
    part: Tables,
    headings: pl.DataFrame,
    keywords: Keywords,
    dropped: Counter[str],
    *,
    keep_retracted: bool,
) -> Tables:
    """One row for each paper, mention, citation and relation in a part of the store.

    A newer PubMed record replaces an older one, with its headings and references. What other
    sources say of the paper is added to it. `headings` gives the `id` of each `heading` by name.
    """
    tables = _without_deleted(part, dropped)
    _check_shared_ids(tables["papers"])
    tables = _without_replaced(tables)
    mentions = _with_keywords(_resolved(tables["mentions"], headings), tables["papers"], keywords)
    mentions = _distinct_mentions(mentions, dropped)
    same_relation = {"source", "target", "paper", "time", "count", "relation"}
    relations = _distinct(tables["relations"], same_relation, dropped, "repeated relations")
    citations = _distinct(tables["citations"], {"source", "target"}, dropped, "repeated citations")
    papers = _one_row_a_paper(tables["papers"], [mentions, relations], dropped)
    if not keep_retracted and len(retracted := papers.drop_nulls("retracted")["id"]):
        stands = ~is_among("paper", retracted)
        mentions = keep(mentions, stands, dropped, "mentions in retracted papers")
        relations = keep(relations, stands, dropped, "relations in retracted papers")
    merged = zip(PAPER_COLUMN, [papers, mentions, citations, relations], strict=True)
    return {name: frame.drop("_order", "_key") for name, frame in merged}


def is_same_paper(suffix: str) -> pl.Expr:
    """Whether `title`, or failing that `date`, is like the column of that name with a suffix."""
    years = [pl.col(f"date{end}").str.slice(0, 4).cast(int) for end in ("", suffix)]
    same_title = is_same_title(pl.col("title"), pl.col(f"title{suffix}"))
    return pl.coalesce(same_title, (years[0] - years[1]).abs() <= _MAX_YEARS_APART)


def _check_shared_ids(papers: pl.DataFrame) -> None:
    """Refuse tables that number their rows alike, whose different papers would become one."""
    details = map(optional, ("doi", "pmid", *_TEXTS))
    rows = papers.select("id", "date", "origin", *details).with_row_index()
    own = rows.filter(origin=TABLE).unique("id", keep="last", maintain_order=True)
    pairs = own.join(rows, on="id", maintain_order="left_right")
    pairs = pairs.filter(pl.col("index") != pl.col("index_right"))
    pairs = pairs.with_columns(is_same=is_same_paper("_right")).drop_nulls("is_same")
    clashes = pairs.filter(~pl.col("is_same"))
    # A few may be corrected or translated titles.
    is_mostly = len(clashes) >= _MIN_CLASHES and 2 * len(clashes) > len(pairs)
    if len(certain := clashes.filter(is_mostly | _is_more_than_retitled())):
        clash = certain.row(0, named=True)
        one, other = ((clash[f"title{e}"] or clash[f"date{e}"])[:60] for e in ("_right", ""))
        raise InputError(
            f"Different papers share ids: {clash['id']} is both {one!r} and {other!r}. If a "
            "table's ids are its row numbers or a whole book's DOI, delete that column, or name a "
            "better one: --column id=PMID"
        )


def _is_more_than_retitled() -> pl.Expr:
    """Whether a table's row differs from the `_right` one in more than a corrected title."""

    def differs(column: str) -> pl.Expr:
        return pl.col(column) != pl.col(f"{column}_right")

    # Beside a database's record or a PMID, a table may hold a translation or the year.
    in_two_tables = (pl.col("origin_right") == TABLE) & differs("pmid").fill_null(True)
    is_other = pl.any_horizontal(
        pl.col("date").str.slice(0, 4) != pl.col("date_right").str.slice(0, 4),
        ~is_same_title(pl.col("abstract"), pl.col("abstract_right")),
        *map(differs, ("first_author", "pages")),
    )
    return differs("doi") | (in_two_tables & differs("title") & is_other)


def _order_of(column: str, records: pl.DataFrame) -> pl.Expr:
    """The `_order` that `records` gives to the paper in a column, or null."""
    return pl.col(column).replace_strict(
        records["id"], records["_order"], default=None, return_dtype=pl.Int32
    )


def is_undeleted(owner: str, deletions: pl.DataFrame) -> pl.Expr:
    """Whether a row came after any deletion of the paper in a column."""
    latest = deletions.group_by("id").agg(pl.col("_order").max())
    return pl.col("_order") > _order_of(owner, latest).fill_null(-1)


def _without_deleted(part: Tables, dropped: Counter[str]) -> Tables:
    if not len(part["deleted"]):
        return part
    tables = {
        name: part[name].filter(is_undeleted(owner, part["deleted"]))
        for name, owner in PAPER_COLUMN.items()
    }
    dropped["records deleted by an update file"] += len(part["papers"]) - len(tables["papers"])
    return tables


def _without_replaced(tables: Tables) -> Tables:
    records = tables["papers"].filter(_FROM_NLM)
    repeated = records.filter(pl.col("id").is_duplicated())
    if not len(repeated):
        return tables
    # By date of revision, so that an old export never undoes a correction.
    by_age = repeated.with_columns(optional("revised")).sort(
        pl.col("revised").forward_fill().over("id"), "_order"
    )
    newest = by_age.unique("id", keep="last")
    # MEDLINE text has no references, and so does not replace any.
    newest_xml = by_age.filter(pl.col("origin") == PUBMED).unique("id", keep="last")

    def is_current(name: str, replaceable: pl.Expr, winners: pl.DataFrame) -> pl.Expr:
        return ~replaceable | (
            pl.col("_order") == _order_of(PAPER_COLUMN[name], winners)
        ).fill_null(True)

    # A stored record may hold what other sources said, so a replaced one still fills gaps.
    current = is_current("papers", _FROM_NLM, newest)
    return tables | {
        "papers": tables["papers"].with_columns(
            pl.when(current).then(pl.col("^(date|revised)$")).name.keep(),
            origin=pl.when(current).then("origin").otherwise(pl.lit(TABLE)),
        ),
        "mentions": tables["mentions"].filter(is_current("mentions", _FROM_NLM, newest)),
        "citations": tables["citations"].filter(is_current("citations", _FROM_NLM, newest_xml)),
    }


def _resolved(mentions: pl.DataFrame, headings: pl.DataFrame) -> pl.DataFrame:
    """MEDLINE text names its headings; they take their ids as soon as those are known."""
    is_named = pl.col("origin").is_in([MEDLINE, TAGGED])
    if not mentions.select(is_named.any()).item():
        return mentions
    name = pl.when(is_named).then("concept").str.to_lowercase()
    found = name.replace_strict(
        headings["heading"], headings["id"], default=None, return_dtype=pl.String
    )
    return mentions.with_columns(concept=pl.coalesce(found, "concept"))


def _with_keywords(
    mentions: pl.DataFrame, records: pl.DataFrame, keywords: Keywords
) -> pl.DataFrame:
    """Mentions of keywords are made afresh, so that a vocabulary or a choice reaches old papers."""
    if "source_keywords" not in records.columns:
        return mentions
    listed = records.select("_key", "source_keywords", paper="id").drop_nulls()
    is_stale = (pl.col("origin") == KEYWORD) & pl.col("paper").is_in(listed["paper"].implode())
    mentions = mentions.filter(~is_stale)
    known = mentions.filter(pl.col("origin") != TAGGED)
    new = keywords.mentions(listed).join(known, on=["paper", "concept"], how="anti")
    return pl.concat([mentions, new.sort("concept")], how="diagonal").sort(
        "_key", maintain_order=True
    )


def _distinct(frame: pl.DataFrame, keys: set[str], dropped: Counter[str], why: str) -> pl.DataFrame:
    if not frame.select(_FROM_NLM.all() | ~_FROM_NLM.any()).item():
        # Of two equal rows keep the one that a later PubMed record will not take away.
        frame = frame.sort("_key", _FROM_NLM, maintain_order=True)
    columns = sorted(keys & set(frame.columns))
    if frame.select(columns).hash_rows().n_unique() == len(frame):  # as usual, and sooner known
        return frame
    kept = frame.unique(columns, keep="first", maintain_order=True)
    dropped[why] += len(frame) - len(kept)
    return kept


def _distinct_mentions(mentions: pl.DataFrame, dropped: Counter[str]) -> pl.DataFrame:
    is_tag = pl.col("origin") == TAGGED
    if mentions.select(is_tag.any()).item():
        stands = ~is_tag | is_tag.all().over("paper")
        mentions = keep(mentions, stands, dropped, "tags of papers that now have concepts")
    return _distinct(mentions, {"paper", "concept"}, dropped, "repeated mentions")


def _preferred(column: str) -> pl.Expr:
    """The first record's text or, among exports, the longest, whichever was imported first."""
    text = pl.col(column)
    longest = text.sort_by(text.str.len_chars(), text).last()
    only_exports = pl.col("origin").is_in(EXPORTS).all()
    return pl.when(only_exports).then(longest).otherwise(text.first(ignore_nulls=True))


def _one_row_a_paper(
    records: pl.DataFrame, links: list[pl.DataFrame], dropped: Counter[str]
) -> pl.DataFrame:
    # Other sources' dates are also stored apart, to outlast the replacement of PubMed's record.
    elsewhere = pl.coalesce(pl.col("^date_elsewhere$"), pl.when(~_FROM_NLM).then("date"))
    papers = records.with_columns(
        retracted=pl.when(is_retracted()).then(pl.lit("true")), date_elsewhere=elsewhere
    )
    if papers["id"].is_duplicated().any():
        # The earliest date is the one whose period ends first: 2020-03-15 is before 2020-03.
        dates = pl.col("date", "date_elsewhere")
        lists = [name for name in ("other_ids", "source_keywords") if name in papers.columns]
        texts = [name for name in _TEXTS if name in papers.columns]
        papers = (
            papers.sort(origin_rank(), -pl.col("_order"), maintain_order=True)
            .group_by("id")
            .agg(
                pl.exclude("date", "date_elsewhere", *lists, *texts).first(ignore_nulls=True),
                *map(_preferred, texts),
                *map(all_items, lists),
                dates.str.pad_end(10, "~").min(),
            )
            .with_columns(date=pl.min_horizontal(dates))
            .with_columns(dates.str.strip_chars_end("~"))
            .select(papers.columns)
        )
        dropped[MERGED] += len(records) - len(papers)
    if "other_ids" in papers.columns:
        others = pl.col("other_ids").str.split(SEPARATOR).list.set_difference(pl.concat_list("id"))
        papers = papers.with_columns(joined(others))
    papers = papers.with_columns(date_elsewhere=pl.when(_FROM_NLM).then("date_elsewhere"))
    named = pl.concat(frame.select("_key", "origin", id="paper") for frame in links)
    unlisted = named.drop_nulls("id").unique("id", keep="first").join(papers, on="id", how="anti")
    return pl.concat([papers, unlisted], how="diagonal").sort("_key", "id")
