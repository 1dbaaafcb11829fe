"""Turns papers' keywords into concepts, anew at each build, and lists what it made of each."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import polars as pl

from foregraph.corpus.formats.batch import (
    KEYWORD,
    MEDLINE,
    PUBMED,
    TABLE,
    Batch,
    origin_rank,
    text_frame,
)
from foregraph.corpus.formats.identifiers import SEPARATOR
from foregraph.corpus.formats.keywords import keyword_key, without_acronym
from foregraph.corpus.formats.tabular import KEYWORD_COLUMNS, keyword_choices
from foregraph.corpus.vocabulary.spelling import BY_SPELLING
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.tables.read import read_table
from foregraph.tables.write import write_csv

KEYWORDS_FILE = "keywords.csv"
_BY_CHOICE = "chosen:"
_PAPERS_AT_ONCE = 50_000
# Embase and MEDLINE, and through them Scopus, put these on a paper whatever its subject.
_CHECK_TAGS = """article; review; letter; note; editorial; conference paper; short survey; erratum;
    priority journal; unclassified drug; controlled study; major clinical study; clinical article;
    human; nonhuman; animal; male; female; adult; aged; middle aged; young adult; human cell;
    human tissue; human experiment; animal cell; animal tissue; animal experiment; animal model;
    normal human; procedures"""


def stored_choices(folder: Path) -> Iterator[Batch]:
    """What the user has changed in a corpus's list of keywords."""
    if (path := folder / KEYWORDS_FILE).exists():
        yield keyword_choices(read_table(path, *KEYWORD_COLUMNS, allow_empty=True))


@cache
def generic_mark() -> pl.Expr:
    """`generic` by `id`. Terms share it, or a later paper's keyword would hide an earlier term."""
    tags = pl.Series("tag", [tag.strip() for tag in _CHECK_TAGS.split(";")]).to_frame()
    ids = tags.select(BY_SPELLING + keyword_key(pl.col("tag"))).to_series()
    return pl.when(pl.col("id").is_in(ids.implode())).then(pl.lit("true"))


class Keywords:
    """The concept of each spelling.

    A keyword's concept depends on its spelling alone and is named by its earliest spelling, so
    neither later papers nor the order of imports can change an earlier forecast.

    Args:
        papers: the `date` and `source_keywords` of each paper that has any.
        choices: the user's own concept for a spelling, or None to leave it out.
        concepts: the corpus's others. A keyword that spells one's name is that concept.
    """

    def __init__(
        self,
        papers: pl.DataFrame,
        choices: Mapping[str, str | None],
        concepts: pl.DataFrame,
        vocabulary: Vocabulary,
    ) -> None:
        chosen = text_frame(choices.items(), "keyword", "choice").with_columns(is_chosen=True)
        rows = _suggested(_uses(papers, chosen["keyword"]), concepts, vocabulary)
        rows = rows.join(chosen, on="keyword", how="left", maintain_order="left")
        self._rows = _overruled(rows, vocabulary)

    @property
    def concepts(self) -> pl.DataFrame:
        """Rows of the concepts table, for those that are only keywords."""
        own = pl.col("id").str.contains(f"^({BY_SPELLING}|{_BY_CHOICE})")
        rows = self._rows.filter(own).unique("id", keep="first")
        return rows.select("id", name="concept", generic=generic_mark(), origin=pl.lit(KEYWORD))

    @property
    def merged(self) -> int:
        """How many spellings share their concept with another."""
        return int(self._used()["id"].is_duplicated().sum())

    @property
    def spellings(self) -> pl.Series:
        return self._rows["keyword"]

    def ids_of(self, spellings: pl.Series) -> pl.Series:
        return spellings.replace_strict(self.spellings, self._rows["id"], return_dtype=pl.String)

    def _used(self) -> pl.DataFrame:
        return self._rows.filter(pl.col("papers") > 0).drop_nulls("id")

    def mentions(self, papers: pl.DataFrame) -> pl.DataFrame:
        """The papers' columns, with a row for each `concept` in place of `source_keywords`."""
        found = _exploded(papers).join(self._used().select("keyword", concept="id"), on="keyword")
        return found.drop("keyword").unique().with_columns(origin=pl.lit(KEYWORD))

    def write(self, folder: Path) -> None:
        """Merged spellings come first, those of the commonest concepts before the rest."""
        if not len(self._rows):
            return
        is_renamed = pl.col("concept").ne_missing(pl.col("keyword"))
        is_merged, size = (
            pl.col("id").is_duplicated() | is_renamed,
            pl.col("papers").sum().over("id"),
        )
        rows = self._rows.sort(~is_merged, -size, "id", -pl.col("papers"), "keyword")
        write_csv(rows.select("keyword", "concept", "suggested", "papers"), folder / KEYWORDS_FILE)


def _exploded(papers: pl.DataFrame) -> pl.DataFrame:
    keyword = pl.col("source_keywords").str.split(SEPARATOR)
    return papers.with_columns(keyword=keyword).drop("source_keywords").explode("keyword")


def _uses(papers: pl.DataFrame, chosen: pl.Series) -> pl.DataFrame:
    """Each spelling's number of `papers`, in the order in which they would name a concept."""
    day = pl.col("date").fill_null("").str.pad_end(10, "~")
    counted = [
        _exploded(part).group_by("keyword").agg(first=day.min(), papers=pl.len().cast(int))
        for part in papers.iter_slices(_PAPERS_AT_ONCE)
    ]
    # A choice is kept for a spelling that no paper has yet.
    unused = chosen.to_frame().with_columns(
        first=pl.lit(None, pl.String), papers=pl.lit(0, pl.Int64)
    )
    uses = (
        pl.concat([unused, *counted])
        .group_by("keyword")
        .agg(pl.col("first").min(), pl.col("papers").sum())
    )
    keyword = pl.col("keyword")
    capitals = keyword.str.count_matches(r"\p{Lu}")
    return uses.sort("first", keyword.str.len_chars(), capitals, "keyword", nulls_last=True)


def _suggested(uses: pl.DataFrame, concepts: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """With the `id` and the name (`suggested`) of each spelling's concept."""
    bracketed = uses["keyword"].filter(uses["keyword"].str.ends_with(")"))
    plain = pl.col("keyword").replace({text: without_acronym(text) for text in bracketed})
    rows = uses.with_columns(plain=plain).with_columns(key=keyword_key(pl.col("plain")))
    listed = vocabulary.resolve(rows["plain"], any_order=False)
    others = concepts.filter(pl.col("origin").is_in([PUBMED, MEDLINE, TABLE])).drop_nulls("name")
    others = others.sort(origin_rank(), "id").select("id", "name", key=keyword_key(pl.col("name")))
    rows = rows.with_columns(listed=listed).join(
        others.unique("key", keep="first"), on="key", how="left", maintain_order="left"
    )
    # The vocabulary may know only one spelling of a keyword, and the rest must follow it.
    by_key = _by_key(rows, vocabulary) if len(rows) else listed
    rows = rows.with_columns(id=pl.coalesce("listed", by_key, "id", BY_SPELLING + pl.col("key")))
    names = pl.concat(
        [vocabulary.table.select("id", "name").drop_nulls(), others.select("id", "name")]
    )
    rows = rows.drop("name").join(
        names.unique("id", keep="first"), on="id", how="left", maintain_order="left"
    )
    suggested = pl.coalesce("name", pl.col("keyword").first().over("id"))
    return rows.select("keyword", "papers", "id", suggested=suggested)


def _by_key(rows: pl.DataFrame, vocabulary: Vocabulary) -> pl.Series:
    """The one concept of the vocabulary, if any, that has a name with each row's key."""
    key, priority = keyword_key(pl.col("name")), pl.col("priority")
    keyed = vocabulary.names.select(priority, key=key, id=pl.coalesce("mesh", "id"))
    keyed = keyed.filter(priority == priority.min().over("key")).unique().unique("key", keep="none")
    return rows.select("key").join(keyed, on="key", how="left", maintain_order="left")["id"]


def _overruled(rows: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """With the name of the `concept` that is used, and its id."""
    is_chosen, choice = pl.col("is_chosen").is_not_null(), pl.col("choice")
    standing = rows.filter(~is_chosen)
    known = pl.concat(standing.select("id", name=name) for name in ("suggested", "keyword"))
    known = known.unique("name", keep="first")
    # To choose a keyword's own spelling is to keep it apart, even from the vocabulary.
    sought = rows.select(pl.when(choice != pl.col("keyword")).then(choice)).to_series()
    chosen = pl.coalesce(
        choice.replace_strict(known["name"], known["id"], default=None, return_dtype=pl.String),
        vocabulary.resolve(sought, any_order=False),
        _BY_CHOICE + choice,
    )
    rows = rows.with_columns(
        id=pl.when(is_chosen).then(chosen).otherwise("id"),
        concept=pl.when(is_chosen).then(choice).otherwise("suggested"),
    )
    return rows.sort(is_chosen, maintain_order=True)
