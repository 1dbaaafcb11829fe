"""The UMLS's table of names, MRCONSO.RRF."""

from pathlib import Path

import polars as pl

from foregraph.corpus.formats.batch import MESH, UMLS
from foregraph.corpus.vocabulary.vocabulary import entries
from foregraph.run import log
from foregraph.tables.content import damaged, text_blocks

_FIELDS = {"id": 0, "LAT": 1, "TS": 2, "STT": 4, "ISPREF": 6, "SDUI": 10, "SAB": 11, "TTY": 12,
           "name": 14, "SUPPRESS": 16}  # fmt: skip


def read(path: Path, encoding: str | None = None) -> pl.DataFrame:
    """A row for each CUI with an English name, and one for each MeSH concept among them."""
    atoms = _atoms(path, encoding)
    in_mesh = atoms.drop_nulls("mesh").sort(~pl.col("is_heading"), maintain_order=True)
    concepts = [_grouped(atoms), _grouped(in_mesh.with_columns(id="mesh")).drop("mesh")]
    return entries(UMLS, pl.concat(concepts, how="diagonal"))


def _grouped(atoms: pl.DataFrame) -> pl.DataFrame:
    name = pl.col("name")
    return atoms.group_by("id", maintain_order=True).agg(
        name.first(),
        pl.col("mesh").first(ignore_nulls=True),
        synonyms=name.filter(~pl.col("is_suppressed"), name != name.first()).unique(
            maintain_order=True
        ),
    )


def _atoms(path: Path, encoding: str | None) -> pl.DataFrame:
    """The English names, the preferred first."""
    frames, done = [], 0
    for block in text_blocks(path, encoding):
        lines = pl.Series(block.removesuffix("\n").split("\n")).str.strip_chars()
        cells = lines.str.split("|")
        faulty = ((cells.list.len() < 18) & (lines != "")).arg_true()
        if len(faulty):
            raise damaged(
                f"{path}, line {done + faulty[0] + 1}: a row of MRCONSO.RRF has 18 fields"
            )
        done += len(lines)
        log.info(f"Reading {path.name}: {done:,} names")
        atoms = pl.DataFrame({k: cells.list.get(i, null_on_oob=True) for k, i in _FIELDS.items()})
        in_mesh = (pl.col("SAB") == "MSH") & (pl.col("SDUI") != "")
        english = atoms.filter(LAT="ENG").select(
            "id",
            "name",
            mesh=pl.when(in_mesh).then(MESH + pl.col("SDUI")),
            is_heading=pl.col("TTY").is_in(["MH", "NM"]),
            is_suppressed=pl.col("SUPPRESS") != "N",
            rank=4 * (pl.col("TS") != "P")
            + 2 * (pl.col("STT") != "PF")
            + (pl.col("ISPREF") != "Y"),
        )
        frames.append(english)
    return pl.concat(frames).sort("rank", maintain_order=True).drop("rank")
