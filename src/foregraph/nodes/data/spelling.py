"""One spelling for a class or category that was typed in several: Urban and urban, 1 and 1.0."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

import polars as pl

_WHOLE_NUMBER = re.compile(r"^(-?)0*(\d+?)(\.0+)?$")
_GENOTYPE = re.compile(r"(?i)(([a-z])/?\2 ?)+")


def respellings(text: pl.Series, settled: Collection[str] = ()) -> dict[str, str]:
    """What to replace each variant with: a `settled` spelling, or else the commonest.

    Settled spellings, which are those that a saved model knows, are never replaced.
    """
    counts = dict(text.drop_nulls().rename("value").value_counts().iter_rows())
    plain = {value: _plain(value) for value in [*settled, *counts]}
    cased = _told_by_case(set(plain.values()))

    def key(value: str) -> str:
        return plain[value] if plain[value] in cased else plain[value].casefold()

    chosen: dict[str, str] = {}
    for value in [*sorted(settled), *sorted(counts, key=lambda value: (-counts[value], value))]:
        chosen.setdefault(key(value), value)
    variants = (value for value in sorted(counts) if value not in settled)
    return {value: chosen[key(value)] for value in variants if chosen[key(value)] != value}


def _plain(value: str) -> str:
    spaced = " ".join(unicodedata.normalize("NFKC", value).split())
    return _WHOLE_NUMBER.sub(r"\1\2", spaced.removesuffix("."))


def _told_by_case(values: set[str]) -> set[str]:
    """The values whose case is their meaning, as in AA, Aa and aa, or in CcDEe and ccDee."""
    genotypes = set(filter(_GENOTYPE.fullmatch, values))
    has_hybrid = any(not (value.islower() or value.isupper()) for value in genotypes)
    if not (has_hybrid or 2 * len(genotypes) > len(values)):
        genotypes = set()
    # Typing gives a word in capitals, without them or with initials, and seldom in two other ways.
    irregular = Counter(
        value.casefold()
        for value in values
        if value not in (value.lower(), value.upper(), value.title(), value.capitalize())
    )
    return genotypes | {value for value in values if irregular[value.casefold()] > 1}
