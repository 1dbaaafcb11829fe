"""What tells one paper from another: its identifiers, and its title in a comparable form."""

import hashlib
import html
import re

import polars as pl

SEPARATOR = " | "  # in a cell of `other_ids` or `source_keywords`
TEXT_ID = "text:"
DOI = r"10\.\d+(?:\.\d+)*/\S+"
# Each database's prefix, and how its id appears in an accession number or a link
_DATABASES = {
    "WOS:": r"\b(?:WOS|ISI):(\w+)",
    "scopus:": r"\b(2-s2\.0-\d+)",
    "openalex:": r"(?:openalex\.org/(?:works/)?|^)(W\d{4,})\b",
    "ieee:": r"ieeexplore\.ieee\.org/(?:\S*arnumber=|(?:abstract/)?document/)(\d+)",
}
DATABASE_PREFIXES = tuple(_DATABASES)
_PMID = (
    r"(?i)(?:pubmed\.ncbi\.nlm\.nih\.gov/|ncbi\.nlm\.nih\.gov/pubmed/|\bMEDLINE:|\bPMID:? ?)"
    r"([1-9]\d{0,8})\b"
)
# Scopus's and Crossref's titles keep these. Other text between < and > may be mathematics.
MARKUP = r"(?i)</?(?:inf|sup|sub|i|b|em|scp|italic|bold|mml:\w+)(?: [^<>]*)?>"


def doi_in(text: pl.Expr) -> pl.Expr:
    """The first DOI, in lower case and without the address of a resolver."""
    found = text.str.replace(r"(?i)%2F", "/").str.extract(rf"\b({DOI})")
    return found.str.strip_chars_end(".,;").str.to_lowercase()


def pmid_in(text: pl.Expr) -> pl.Expr:
    """The PMID in a link to PubMed, or after the word PMID."""
    return text.str.extract(_PMID)


def database_ids_in(text: pl.Expr) -> pl.Expr:
    """A list of the ids that Web of Science, Scopus, OpenAlex and IEEE Xplore give a paper."""
    found = (prefix + text.str.extract(f"(?m){form}") for prefix, form in _DATABASES.items())
    return pl.concat_list(found).list.drop_nulls()


def joined(items: pl.Expr) -> pl.Expr:
    """A list as a cell, which does not depend on the items' order."""
    return items.list.drop_nulls().list.unique().list.sort().list.join(SEPARATOR).replace("", None)


def all_items(column: str) -> pl.Expr:
    """In an aggregation, one cell with the items of all the group's cells."""
    return joined(pl.col(column).str.join(SEPARATOR).str.extract_all(r"[^|\s](?:[^|]*[^|\s])?"))


def text_ids(papers: pl.DataFrame) -> pl.Series:
    """Ids that are the same at every import, and that tell one "Editorial" from another.

    Corpora store these, so the id of a bare title with an abstract or a year must never change.
    """
    year, has_abstract = pl.col("date").str.slice(0, 4), pl.col("abstract").is_not_null()
    details = pl.concat_str(
        pl.col("doi", "first_author", "pages", "venue", "erratum").replace("", None),
        pl.when(~has_abstract & (pl.col("date") != year)).then("date"),
        pl.when(~has_abstract).then("source_keywords"),
        separator="\n",
        ignore_nulls=True,
    ).replace("", None)
    text = ["title", pl.coalesce("abstract", year), details + year.fill_null("")]
    has_text = pl.coalesce("title", "abstract").is_not_null()
    keys = papers.select(
        pl.when(has_text).then(pl.concat_str(text, separator="\n", ignore_nulls=True))
    )
    digests = [
        key and TEXT_ID + hashlib.sha256(key.encode()).hexdigest()[:16] for key in keys.to_series()
    ]
    return pl.Series(digests, dtype=pl.String)


def unescaped(texts: pl.Series) -> pl.Series:
    """Text with & for &amp;, and so on. Without its semicolon, "&not" is left alone."""
    entity = r"&#?\w+;"
    escaped = texts.filter(texts.str.contains(entity)).unique()
    return texts.replace(
        {t: re.sub(entity, lambda found: html.unescape(found[0]), t) for t in escaped}
    )


def plain_words(text: pl.Expr) -> pl.Expr:
    """Words in lower case, without accents, markup or punctuation. CD4+ is not CD4-."""
    bare = text.str.replace_all(MARKUP, "").str.normalize("NFKD").str.replace_all(r"\p{M}", "")
    spaced = bare.str.to_lowercase().str.replace_all(r"&(amp;)?", " and ")
    spaced = spaced.str.replace_all("+", " plus ", literal=True)
    return spaced.str.replace_all(r"[^\p{L}\p{N}]+", " ").str.strip_chars().replace("", None)


def is_same_title(one: pl.Expr, other: pl.Expr) -> pl.Expr:
    """Whether half the longer words of either title are in the other; null if one is missing."""
    words = [title.str.to_lowercase().str.extract_all(r"\w{4,}") for title in (one, other)]
    shared = words[0].list.set_intersection(words[1]).list.len()
    return 2 * shared >= pl.min_horizontal(word.list.n_unique() for word in words)
