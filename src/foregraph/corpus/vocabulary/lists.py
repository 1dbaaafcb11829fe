"""A user's own vocabulary: a table of names, or a name on each line."""

from pathlib import Path

import polars as pl

from foregraph.corpus.corpus import split_types
from foregraph.corpus.formats.batch import TABLE
from foregraph.corpus.vocabulary.vocabulary import entries
from foregraph.errors import InputError
from foregraph.tables.content import text_lines
from foregraph.tables.header import MissingColumnError
from foregraph.tables.options import TableOptions
from foregraph.tables.read import read_table

_OPTIONAL = ["id", "type", "parent", "synonyms"]


def read(path: Path, options: TableOptions | None = None) -> pl.DataFrame:
    """Rows that share an id are one concept, named by the first. The default id is the name."""
    blank = pl.DataFrame(schema=dict.fromkeys(["name", *_OPTIONAL], pl.String))
    try:
        table = read_table(path, ["name"], _OPTIONAL, options=options)
        table.text("name")
        rows = table.frame.select(name for name in blank.columns if name in table)
    except MissingColumnError:
        if path.suffix.lower() != ".txt":
            raise
        names = [
            line.strip()
            for line in text_lines(path, options.encoding if options else None)
            if line.strip()
        ]
        rows = pl.DataFrame({"name": names}, {"name": pl.String})
    if not len(rows):
        raise InputError(f"{path} has no names, so it gives no vocabulary.")
    rows = pl.concat([blank, rows], how="diagonal").with_columns(id=pl.coalesce("id", "name"))
    named = rows.unique("name", keep="first").filter(~pl.col("name").is_in(rows["id"].implode()))
    parents = _split("parent").list.eval(pl.element().replace(named["name"], named["id"]))

    def gathered(lists: pl.Expr) -> pl.Expr:
        return lists.explode().drop_nulls().unique(maintain_order=True)

    rows = rows.with_columns(
        synonyms=pl.concat_list("name", _split("synonyms").fill_null([])),
        types=split_types(pl.col("type")),
        parents=parents,
    )
    concepts = rows.group_by("id", maintain_order=True).agg(
        pl.col("name").first(), gathered(pl.col("synonyms", "types", "parents"))
    )
    return entries(TABLE, concepts.with_columns(pl.col("synonyms").list.slice(1)))


def _split(column: str) -> pl.Expr:
    return pl.col(column).str.extract_all(r"[^;|\s]([^;|]*[^;|\s])?")


def as_table(concepts: pl.DataFrame) -> pl.DataFrame:
    """What `read` would make these concepts from: a row a name."""
    return concepts.select(
        "id",
        name=pl.concat_list("name", "synonyms"),
        type=pl.col("types").list.join("; ").replace("", None),
        parent=pl.col("parents").list.join("; ").replace("", None),
    ).explode("name")
