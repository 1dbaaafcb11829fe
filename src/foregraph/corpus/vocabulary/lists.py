"""Lists of concepts' names: MRCONSO.RRF, or a user's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from foregraph.corpus.formats.batch import MESH, PUBTATOR, TABLE, UMLS
from foregraph.corpus.formats.recognise import recognise
from foregraph.errors import InputError
from foregraph.run import log
from foregraph.tables.content import text_blocks, text_lines
from foregraph.tables.header import MissingColumnError
from foregraph.tables.options import TableOptions
from foregraph.tables.read import read_table
from foregraph.tables.write import write_csv

MAX_TERMS = 2_000_000
# A corpus keeps the user's own names, so that papers added later are tagged as the first were.
STORED_LIST = "tagged-with.csv"

_MRCONSO = {"id": 0, "LAT": 1, "TS": 2, "STT": 4, "ISPREF": 6, "SDUI": 10, "SAB": 11, "TTY": 12,
            "name": 14, "SUPPRESS": 16}  # fmt: skip
_SCHEMA = {
    **dict.fromkeys(["id", "name", "type", "origin", "mesh"], pl.String),
    **dict.fromkeys(["is_heading", "is_suppressed"], pl.Boolean),
}


@dataclass(frozen=True)
class Vocabulary:
    """A row a name, each concept's preferred name first. `mesh` is the name's id in MeSH."""

    rows: pl.DataFrame

    @classmethod
    def read(cls, paths: Sequence[Path], options: TableOptions | None = None) -> Self:
        frames = [
            _mrconso(path) if recognise(path) == "mrconso" else _own_list(path, options)
            for path in paths
        ]
        return cls(pl.concat([pl.DataFrame(schema=_SCHEMA), *frames], how="diagonal"))

    def with_stored(self, folder: Path) -> Self:
        """Add the list that a corpus has kept, except for names that are listed again."""
        if not (folder / STORED_LIST).exists():
            return self
        stored, name = self.read([folder / STORED_LIST]).rows, pl.col("name").str.to_lowercase()
        listed = self.rows.filter(origin=TABLE).select(name).to_series()
        return type(self)(pl.concat([self.rows, stored.filter(~name.is_in(listed.implode()))]))

    def store(self, folder: Path) -> None:
        if len(own := self.rows.filter(origin=TABLE)):
            write_csv(own.select("id", "name", "type"), folder / STORED_LIST)

    def _in_mesh(self) -> pl.DataFrame:
        named = self.rows.drop_nulls("mesh").with_columns(id="mesh")
        return named.sort(~pl.col("is_heading"), maintain_order=True)

    def names(self, ids: pl.Series) -> pl.DataFrame:
        """Rows of the concepts table for those of these ids that the vocabulary has."""
        rows = pl.concat([self.rows.with_columns(pl.col("id").fill_null(pl.col("name"))),
                          self._in_mesh()])  # fmt: skip
        known = rows.filter(pl.col("id").is_in(ids.implode())).unique("id", keep="first")
        return known.select("id", "name", "type", "origin")

    def headings(self, concepts: pl.DataFrame) -> pl.DataFrame:
        """The MeSH `id` of each name in lower case (`heading`), the corpus's own names first."""
        # PubTator names a concept by a paper's words: its "depression" is Depressive Disorder.
        own = concepts.filter(pl.col("origin") != PUBTATOR)
        named = pl.concat(rows.select("id", "name") for rows in (own, self.rows, self._in_mesh()))
        in_mesh = named.filter(pl.col("id").str.starts_with(MESH)).drop_nulls()
        by_name = in_mesh.select("id", heading=pl.col("name").str.to_lowercase())
        return by_name.unique("heading", keep="first")

    def terms(self, concepts: pl.DataFrame) -> pl.DataFrame:
        """What to tag with (id, name, is_trusted), under ids that join the corpus's own."""
        own = concepts.drop_nulls("name").select("id", "name")
        if not len(self.rows):
            return own.with_columns(is_trusted=False)
        rows = self.rows.filter(~pl.col("is_suppressed").fill_null(False))
        if len(rows) > MAX_TERMS:
            log.warning(
                f"The vocabulary has over {MAX_TERMS:,} names, so tags are limited to MeSH and "
                "the corpus's own concepts."
            )
            ours = pl.col("id").is_in(concepts["id"].implode())
            rows = rows.filter(pl.col("mesh").is_not_null() | ours | (pl.col("origin") == TABLE))
        is_cui = concepts["id"].str.contains(r"^C\d{7}$")
        if is_cui.sum() * 2 < len(concepts):
            in_mesh = pl.col("mesh").first(ignore_nulls=True).over("id")
            rows = rows.with_columns(id=pl.coalesce("mesh", in_mesh, "id"))
        own = own.with_columns(pl.col("name").str.to_lowercase()).unique("name", keep="first")
        by_name = pl.col("name").str.to_lowercase()
        by_name = by_name.replace_strict(own["name"], own["id"], default=None)
        return rows.select(
            "name", id=pl.coalesce("id", by_name, "name"), is_trusted=pl.col("origin") == TABLE
        )


def _own_list(path: Path, options: TableOptions | None) -> pl.DataFrame:
    """A table of `name` with, optionally, `id` and `type`; or a name on each line."""
    try:
        table = read_table(path, ["name"], ["id", "type"], options=options)
        table.text("name")
        frame = table.frame.select(pl.col("^(id|name|type)$"))
    except MissingColumnError:
        if path.suffix.lower() != ".txt":
            raise
        frame = pl.DataFrame({"name": [line.strip() for line in text_lines(path) if line.strip()]})
    return frame.with_columns(origin=pl.lit(TABLE))


def _mrconso(path: Path) -> pl.DataFrame:
    """The English names in the UMLS's table of atoms."""
    frames, done = [], 0
    for block in text_blocks(path):
        lines = pl.Series(block.removesuffix("\n").split("\n")).str.strip_chars()
        cells = lines.str.split("|")
        faulty = ((cells.list.len() < 18) & (lines != "")).arg_true()
        if len(faulty):
            raise InputError(
                f"{path}, line {done + faulty[0] + 1}: a row of MRCONSO.RRF has 18 fields. "
                "The file is cut short or damaged; get a fresh copy."
            )
        done += len(lines)
        log.info(f"Reading {path.name}: {done:,} names")
        atoms = pl.DataFrame({k: cells.list.get(i, null_on_oob=True) for k, i in _MRCONSO.items()})
        in_mesh = (pl.col("SAB") == "MSH") & (pl.col("SDUI") != "")
        english = atoms.filter(LAT="ENG").select(
            "id",
            "name",
            origin=pl.lit(UMLS),
            mesh=pl.when(in_mesh).then(MESH + pl.col("SDUI")),
            is_heading=pl.col("TTY").is_in(["MH", "NM"]),
            is_suppressed=pl.col("SUPPRESS") != "N",
            rank=4 * (pl.col("TS") != "P")
            + 2 * (pl.col("STT") != "PF")
            + (pl.col("ISPREF") != "Y"),
        )
        frames.append(english)
    return pl.concat(frames).sort("rank", maintain_order=True).drop("rank")
