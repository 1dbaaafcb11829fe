"""Finding the concepts that a user means."""

import difflib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from foregraph.arrays import Ints
from foregraph.corpus.vocabulary.spelling import folded, other_number, unordered
from foregraph.errors import InputError
from foregraph.links.data.calendar import iso
from foregraph.links.data.history import Snapshot
from foregraph.tables.table import Table
from foregraph.wording import abridged

_MOST_ADVISED = 10  # each suggestion compares a text with every name
_Key = Callable[[pl.Expr], pl.Expr]


def _unchanged(text: pl.Expr) -> pl.Expr:
    return text


def _lower(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase()


# (what is compared, the key of the user's text, the key of the corpus's), the surest first
_LOOKUPS: list[tuple[str, _Key, _Key]] = [
    ("id", _unchanged, _unchanged),
    ("name", _unchanged, _unchanged),
    ("id", _lower, _lower),
    ("name", _lower, _lower),
    (
        "id",
        lambda text: _lower(text).str.strip_prefix("mesh:"),
        lambda key: _lower(key).str.replace(r"^\w+:", ""),
    ),
    ("synonyms", _unchanged, _unchanged),
    ("name", unordered, unordered),
    ("synonyms", unordered, unordered),
    ("name", lambda text: unordered(other_number(folded(text))), unordered),
    ("synonyms", lambda text: unordered(other_number(folded(text))), unordered),
]


class Concepts:
    """The concepts known at a snapshot.

    Attributes:
        taken: the name of the concept taken for each text that was neither its id nor its name.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.frame = snapshot.corpus.concepts[: snapshot.size]
        self.taken: dict[str, str] = {}

    def matches(self, texts: pl.Series) -> pl.DataFrame:
        """A row (text, number) for each concept that a text may mean, by the surest lookup."""
        numbered = self.frame.with_columns(number=pl.int_range(pl.len(), dtype=pl.Int32))
        sought = texts.drop_nulls().unique(maintain_order=True).to_frame("text")
        found = [pl.DataFrame(schema={"text": pl.String, "number": pl.Int32})]

        def look_up(keys: pl.Series, column: str, of_known: _Key) -> pl.DataFrame:
            known = numbered.select("number", key=column)
            known = known.explode("key") if column == "synonyms" else known
            known = known.with_columns(key=of_known(pl.col("key")))
            rows = sought.with_columns(key=keys).join(known, on="key", maintain_order="left_right")
            found.append(rows.select("text", "number").unique(maintain_order=True))
            return sought.join(rows, on="text", how="anti", maintain_order="left")

        for column, of_text, of_known in _LOOKUPS:
            if len(sought):
                keys = sought.select(of_text(pl.col("text"))).to_series()
                sought = look_up(keys, column, of_known)
        if len(sought):  # a retired id, or another source's id for the same concept
            keys = self.snapshot.corpus.vocabulary.identify(sought["text"])
            look_up(keys, "vocabulary_id", _unchanged)
        return pl.concat(found)

    def numbers(self, texts: pl.Series) -> pl.Series:
        """Each text's concept; null where there is none, or several."""
        single = self.matches(texts).unique("text", keep="none", maintain_order=True)
        meant = self.frame.select("id", "name")[single["number"]].with_columns(single["text"])
        text, name = pl.col("text"), pl.col("name")
        # Aspirin for aspirin needs no remark. BRCA1 for Brca1 may be another species' gene.
        is_plain = (text == _lower(name)) & ~name.str.contains(r"\w\p{Lu}|\d")
        is_loose = (text != name) & (text != pl.col("id")) & ~is_plain
        self.taken |= dict(meant.filter(is_loose).select("text", "name").iter_rows())
        return texts.replace_strict(
            single["text"], single["number"], default=None, return_dtype=pl.Int32
        )

    def find(self, texts: Sequence[str]) -> Ints:
        """The concepts with these ids, names or synonyms. One error names all that fail."""
        sought = pl.Series([text.strip() for text in texts], dtype=pl.String)
        numbers = self.numbers(sought)
        if numbers.has_nulls():
            raise InputError(self._not_found(sought.filter(numbers.is_null())))
        return numbers.to_numpy()

    def find_columns(self, table: Table, *columns: str) -> list[Ints]:
        texts = pl.concat(table.text(column) for column in columns)
        numbers = self.numbers(texts)
        for place in numbers.is_null().arg_true().head(1):
            column, row = divmod(place, len(table))
            table.fail(row, columns[column], self._not_found(texts.filter(numbers.is_null())))
        return np.split(numbers.to_numpy(), len(columns))

    def notes(self) -> list[str]:
        taken = [f"{text!r} as {name}" for text, name in self.taken.items()]
        return [f"Took {abridged(taken, '; ')}."] if taken else []

    def _not_found(self, texts: pl.Series) -> str:
        lines, several = [], self.matches(texts)
        for text, numbers in several.group_by("text", maintain_order=True).agg("number").rows():
            choices = [f"{i} ({name})" for i, name in self.frame["id", "name"][numbers].rows()]
            lines.append(f"{text!r} may mean several concepts. Give an id: {abridged(choices)}.")
        unknown = texts.filter(~texts.is_in(several["text"].implode())).unique(maintain_order=True)
        when = f"seen by {iso(self.snapshot.day)}"
        if len(unknown) == 1:
            lines.append(f"No concept {unknown[0]!r} was {when}.{self._advice(unknown[0])}")
        elif len(unknown):
            lines.append(f"{len(unknown):,} names match no concept {when}:")
            lines += [f"  {text!r}.{self._advice(text)}" for text in unknown[:_MOST_ADVISED]]
            if len(rest := unknown[_MOST_ADVISED:]):
                lines.append(f"  {abridged([repr(text) for text in rest], most=1000)}.")
        if len(unknown) and (advice := self.snapshot.corpus.advice):
            lines.append(advice)
        return "\n".join(lines)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        texts = pl.concat([self.frame["id"], self.frame["name"]])
        return dict(zip(texts.str.to_lowercase(), texts, strict=True))

    def _advice(self, text: str) -> str:
        if Path(text).suffix.lower() in (".txt", ".csv", ".tsv", ".xlsx"):
            return " For a file of concepts, use --about-file or --partner-file."
        vocabulary = self.snapshot.corpus.vocabulary
        if (heading := vocabulary.resolve(pl.Series([text]))[0]) is not None:
            return f" The vocabulary has it, as {heading}, and no paper does."
        sought, names = text.lower(), self.frame["name"].str.to_lowercase()
        containing = sorted(names.filter(names.str.contains(sought, literal=True)), key=len)
        close = difflib.get_close_matches(sought, self._spellings, 3, 0.7)
        near = [repr(self._spellings[name]) for name in dict.fromkeys([*close, *containing[:3]])]
        return f" Did you mean {' or '.join(near)}?" if near else ""
