"""Finds a vocabulary's names in titles and abstracts, with an Aho-Corasick automaton."""

from functools import cached_property

import polars as pl
from ahocorasick_rs import AhoCorasick, MatchKind

from foregraph.corpus.formats.batch import MESH, TABLE, TAGGED, UMLS
from foregraph.corpus.vocabulary.vocabulary import Vocabulary

# Indexers seldom assign "Role" or "Lead" where those words appear. Such names would link to
# everything, so each name is first tried on papers whose concepts are known.
EXAMPLES = 3_000
MIN_TRIALS = 5
MIN_AGREEMENT = 0.2
_PAPERS_A_TRIAL = 100_000  # indexing changes over the years, so a large corpus has many trials

_COMMON_WORDS = """
    all and any are but can did for had has her him his how its may new nor not off one our out per
    she the two use via was who why yet also been both each from have into more most much none only
    other over some such than that them then there these they this those very were what when which
    while will with does uses
"""


def _words(text: pl.Expr) -> pl.Expr:
    """Words with one space around each, and a mark that no name crosses at a sentence's end."""
    return (
        (" " + text + " ")
        .str.replace_all(r"['’]s\b", "")
        .str.replace_all(r"[.;:?!]\s", " ¶ ")
        .str.replace_all(r"[^\w¶ ][^\w¶]*| [^\w¶]+", " ")
    )


def _spaced(words: pl.Expr) -> pl.Expr:
    """Each word with spaces of its own, so that the matches of neighbours do not overlap."""
    return words.str.replace_all(" ", "  ", literal=True).str.slice(1).str.strip_suffix(" ")


def _patterns(terms: pl.DataFrame) -> pl.DataFrame:
    """Each name, as `words`, and the other ways to write it. An ambiguous spelling is left out."""
    name = pl.col("name").str.strip_chars_end(".")
    # MeSH inverts its headings: "Diabetes Mellitus, Type 2".
    upright = name.str.split(", ").list.reverse().list.join(" ")
    spelled = pl.concat(
        terms.select("id", "is_trusted", words=_words(form), rank=rank)
        for rank, form in enumerate([name, pl.when(name.str.contains(", ")).then(upright)])
    ).drop_nulls("words")
    words = pl.col("words")
    other_number = (
        pl.when(words.str.contains(r"[a-z]{3}ies $")).then(words.str.replace("ies $", "y "))
        .when(words.str.contains(r"[a-zA-Z]{2}[a-hj-rtv-z]s $")).then(words.str.replace("s $", " "))
        .when(words.str.contains(r"[a-z]{2}[^aeiou]y $")).then(words.str.replace("y $", "ies "))
        .when(words.str.contains(r"[a-zA-Z]{2}[a-rt-z] $")).then(words.str.replace(" $", "s "))
    )  # fmt: skip
    inflected = spelled.with_columns(words=other_number, rank=pl.col("rank") + 2)
    # Only its capitals tell AIDS from aids.
    is_acronym = words.str.contains(r"^ \w{1,5} $") & words.str.contains(r"\w\p{Lu}")
    patterns = pl.concat([spelled, inflected]).with_columns(
        key=words.str.to_lowercase(), exact=pl.when(is_acronym).then(words)
    )
    bare = pl.col("key").str.strip_chars()
    is_distinctive = (bare.str.len_chars() > 2) & (is_acronym | ~bare.is_in(_COMMON_WORDS.split()))
    return (
        patterns.filter(is_distinctive & bare.str.contains(r"\p{L}"))
        .filter(pl.col("rank") == pl.col("rank").min().over("key", "exact"))
        .unique(["key", "exact", "id"], keep="first")
        .unique(["key", "exact"], keep="none")
        .sort("key", "exact", nulls_last=True)
    )


class Tagger:
    """Tags papers from `terms`: id, name, and is_trusted, which spares a name its trial."""

    def __init__(self, terms: pl.DataFrame) -> None:
        self._terms = terms
        self._examples: pl.DataFrame | None = None
        self._poor = pl.DataFrame(schema={"pattern": pl.UInt32})
        self._tried_on = self._papers_since = 0

    @cached_property
    def _patterns(self) -> pl.DataFrame:
        return _patterns(self._terms)

    @cached_property
    def _spellings(self) -> dict[str, dict[str | None, int]]:
        """For each name in lower case, its pattern by the capitals that it needs, or by None."""
        found: dict[str, dict[str | None, int]] = {}
        rows = self._patterns.select(_spaced(pl.col("key", "exact"))).iter_rows()
        for pattern, (key, exact) in enumerate(rows):
            found.setdefault(key, {})[exact] = pattern
        return found

    @cached_property
    def _automaton(self) -> AhoCorasick:
        return AhoCorasick(self._spellings, MatchKind.LeftmostLongest, store_patterns=False)

    def learn(self, papers: pl.DataFrame, mentions: pl.DataFrame) -> None:
        """Remember some papers with their known concepts, on which to try the names."""
        texts = papers.select("id", "title", "abstract").filter(has_text())
        texts = texts.join(
            mentions, left_on="id", right_on="paper", how="semi", maintain_order="left"
        )
        texts = texts.gather_every(len(texts) // EXAMPLES + 1)
        known = mentions.filter(pl.col("paper").is_in(texts["id"].implode()))
        known = known.group_by(id="paper").agg(known="concept")
        examples = texts.join(known, on="id", maintain_order="left")
        if self._examples is not None:
            examples = pl.concat([self._examples, examples])
        self._examples = examples.tail(EXAMPLES)
        self._papers_since += len(papers)

    def tag(self, papers: pl.DataFrame) -> pl.DataFrame:
        """Mentions (paper, concept, origin) in the papers' titles and abstracts."""
        found = self._find(papers)
        if len(found):
            found = found.join(
                self._poor_patterns(), on="pattern", how="anti", maintain_order="left"
            )
        return found.select("paper", "concept", origin=pl.lit(TAGGED)).unique(maintain_order=True)

    def _poor_patterns(self) -> pl.DataFrame:
        examples = self._examples
        is_due = self._papers_since > _PAPERS_A_TRIAL
        if examples is not None and (is_due or len(examples) > self._tried_on):
            tried = self._find(examples).join(examples, left_on="paper", right_on="id")
            agrees = pl.col("known").list.contains(pl.col("concept")) | pl.col("is_trusted")
            trials = tried.group_by("pattern").agg(count=pl.len(), agreement=agrees.mean())
            is_poor = (pl.col("count") >= MIN_TRIALS) & (pl.col("agreement") < MIN_AGREEMENT)
            self._poor = trials.filter(is_poor)
            self._tried_on, self._papers_since = len(examples), 0
        return self._poor

    def _find(self, papers: pl.DataFrame) -> pl.DataFrame:
        """The patterns in each paper; of overlapping ones, the leftmost and longest."""
        rows: list[int] = []
        patterns: list[int] = []
        if len(papers) and len(self._terms) and len(self._patterns):
            spellings = list(self._spellings.values())
            both = pl.concat_str("title", "abstract", separator=". ", ignore_nulls=True)
            for row, text in enumerate(papers.select(_spaced(_words(both))).to_series()):
                found = dict.fromkeys(
                    spellings[name].get(text[start:end], spellings[name].get(None, -1))
                    for name, start, end in self._automaton.find_matches_as_indexes(text.lower())
                )
                found.pop(-1, None)  # an acronym without its capitals
                rows += [row] * len(found)
                patterns += found
        chosen = pl.Series("pattern", patterns, pl.UInt32)
        source = self._patterns if patterns else self._terms
        concepts = source.select("is_trusted", concept="id").gather(chosen)
        return concepts.with_columns(
            chosen, paper=papers["id"].gather(pl.Series(rows, dtype=pl.UInt32))
        )


def has_text() -> pl.Expr:
    return pl.coalesce("title", "abstract").is_not_null()


def terms(vocabulary: Vocabulary, concepts: pl.DataFrame) -> pl.DataFrame:
    """What to tag with (id, name, is_trusted), under ids that join the corpus's own."""
    own = concepts.drop_nulls("name").select("id", "name")
    if not len(vocabulary):
        return own.with_columns(is_trusted=False)
    rows = vocabulary.names
    if concepts["id"].str.contains(r"^C\d{7}$").sum() * 2 < len(concepts):
        rows = rows.with_columns(id=pl.coalesce("mesh", "id"))
    else:
        rows = rows.filter((pl.col("source") != UMLS) | ~pl.col("id").str.starts_with(MESH))
    own = own.with_columns(pl.col("name").str.to_lowercase()).unique("name", keep="first")
    by_name = pl.col("id").str.to_lowercase().replace_strict(own["name"], own["id"], default=None)
    return rows.select("name", id=pl.coalesce(by_name, "id"), is_trusted=pl.col("source") == TABLE)
