"""One spelling for a class or category that was typed in several: Urban and urban, 1 and 1.0."""

import re
import unicodedata
from collections.abc import Collection

import polars as pl

_WHOLE_NUMBER = re.compile(r"^(-?)0*(\d+?)(\.0+)?$")
_GENOTYPE = re.compile(r"(?i)(([a-z])/?\2 ?)+")


def respellings(text: pl.Series, settled: Collection[str] = ()) -> dict[str, str]:
    """What to replace each variant with: a `settled` spelling, or else the commonest.

    Settled spellings, which are those that a saved model knows, are never replaced.
    """
    counts = dict(text.drop_nulls().rename("value").value_counts().iter_rows())
    # In AA, Aa and aa, the case is the meaning.
    keeps_case = all(_GENOTYPE.fullmatch(value) for value in counts if value != "NA")

    def key(value: str) -> str:
        plain = " ".join(unicodedata.normalize("NFKC", value).split()).removesuffix(".")
        plain = _WHOLE_NUMBER.sub(r"\1\2", plain)
        return plain if keeps_case else plain.casefold()

    chosen: dict[str, str] = {}
    for value in [*sorted(settled), *sorted(counts, key=lambda value: (-counts[value], value))]:
        chosen.setdefault(key(value), value)
    variants = (value for value in sorted(counts) if value not in settled)
    return {value: chosen[key(value)] for value in variants if chosen[key(value)] != value}
