"""A field's terms, from its titles and abstracts alone.

A term is a phrase that several papers use by itself, and dwell on: it is in their titles, or they
repeat it. Boilerplate is as frequent as any term, but a paper says it once (Church 2000,
"Empirical estimates of adaptation").
"""

import math
from typing import NamedTuple

import polars as pl
from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from foregraph.corpus.formats.keywords import keyword_key
from foregraph.corpus.vocabulary import english, phrases
from foregraph.corpus.vocabulary.spelling import BY_SPELLING

MIN_PAPERS = 2  # and one more for each tenfold of a corpus beyond some hundreds of papers
# The share of its papers that must dwell on a phrase, on a long word for a thing, and on any word
_OF_PHRASE, _OF_LONG_WORD, _OF_WORD = 0.3, 0.4, 0.5
# The share of its uses in which a word must stand alone; more, if it looks like an adjective
_ALONE, _ALONE_ADJECTIVE = 0.12, 0.3
# A word in this share of the papers is as common as any in the language. A phrase of such words is
# vague, unless it is the corpus's subject: "long COVID", but not "COVID outcomes".
_UBIQUITOUS, _SUBJECT = 0.25, 0.03
_TO_TELL_NAMES = 100  # papers, before a word that has always had a capital is taken for a name
_USUAL_MEANING = 0.8  # the share of an abbreviation's definitions that must agree
_MAX_PHRASES = 2_000_000
# The papers in which it stands alone, is seen at all, is dwelt on, and is in the title; its uses
# alone, and all its uses
_COUNTS = ["papers", "seen", "prominent", "titles", "alone", "uses"]
# COVID-19 or IL-6 is better known than its long form, and has only one meaning.
_IS_SYMBOL = pl.col("short").str.contains(r"\d")
_HASH = pl.col("key").hash().alias("hash")
_IS_PHRASE = pl.col("key").str.contains(" ", literal=True)


class Reading(NamedTuple):
    """Some papers as words. It serves both to tag them and to learn, until the next `settle`."""

    papers: pl.DataFrame
    defined: pl.DataFrame
    tokens: pl.DataFrame
    keyed_texts: list[str]


class TermFinder:
    """Learns terms from papers, and finds them in others. It knows only those that it is given."""

    def __init__(self) -> None:
        self._papers = 0
        self._tokenizer = phrases.Tokenizer()
        # Phrases are counted by a hash of their key, which is several times quicker than by text.
        self._counts = [
            pl.DataFrame(schema={"hash": pl.UInt64} | dict.fromkeys(_COUNTS, pl.UInt32))
        ]
        self._spellings: list[pl.DataFrame] = []
        self._defined = [pl.DataFrame(schema=dict.fromkeys(["short", "long"], pl.String))]
        self._usual = self._defined[0]
        self._ids = pl.Series(dtype=pl.String)
        self._sizes: list[int] = []  # the papers in which each phrase stands alone; 0 for a word
        self._automaton = AhoCorasick([])

    def read(self, papers: pl.DataFrame) -> Reading:
        """Cut some papers (id, title, abstract) into words."""
        texts = phrases.texts_of(papers)
        own = phrases.defined_in(texts)
        tokens = self._tokenizer.tokens(texts, own.filter(~_IS_SYMBOL), self._usual)
        return Reading(papers, own, tokens, phrases.keyed_texts(tokens))

    def learn(self, reading: Reading) -> None:
        """Count the phrases of some papers. They take effect at `settle`."""
        papers, own, tokens, texts = reading
        found = phrases.free_phrases(tokens).group_by("row", "key")
        free = found.agg(pl.col("spelling").last(), alone=pl.len(), papers=1)
        uses = [phrases.word_counts(tokens), phrases.phrase_counts(texts, free.filter(_IS_PHRASE))]
        counts = pl.concat(uses).join(free, on=["row", "key"], how="left")
        counts = counts.with_columns(seen=1, prominent=pl.col("titles") | (pl.col("uses") > 1))
        self._counts.append(_summed(counts.select(_HASH, pl.col(_COUNTS).cast(pl.UInt32))))
        spellings = free.group_by("key", "spelling").len("papers")
        self._spellings.append(spellings.with_columns(_HASH))
        self._defined.append(own.drop("row"))
        self._papers += len(papers)

    def settle(self) -> dict[str, str]:
        """Choose the terms from all that has been learnt, and give each one's name by its id."""
        counts, spellings = _added(*self._counts), pl.concat(self._spellings)
        if len(counts) > _MAX_PHRASES:  # most have been seen once, and never will be again
            counts = counts.filter(pl.col("seen") > 1)
            spellings = spellings.join(counts, on="hash", how="semi")
            spellings = (
                spellings.group_by("key", "spelling", "hash").sum().select(spellings.columns)
            )
        self._counts, self._spellings = [counts], [spellings]
        self._defined = [pl.concat(self._defined)]
        usual = _usual_meanings(self._defined[0])
        self._usual = usual.filter(~_IS_SYMBOL)
        symbols = pl.DataFrame(list(map(phrases.key_of, usual.filter(_IS_SYMBOL))))
        symbols = symbols.sort("short").unique("long", keep="first").rename({"short": "key"})
        # A symbol and its long form count together, so neither need be common by itself.
        is_symbol = pl.col("hash").is_in(pl.concat(symbols.get_columns()).hash().implode())
        counts = counts.filter((pl.col("papers") >= MIN_PAPERS) | is_symbol)
        spellings = spellings.join(counts, on="hash", how="semi")
        counts = counts.join(spellings.select("hash", "key").unique("hash"), on="hash")
        as_symbol = pl.col("key").replace(symbols["long"], symbols["key"])
        terms = _chosen(counts.with_columns(as_symbol), self._papers)
        lower_case = self._tokenizer.lower_case if self._papers >= _TO_TELL_NAMES else None
        spellings = (
            spellings.with_columns(as_symbol).group_by("key", "spelling").agg(pl.sum("papers"))
        )
        terms = _spelled(spellings.join(terms, on="key"), lower_case)
        spelled_out = terms.join(symbols, on="key").with_columns(key="long").drop("long")
        sought = pl.concat([terms, spelled_out])
        self._ids, self._sizes = sought["id"], sought["size"].to_list()
        self._automaton = AhoCorasick(
            " " + sought["key"] + " ", MatchKind.Standard, False, Implementation.ContiguousNFA
        )
        return dict(terms.select("id", "spelling").reverse().iter_rows())

    def tag(self, reading: Reading) -> pl.DataFrame:
        """Mentions (paper, concept) of the terms in some papers."""
        found = pl.Series(list(map(self._terms_in, reading.keyed_texts)), dtype=pl.List(pl.UInt32))
        mentions = reading.papers.select(paper="id", term=found)
        paper, term = mentions.explode("term").drop_nulls()
        return pl.DataFrame([paper, self._ids.gather(term).alias("concept")]).unique(
            maintain_order=True
        )

    def _terms_in(self, text: str) -> list[int]:
        """Within a longer term a phrase counts only if it is the commoner, and a word never does.

        "Direct volume rendering" has "volume rendering"; "body mass index" has no "mass index".
        """
        matches = self._automaton.find_matches_as_indexes(text, overlapping=True)
        terms, reached, outer = [], 0, 0
        for term, _, end in sorted(matches, key=lambda match: (match[1], -match[2])):
            if end > reached:
                reached, outer = end, self._sizes[term]
            elif self._sizes[term] <= outer:
                continue
            terms.append(term)
        return terms


def _summed(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.group_by("hash").sum()


def _added(totals: pl.DataFrame, *others: pl.DataFrame) -> pl.DataFrame:
    """Totals that stay in order of hash, so that the many old ones need not be grouped again."""
    if not others:
        return totals
    rows = totals.merge_sorted(_summed(pl.concat(others)).sort("hash"), "hash")
    repeats = rows["hash"] == rows["hash"].shift(-1)
    second = pl.col(_COUNTS).shift(-1, fill_value=0) * repeats.fill_null(False).cast(pl.UInt32)
    return rows.with_columns(pl.col(_COUNTS) + second).filter(~repeats.shift().fill_null(False))


def _chosen(counts: pl.DataFrame, papers: int) -> pl.DataFrame:
    """The terms: `key`, `id`, and the `size` that decides which hides which."""
    least = MIN_PAPERS + int(math.log10(max(papers / 300, 1)))
    totals = counts.group_by("key").agg(pl.col(_COUNTS).sum())
    ubiquitous = totals.filter(pl.col("seen") >= _UBIQUITOUS * papers)["key"]
    words, word = pl.col("key").str.split(" "), pl.element()
    is_vague = words.list.eval(word.is_in([*phrases.common_keys(), *ubiquitous])).list.all()
    terms = totals.filter(pl.col("papers") >= least).filter(
        _is_term(least),
        ~words.list.last().is_in(english.LIGHT_NOUNS),
        ~is_vague | (pl.col("seen") >= _SUBJECT * papers),
    )
    terms = terms.filter(~_is_padded(terms))
    # Stop words cut "Food and Drug Administration", whose last part would seem the commoner.
    is_cut = words.list.eval(word.is_in(english.STOP_WORDS)).list.any()
    size = pl.when(is_cut).then(papers).when(_IS_PHRASE).then("papers").otherwise(0)
    return terms.select("key", id=BY_SPELLING + keyword_key(pl.col("key")), size=size)


def _is_term(least: int) -> pl.Expr:
    papers, seen, prominent, titles, alone, uses = map(pl.col, _COUNTS)
    key = pl.col("key").str
    is_thing = (key.len_chars() > 6) & ~key.contains(english.ABSTRACT_NOUN)
    dwelling = pl.when(is_thing).then(_OF_LONG_WORD).otherwise(_OF_WORD)
    standing = pl.when(key.contains(english.ADJECTIVE)).then(_ALONE_ADJECTIVE).otherwise(_ALONE)
    as_word = (prominent >= dwelling * seen) & (alone >= standing * uses)
    as_word &= (titles >= MIN_PAPERS) & (papers > least)
    as_phrase = _IS_PHRASE & (prominent >= _OF_PHRASE * seen)
    is_technical = (
        ~pl.col("key")
        .str.split(" ")
        .list.eval(pl.element().is_in(phrases.common_keys()))
        .list.any()
    )
    return as_word | (as_phrase & (is_technical | (prominent >= MIN_PAPERS)))


def _is_padded(terms: pl.DataFrame) -> pl.Series:
    """Whether each only adds common words to a commoner term: "severe heart failure"."""
    papers, common = dict(terms.select("key", "papers").iter_rows()), set(phrases.common_keys())

    def commonest_within(words: list[str]) -> int:
        if len(words) < 3:
            return papers.get(words[0], 0) if len(words) == 2 and words[1] in english.USES else 0
        inner = [words[1:]] * (words[0] in common) + [words[:-1]] * (words[-1] in common)
        return max((max(papers.get(" ".join(w), 0), commonest_within(w)) for w in inner), default=0)

    padded = [commonest_within(key.split(" ")) >= count for key, count in papers.items()]
    return pl.Series(padded, dtype=pl.Boolean)


def _spelled(counts: pl.DataFrame, lower_case: pl.Series | None) -> pl.DataFrame:
    """Each term's commonest spelling. A word keeps its capital only if it always has one."""
    spelling, word = pl.col("spelling"), pl.element()
    pieces = spelling.str.extract_all(r"\w+|\W+")
    is_plain = word.str.contains(r"^\p{Lu}\p{Ll}+$")
    if lower_case is not None:
        is_plain &= word.str.to_lowercase().is_in([*lower_case, *english.COMMON_WORDS])
    plain = pieces.list.eval(pl.when(is_plain).then(word.str.to_lowercase()).otherwise(word))
    counts = counts.with_columns(plain.list.join(""))
    ranked = counts.sort(
        pl.col("papers").sum().over("key", "spelling"), spelling, "key", descending=True
    )
    return ranked.unique("key", keep="first", maintain_order=True).select(
        "key", "id", "size", spelling
    )


def _usual_meanings(defined: pl.DataFrame) -> pl.DataFrame:
    """The `long` form of each `short` one that nearly all its definitions agree on."""
    counts = defined.group_by("short", "long").len()
    key = pl.col("long").str.to_lowercase().str.replace_all(r"s\b|[\W_]", "")
    counts = counts.with_columns(key=key)
    agreeing, every = pl.col("len").sum().over("short", "key"), pl.col("len").sum().over("short")
    usual = counts.filter(agreeing >= _USUAL_MEANING * every, agreeing > 1).sort(
        "len", "long", descending=True
    )
    return usual.unique("short", keep="first").select("short", "long")
