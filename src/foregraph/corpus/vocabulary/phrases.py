"""Cutting text into the phrases that could be terms: runs of words between stop words.

This is the first step of RAKE (Rose et al. 2010, "Automatic keyword extraction from individual
documents"). It needs no grammar, and so no model of the language.
"""

from functools import cache

import polars as pl

from foregraph.corpus.formats.keywords import keyword_key
from foregraph.corpus.vocabulary import english
from foregraph.corpus.vocabulary.abbreviations import definitions

MAX_WORDS = 5
_TOKEN = r"\w+(?:[-+'’]\w+)*|[^\w\s]"
_TITLE_END = "¶"
_NOTICE = (
    r"(?i)(©|\(c\) \d{4}|copyright (\(c\)|©|\d{4})|\(psyc\w+ database).{0,300}$"
    r"|\(abstract truncated.*|https?://\S+|</?\w+>|state.of.the.art"
)
_MODIFIER = r"-(based|driven|related|induced|specific|like|dependent|associated|treated|aware)$"


def texts_of(papers: pl.DataFrame) -> pl.Series:
    """Titles and abstracts without publishers' notices. One all in capitals has no acronyms."""

    def plain(column: str) -> pl.Expr:
        text = pl.col(column).fill_null("").str.replace_all(f"{_NOTICE}|{_TITLE_END}", " . ")
        text = text.str.replace_all(r"\b[‐‑–]\b", "-")
        text = text.str.replace_all(r"(ype) II\b", "$1 2").str.replace_all(r"(ype) I\b", "$1 1")
        return pl.when(text.str.contains(r"\p{Ll}")).then(text).otherwise(text.str.to_lowercase())

    return papers.select(plain("title") + f" {_TITLE_END} " + plain("abstract")).to_series()


def key_of(phrases: pl.Series) -> pl.Series:
    """Words without their capitals, hyphens and plurals, and with one space between them."""
    # Cox-2 is COX-2.
    is_symbol = phrases.str.contains(r"^\S*\d\S*$")
    phrases = phrases.str.to_lowercase().zip_with(is_symbol, phrases)
    parts = phrases.str.replace_all(r"['’]s\b", "").str.extract_all(r"[^\s-]+")
    distinct = parts.explode().drop_nulls().unique()
    keys = pl.select(keyword_key(pl.lit(distinct))).to_series()
    for british, american in english.AMERICAN.items():
        keys = keys.str.replace(british, american)
    return parts.list.eval(pl.element().replace(distinct, keys)).list.join(" ").fill_null("")


@cache
def common_keys() -> list[str]:
    return key_of(pl.Series(sorted(english.COMMON_WORDS))).to_list()


@cache
def _filler_keys() -> list[str]:
    return key_of(pl.Series(sorted(english.FILLERS))).to_list()


def defined_in(texts: pl.Series) -> pl.DataFrame:
    """Each text's own abbreviations: `row`, the `short` form in the singular, and `long`."""
    found = definitions(texts).with_columns(pl.col("short").str.strip_suffix("s"))
    return found.unique(["row", "short"], keep="first")


class Tokenizer:
    """Splits texts into words, and remembers the kind of each, which is slow to find."""

    def __init__(self) -> None:
        self._words = _classified(pl.Series([_TITLE_END]))

    @property
    def lower_case(self) -> pl.Series:
        """The words that it has seen without a capital."""
        return self._words.filter(pl.col("word").str.contains(r"^\p{Ll}+$"))["word"]

    def tokens(self, texts: pl.Series, own: pl.DataFrame, usual: pl.DataFrame) -> pl.DataFrame:
        """A row a word or mark: its text's `row`, the `word`, its `key`, and what kind it is.

        An abbreviation becomes one word, its long form: that in the text's `own` definitions, or
        else the `usual` one.
        """
        tokens = (
            texts.str.extract_all(_TOKEN).to_frame("word").with_row_index("row").explode("word")
        )
        tokens = tokens.with_columns(pl.col("row").cast(pl.Int32))
        short = pl.col("word").str.strip_suffix("s").alias("short")
        is_short = short.is_in(pl.concat([own["short"], usual["short"]]).implode())
        meant = tokens.with_row_index("at").filter(is_short).with_columns(short)
        meant = meant.join(own, on=["row", "short"], how="left").join(usual, on="short", how="left")
        at, long = meant.select("at", pl.coalesce("long", "long_right", "word")).sort("at")
        tokens = tokens.with_columns(tokens["word"].scatter(at, long))
        numbers = self._numbers(tokens["word"])
        return self._words[numbers].with_columns(tokens["row"])

    def _numbers(self, words: pl.Series) -> pl.Series:
        """Each word's row among those remembered, which now include it."""
        numbers = _places(words, self._words["word"])
        if len(missing := numbers.is_null().arg_true()):
            unknown = words.gather(missing)
            new = unknown.unique()
            numbers = numbers.scatter(missing, _places(unknown, new) + len(self._words))
            self._words = pl.concat([self._words, _classified(new)], rechunk=True)
        return numbers


def _places(words: pl.Series, index: pl.Series) -> pl.Series:
    """Each word's place in an index, or null. By hash it takes half as long as by text."""
    sought, rows = words.hash().to_frame("hash"), index.hash().to_frame("hash").with_row_index()
    return sought.join(rows, on="hash", how="left", maintain_order="left")["index"]


def _classified(words: pl.Series) -> pl.DataFrame:
    word, key, lower = pl.col("word"), pl.col("key"), pl.col("word").str.to_lowercase()
    is_acronym = word.str.contains(r"^\p{Lu}{2,3}s?$")
    is_adverb = lower.str.contains(english.ADVERB) & ~lower.str.contains(english.NOUN_IN_LY)
    is_filler = key.str.to_lowercase().is_in(_filler_keys())
    is_stop = (
        lower.str.replace(r"['’]s$", "").is_in(english.STOP_WORDS)
        | is_filler
        | is_adverb
        | lower.str.contains(_MODIFIER)
    )
    is_number = lower.str.contains(
        r"^\P{L}*$|^\d+-?(st|nd|rd|th|mg|(day|week|month|year)s?(-old)?)$"
    )
    part = pl.element()
    is_plain = part.is_in([*common_keys(), *english.STOP_WORDS]) | ~part.str.contains(r"\p{L}")
    parts = key.str.split(" ").list.eval(is_plain)
    return pl.DataFrame({"word": words, "key": key_of(words)}).with_columns(
        is_stop=(is_stop & ~is_acronym) | is_number,
        is_filler=is_filler,
        is_light=lower.str.strip_suffix("s").is_in(english.LIGHT_NOUNS),
        is_common=parts.list.all() | (word.str.len_chars() < 3),
        is_participle=lower.str.contains(r"^\S{2,}[^e]ed$"),
        is_before_predicate=lower.is_in(english.BEFORE_PREDICATE),
    )


def keyed_texts(tokens: pl.DataFrame) -> list[str]:
    """Each text as the keys of its words, with a space on both sides of each."""
    joined = tokens.group_by("row", maintain_order=True).agg(pl.col("key").str.join(" "))
    return (" " + joined["key"] + " ").to_list()


def word_counts(tokens: pl.DataFrame) -> pl.DataFrame:
    """For each `row` and single word's `key`, its `uses` and whether the title is among them."""
    is_after = (pl.col("word") == _TITLE_END).cum_sum() > pl.col("row")
    words = tokens.with_columns(titles=~is_after).filter(~pl.col("is_stop"), ~pl.col("is_common"))
    parts = words.select("row", "titles", pl.col("key").str.split(" ")).explode("key")
    return parts.group_by("row", "key").agg(uses=pl.len(), titles=pl.col("titles").any())


def phrase_counts(texts: list[str], sought: pl.DataFrame) -> pl.DataFrame:
    """What `word_counts` gives, for the phrases (`row`, `key`) sought in `keyed_texts`."""
    ends = [text.find(_TITLE_END) for text in texts]
    pairs = list(zip(sought["row"].to_list(), (" " + sought["key"] + " ").to_list(), strict=True))
    return sought.select(
        "row",
        "key",
        uses=pl.Series([texts[row].count(key) for row, key in pairs], dtype=pl.UInt32),
        titles=pl.Series([key in texts[row][: ends[row]] for row, key in pairs], dtype=pl.Boolean),
    )


def free_phrases(tokens: pl.DataFrame) -> pl.DataFrame:
    """The `row`, `key` and `spelling` of each phrase that stands where a name could."""
    word, is_stop = pl.col("word"), pl.col("is_stop")
    # A digit belongs to "type 2 diabetes", and a closing participle is the sentence's verb.
    is_numbered = word.str.len_bytes() == 1
    is_numbered &= pl.col("key").shift().is_in(["type", "class"]) & word.is_between(
        pl.lit("1"), pl.lit("9")
    )
    tokens = tokens.with_columns(is_stop=is_stop & ~is_numbered.fill_null(False))
    is_last = is_stop.shift(-1, fill_value=True) | (pl.col("row") != pl.col("row").shift(-1))
    is_light = pl.col("is_light") & is_last
    tokens = tokens.with_columns(
        is_stop=is_stop | is_light | (pl.col("is_participle") & is_last),
        is_filler=pl.col("is_filler") | is_light,
    )
    is_first = is_stop.shift(fill_value=True) | (pl.col("row") != pl.col("row").shift())
    words = tokens.select(
        *("row", "key", "word"),
        is_first=is_first,
        is_predicate=pl.col("is_before_predicate").shift(fill_value=False),
        is_modifier=pl.col("is_filler").shift(-1, fill_value=False),
        is_rare=~pl.col("is_common"),
    ).filter(~tokens["is_stop"])
    runs = _runs(words)
    # One word is an adjective in "geometric approach", and "long-acting", but not "beta-blockers".
    is_compound = pl.col("spelling").str.contains(r"^\p{L}\p{Ll}*(-\p{Ll}+)+$") & ~pl.col(
        "spelling"
    ).str.ends_with("s")
    is_adjunct = (pl.col("is_modifier") | is_compound) & (pl.col("words") == 1)
    is_name = ~(pl.col("is_predicate") | is_adjunct)
    return runs.filter(is_name).select("row", "key", "spelling")


def _runs(words: pl.DataFrame) -> pl.DataFrame:
    """The runs that are short enough and have a rare word. Grouping so many would be slow."""
    start, size = pl.col("start"), pl.col("size")
    runs = words["is_first"].arg_true().to_frame("start")
    runs = runs.with_columns(size=start.shift(-1, fill_value=len(words)) - start)
    runs = runs.filter(size <= MAX_WORDS)
    places = runs.select(pl.when(size > n).then(start + n).alias(str(n)) for n in range(MAX_WORDS))

    def each(column: str) -> list[pl.Series]:
        return [words[column].gather(place) for place in places]

    kept = pl.select(pl.any_horizontal(each("is_rare"))).to_series()
    runs, places = runs.filter(kept), places.filter(kept)
    return words.select("row", "is_predicate")[runs["start"]].with_columns(
        is_modifier=words["is_modifier"].gather(runs["start"] + runs["size"] - 1),
        key=pl.concat_str(each("key"), separator=" ", ignore_nulls=True),
        spelling=pl.concat_str(each("word"), separator=" ", ignore_nulls=True),
        words=runs["size"],
    )
