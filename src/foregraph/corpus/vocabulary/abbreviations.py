"""Abbreviations that a text defines, as in "magnetic resonance imaging (MRI)".

The rule is that of Schwartz and Hearst (2003), "A simple algorithm for identifying abbreviation
definitions in biomedical text", Pacific Symposium on Biocomputing 8.
"""

import re

import polars as pl

from foregraph.corpus.vocabulary.english import STOP_WORDS

# Brackets round one word, or round a word and what follows a comma: "(OR, 1.5)"
_DEFINITION = re.compile(r" \(([^\W_][\w-]{1,9})[),;]")
_CLAUSE_END = re.compile(r"[.,;:?!()\[\]] |[()\[\]\"“”]")
_WORD = re.compile(r"[^\s-]+[\s-]*")
_LONGEST = 120  # characters


def long_form(short: str, before: str) -> str | None:
    """The fewest last words of `before` that hold an abbreviation's letters in order.

    The first letter must begin a word.

    >>> long_form("MRI", "scans by magnetic resonance imaging")
    'magnetic resonance imaging'
    """
    letters = [letter for letter in short.lower() if letter.isalnum()]
    text = " ".join(before.split()[-min(len(letters) + 5, 2 * len(letters)) :])
    # The shortest run for PPI would be "pump inhibitor", so plain initials come first.
    plain = _WORD.findall(text)[-len(letters) :]
    if [word[0].lower() for word in plain] == letters and plain[0].lower() not in STOP_WORDS:
        return "".join(plain)
    lower, at = text.replace("İ", "I").lower(), len(text)
    for letter in reversed(letters[1:]):
        at = max(lower.rfind(letter, 0, at), 0)
    at = lower.rfind(letters[0], 0, at)
    while at > 0 and lower[at - 1].isalnum():
        at = lower.rfind(letters[0], 0, at)
    if at < 0:
        return None
    found = text[text.rfind(" ", 0, at) + 1 :]
    words = found.split()
    # Any long run of words holds a few letters in order, so most of these must give one.
    initials = sum(word[0].lower() in letters for word in words)
    is_likely = (
        2 * initials >= len(words)
        and len(words) <= len(letters) + 3
        and words[0].lower() not in STOP_WORDS
    )
    return found if is_likely and len(found) > len(short) + 2 and short not in words else None


def definitions(texts: pl.Series) -> pl.DataFrame:
    """The `row` of each text that defines an abbreviation, with its `short` and `long` forms."""
    found = []
    for row, text in enumerate(texts):
        for match in _DEFINITION.finditer(text):
            if sum(map(str.isupper, short := match[1])) > 1:
                before = text[max(match.start() - _LONGEST, 0) : match.start()]
                long = long_form(short.removesuffix("s"), _CLAUSE_END.split(before)[-1])
                found.append((row, short, long))
    schema = {"row": pl.Int32, "short": pl.String, "long": pl.String}
    return pl.DataFrame(found, schema, orient="row").drop_nulls()
