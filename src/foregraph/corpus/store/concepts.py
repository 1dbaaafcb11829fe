"""A corpus's concepts while it is built: their ids in the vocabulary, their names and types."""

import polars as pl

from foregraph.corpus.corpus import CONCEPT_COLUMNS, split_types
from foregraph.corpus.formats.batch import MEDLINE, MESH, PUBTATOR, TABLE, UMLS, VOCABULARY
from foregraph.corpus.store.external_sort import merge_concepts
from foregraph.corpus.vocabulary.matching import described, standard_ids
from foregraph.corpus.vocabulary.vocabulary import Vocabulary


def with_standard_ids(
    tables: dict[str, pl.DataFrame], concepts: pl.DataFrame, vocabulary: Vocabulary
) -> dict[str, pl.DataFrame]:
    """The tables, with the vocabulary's id for each concept that a bare id or a name stands for.

    MEDLINE's headings are left to `headings`, since no other vocabulary may take them.
    """
    if not len(vocabulary):
        return tables
    columns = {name: ends for name, ends in CONCEPT_COLUMNS.items() if name in tables}
    is_open = pl.col("origin") != MEDLINE
    ids = pl.concat(
        tables[name].filter(is_open).select(id=pl.col(end).unique())
        for name, ends in columns.items()
        for end in ends
    )
    ids = ids.unique().join(concepts.select("id", "name"), on="id", how="left")
    ids = ids.with_columns(standard=standard_ids(ids, vocabulary))
    changed = ids.filter(pl.col("standard") != pl.col("id"))
    return tables | {
        name: tables[name].with_columns(
            pl.when(is_open)
            .then(pl.col(end).replace(changed["id"], changed["standard"]))
            .otherwise(end)
            for end in ends
        )
        for name, ends in columns.items()
    }


def standard_concepts(
    concepts: pl.DataFrame, vocabulary: Vocabulary, earlier: Vocabulary
) -> pl.DataFrame:
    """The concepts under the vocabulary's ids, without the types from an `earlier` one."""
    if len(earlier):
        given = described(concepts.select("id", "name", type=pl.lit(None, pl.String)), earlier)
        own = split_types(pl.col("type")).list.set_difference(given["types"])
        concepts = concepts.with_columns(type=own.list.join("; ").replace("", None))
    renamed = with_standard_ids({"concepts": concepts}, concepts, vocabulary)["concepts"]
    # A name that served as an id may be any synonym, so the vocabulary's own takes its place.
    is_kept = pl.col("id") == concepts["id"]
    is_kept |= pl.col("name").str.to_lowercase() != concepts["id"].str.to_lowercase()
    return merge_concepts([renamed.with_columns(name=pl.when(is_kept).then("name"))])


def headings(concepts: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """The MeSH `id` of each name in lower case (`heading`), the corpus's own names first."""
    # PubTator names a concept by a paper's words: its "depression" is Depressive Disorder.
    own = concepts.filter(pl.col("origin") != PUBTATOR)
    listed = vocabulary.names.sort("is_synonym", maintain_order=True)
    named = pl.concat(rows.select("id", "name") for rows in (own, listed))
    in_mesh = named.filter(pl.col("id").str.starts_with(MESH)).drop_nulls()
    by_name = in_mesh.select("id", heading=pl.col("name").str.to_lowercase())
    return by_name.unique("heading", keep="first")


def concepts_table(concepts: pl.DataFrame, used: pl.Series, vocabulary: Vocabulary) -> pl.DataFrame:
    """The concepts in use and those that the user listed, with the best names to be had."""
    wanted = concepts.filter(pl.col("id").is_in(used.implode()) | (pl.col("origin") == TABLE))
    listed = vocabulary.table.filter(pl.col("id").is_in(used.implode())).drop_nulls("name")
    listed = listed.unique("id", keep="first").select(
        "id",
        "name",
        origin=pl.col("source").replace_strict({TABLE: TABLE, UMLS: UMLS}, default=VOCABULARY),
    )
    merged = merge_concepts([concepts.clear(), used.to_frame(), listed, wanted])
    types = described(merged.select("id", "name", "type"), vocabulary)["types"]
    return merged.with_columns(
        type=types.list.join("; ").replace("", None),
        origin=pl.when(pl.col("name").is_not_null()).then("origin"),
    )
