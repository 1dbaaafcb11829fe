"""The Vocabulary type: what is known about concepts apart from any paper."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import polars as pl

from foregraph.corpus.corpus import VOCABULARY_SCHEMA
from foregraph.corpus.formats.batch import MESH, TABLE, UMLS
from foregraph.corpus.vocabulary.spelling import folded, other_number, unordered, upright

MESH_SOURCE = "MeSH"
BARE_MESH_ID = r"^[CD](\d{6}|\d{9})$"
_LISTS = [name for name, dtype in VOCABULARY_SCHEMA.items() if dtype == pl.List]
_DESCRIBED = ["synonyms", "types", "tree_numbers", "ancestors"]
_Key = Callable[[pl.Expr], pl.Expr]


def entries(source: str, frame: pl.DataFrame) -> pl.DataFrame:
    """A reader's rows with every column of a vocabulary, and no null list."""
    whole = pl.concat([pl.DataFrame(schema=VOCABULARY_SCHEMA), frame], how="diagonal_relaxed")
    whole = whole.with_columns(pl.col(_LISTS).fill_null([]), source=pl.lit(source))
    # Some systems store an accent apart from its letter, and papers do not.
    composed = pl.col("synonyms", "types").list.eval(pl.element().str.normalize("NFC"))
    return whole.with_columns(composed, pl.col("name").str.normalize("NFC"))


def flat(frame: pl.DataFrame, column: str, *others: str) -> pl.DataFrame:
    """A row for each item in a column of lists."""
    return frame.select(*others, column).explode(column).drop_nulls(column)


@dataclass(frozen=True, repr=False)
class Vocabulary:
    """Concepts with their names, types and hierarchy, from any number of sources.

    Attributes:
        table: a row for each concept and source, with the columns of `Corpus.vocabulary`. Where
            sources share a name, it means the concept of the source that comes first.
    """

    table: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=VOCABULARY_SCHEMA))

    @classmethod
    def of(cls, tables: Iterable[pl.DataFrame]) -> Self:
        """Join sources. A later edition of a source replaces what the earlier said of a concept."""
        rows = pl.concat([cls().table, *tables])
        place = pl.int_range(pl.len()).min().over("source")
        rows = rows.sort(pl.col("source") != TABLE, place, maintain_order=True)
        return cls(rows.unique(["source", "id"], keep="last", maintain_order=True))

    def added_to(self, earlier: Self) -> Self:
        """Both, except for an earlier concept of the user's whose name they have listed again."""
        if not len(self) or not len(earlier):
            return self if len(self) else earlier
        listed = self.names.filter(source=TABLE)["name"].str.to_lowercase()
        is_listed = pl.col("name").str.to_lowercase().is_in(listed.implode())
        return self.of([earlier.table.filter(~is_listed | (pl.col("source") != TABLE)), self.table])

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        sizes = self.table.group_by("source", maintain_order=True).len().iter_rows()
        return ", ".join(f"{source} ({size:,} concepts)" for source, size in sizes)

    @cached_property
    def has_mesh(self) -> bool:
        """Whether it has MeSH's descriptors, with their places in the tree."""
        in_tree = (pl.col("source") == MESH_SOURCE) & (pl.col("tree_numbers").list.len() > 0)
        return bool(self.table.select(in_tree.any()).item())

    @cached_property
    def names(self) -> pl.DataFrame:
        """A row a name: id, name, source, whether it `is_synonym`, and its source's `priority`."""
        rows = self.table.with_columns(priority=pl.col("source").rle_id())
        kept = ["id", "mesh", "source", "priority"]
        names = pl.concat(
            [
                rows.drop_nulls("name").select(*kept, "name", is_synonym=False),
                flat(rows, "synonyms", *kept).select(*kept, name="synonyms", is_synonym=True),
            ]
        )
        return names.sort("priority", "is_synonym", maintain_order=True)

    def identify(self, ids: pl.Series) -> pl.Series:
        """The vocabulary's spelling of each id, which may be bare or retired; null if unknown."""
        if not len(self):
            return ids.clear(len(ids))
        known = self.table["id"]
        aliases = flat(self.table, "aliases", "id").unique("aliases", keep="none")
        text = pl.col("text")
        in_mesh = MESH + text.str.replace(r"(?i)^(mesh|msh):", "")
        found = pl.coalesce(
            *(pl.when(form.is_in(known.implode())).then(form) for form in (text, in_mesh)),
            text.replace_strict(aliases["aliases"], aliases["id"], default=None),
        )
        return ids.to_frame("text").select(found.cast(pl.String)).to_series()

    def resolve(self, texts: pl.Series, *, any_order: bool = True) -> pl.Series:
        """The concept that each id, name or synonym stands for; null if none, or several.

        Capitals, hyphens, a plural and an inverted heading make no difference, except that short
        acronyms must keep their capitals.

        Args:
            any_order: whether a name's words may come in any order and any letter case, as they
                may in a question that somebody has typed.
        """
        found = self.identify(texts)
        tries: list[tuple[_Key, _Key]] = [
            (_unchanged, _unchanged),
            (folded, folded),
            (lambda text: other_number(folded(text)), folded),
            (_spoken, _spoken),
            (lambda text: other_number(_spoken(text)), _spoken),
        ]
        if any_order:
            tries.append((unordered, unordered))
        for of_text, of_name in tries:
            if not len(self) or not (found.is_null() & texts.is_not_null()).any():
                break
            keys = texts.to_frame("text").select(key=of_text(pl.col("text")))
            found = found.fill_null(self._lookup(keys, of_name))
        return found

    def _lookup(self, keys: pl.DataFrame, of_name: _Key) -> pl.Series:
        if of_name not in self._keys:
            self._keys[of_name] = self.names.select(key=of_name(pl.col("name"))).to_series()
        matches = self.names.with_columns(self._keys[of_name]).join(keys, on="key", how="semi")
        rank = 2 * pl.col("priority") + pl.col("is_synonym")
        best = matches.filter(rank == rank.min().over("key"))
        best = best.select("key", id=pl.coalesce("mesh", "id")).unique().unique("key", keep="none")
        return keys.join(best, on="key", how="left", maintain_order="left")["id"]

    @cached_property
    def _keys(self) -> dict[_Key, pl.Series]:
        """Every name in each form in which it has been compared."""
        return {}

    def describe(self, ids: pl.Series) -> pl.DataFrame:
        """For each of the vocabulary's own ids: name, synonyms, types, tree_numbers, ancestors.

        A MeSH concept's ancestors are those along its tree numbers. A supplementary concept lies
        under the headings that it is mapped to, and a drug under its pharmacological actions too.
        The lists are empty for an unknown id.
        """
        wanted = ids.to_frame("id")
        if not len(self):
            empty = dict.fromkeys(_DESCRIBED, pl.lit([], pl.List(pl.String)))
            return wanted.with_columns(name=pl.lit(None, pl.String), **empty)
        rows = self.table.join(wanted, on="id", how="semi", maintain_order="left")
        is_beside = pl.col("mesh").is_not_null()
        if len(atoms := rows.filter(is_beside).select(cui="id", id="mesh")):
            # The UMLS's names come without a hierarchy, so a CUI takes its MeSH concept's.
            in_mesh = self.table.filter(source=MESH_SOURCE).join(atoms, on="id")
            rows = pl.concat([rows, in_mesh.with_columns(id="cui").drop("cui")])
        numbers = self._tree_numbers(rows)
        lists = {
            "synonyms": pl.concat(
                [rows.select("id", synonyms="name"), flat(rows, "synonyms", "id")]
            ).drop_nulls(),
            "types": flat(rows, "types", "id"),
            "tree_numbers": numbers,
            "ancestors": self._ancestors(rows, numbers),
        }
        # MeSH's own name stands before the UMLS's copy of it.
        named = rows.drop_nulls("name").sort(pl.col("source") == UMLS, maintain_order=True)
        found = wanted.join(
            named.unique("id", keep="first").select("id", "name"),
            on="id",
            how="left",
            maintain_order="left",
        )
        for name, pairs in lists.items():
            grouped = pairs.unique(maintain_order=True).group_by("id").agg(name)
            found = found.join(grouped, on="id", how="left", maintain_order="left")
        return found.with_columns(pl.col(_DESCRIBED).fill_null([]))

    @cached_property
    def narrower(self) -> pl.DataFrame:
        """For each `id` with concepts below it, their `count`. In MeSH only the tree counts."""
        above = self._ancestors(self.table.filter(pl.col("source") != MESH_SOURCE), self._tree)
        above = above.unique()
        return above.group_by(id="ancestors").len("count").sort("id")

    @cached_property
    def _tree(self) -> pl.DataFrame:
        return flat(self.table, "tree_numbers", "id")

    def _tree_numbers(self, rows: pl.DataFrame) -> pl.DataFrame:
        mapped = flat(rows.filter(pl.col("tree_numbers").list.len() == 0), "parents", "id").join(
            self._tree, left_on="parents", right_on="id", maintain_order="left_right"
        )
        leaf = pl.col("id").str.strip_prefix(MESH)
        inherited = mapped.select("id", tree_numbers=pl.col("tree_numbers") + "." + leaf)
        return pl.concat([flat(rows, "tree_numbers", "id"), inherited])

    def _ancestors(self, rows: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
        found = [ancestors(flat(rows, "parents", "id"), flat(self.table, "parents", "id"))]
        tree = self._tree.rename({"id": "ancestors"})
        of_parents = found[0].join(tree, on="ancestors", maintain_order="left_right")
        numbers = pl.concat([numbers, of_parents.select("id", "tree_numbers")])
        while len(numbers):
            above = pl.col("tree_numbers").str.extract(r"^(.*)\.")
            numbers = numbers.with_columns(above).drop_nulls().unique(maintain_order=True)
            named = numbers.join(tree, on="tree_numbers", maintain_order="left")
            found.append(named.select("id", "ancestors"))
        return pl.concat(found).filter(pl.col("id") != pl.col("ancestors"))


def ancestors(start: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """All that lies above `start`'s ids, nearest first. Both frames have `id` and `parents`."""
    steps = links.select(ancestors="id", above="parents")
    found = newest = start.select("id", ancestors="parents")
    while len(newest):
        reached = newest.join(steps, on="ancestors", maintain_order="left_right")
        newest = reached.select("id", ancestors="above").unique(maintain_order=True)
        newest = newest.join(found, on=["id", "ancestors"], how="anti", maintain_order="left")
        found = pl.concat([found, newest])
    return found


def _unchanged(name: pl.Expr) -> pl.Expr:
    return name


def _spoken(name: pl.Expr) -> pl.Expr:
    return folded(upright(name))
