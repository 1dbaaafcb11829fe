"""What tells one paper from another: its identifiers, and its title in a comparable form."""

import polars as pl

# Between the ids in a paper's `other_ids`
ID_SEPARATOR = " | "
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


def joined_ids(ids: pl.Expr) -> pl.Expr:
    """A list of ids as a cell of `other_ids`."""
    return ids.list.drop_nulls().list.unique().list.sort().list.join(ID_SEPARATOR).replace("", None)


def plain_words(text: pl.Expr) -> pl.Expr:
    """Words in lower case, without accents, markup or punctuation."""
    bare = text.str.replace_all(MARKUP, "").str.normalize("NFKD").str.replace_all(r"\p{M}", "")
    spaced = bare.str.to_lowercase().str.replace_all(r"&(amp;)?", " and ")
    return spaced.str.replace_all(r"[^\p{L}\p{N}]+", " ").str.strip_chars().replace("", None)
