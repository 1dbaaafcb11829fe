"""Reducing names and text to words, so that different spellings of a name compare equal."""

import polars as pl

SENTENCE_END = "¶"
BY_SPELLING = "keyword:"  # begins the id of a keyword, or of a term found in text


def words(text: pl.Expr) -> pl.Expr:
    """Words with one space around each, and a mark that no name crosses at a sentence's end."""
    return (
        (" " + text + " ")
        .str.replace_all(r"['’]s\b", "")
        .str.replace_all(r"[.;:?!]\s", f" {SENTENCE_END} ")
        .str.replace_all(rf"[^\w{SENTENCE_END} ][^\w{SENTENCE_END}]*| [^\w{SENTENCE_END}]+", " ")
    )


def upright(name: pl.Expr) -> pl.Expr:
    """A heading in the order of speech: "Diabetes Mellitus, Type 2" is inverted."""
    return name.str.split(", ").list.reverse().list.join(" ")


def other_number(spaced: pl.Expr) -> pl.Expr:
    """`words` with the last in the plural if it is singular and the reverse; null if unsure."""
    rules = [
        (r"[a-z]{3}ies $", "ies $", "y "),
        (r"[a-zA-Z]{2}[a-hj-rtv-z]s $", "s $", " "),
        (r"[a-z]{2}[^aeiou]y $", "y $", "ies "),
        (r"[a-zA-Z]{2}[a-rt-z] $", " $", "s "),
    ]
    return pl.coalesce(
        pl.when(spaced.str.contains(ending)).then(spaced.str.replace(old, new))
        for ending, old, new in rules
    )


def is_acronym(spaced: pl.Expr) -> pl.Expr:
    """Whether `words` are one that only its capitals tell from a common word: AIDS, AChE."""
    return spaced.str.contains(r"^ \w{1,5} $") & spaced.str.contains(r"\w\p{Lu}")


def folded(name: pl.Expr) -> pl.Expr:
    """A name without its capitals, hyphens and commas. Acronyms keep their capitals."""
    plain = name.str.replace_all(r"['’]s\b", "").str.replace_all(r"[\s,_()]+|\b[-‐–]\b", " ")
    spaced = " " + plain.str.strip_chars() + " "
    return pl.when(is_acronym(spaced)).then(spaced).otherwise(spaced.str.to_lowercase())


def unordered(name: pl.Expr) -> pl.Expr:
    """A name's words in lower case and in alphabetical order. AChE is still not ache."""
    spaced = folded(name)
    lower = (
        pl.when(spaced.str.contains(r"\p{Ll}")).then(spaced).otherwise(spaced.str.to_lowercase())
    )
    return lower.str.extract_all(r"\S+").list.sort().list.join(" ")
