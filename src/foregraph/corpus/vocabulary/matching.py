"""Which of a vocabulary's concepts each of a corpus's is, and what it gains from that."""

import polars as pl

from foregraph.corpus.corpus import split_types
from foregraph.corpus.formats.batch import CODE, MEDLINE, MESH, optional
from foregraph.corpus.vocabulary.vocabulary import BARE_MESH_ID, Vocabulary

NEEDS_MESH = (
    "This corpus has MeSH headings, but not MeSH's types and hierarchy. To add them, run: "
    "foregraph corpus vocabulary CORPUS mesh"
)
# PubTator's ids say what they are.
_TYPE_IN_ID = r"^(Gene|Species|CellLine|Variant):"


def _is_its_name() -> pl.Expr:
    """Whether a concept's id is the words for it, and not a code that has a name beside it."""
    spelled = pl.col("id").str.to_lowercase() == pl.col("name").str.to_lowercase()
    return spelled.fill_null(True) & ~pl.col("id").str.contains(f"{CODE}|{_TYPE_IN_ID}")


def standard_ids(concepts: pl.DataFrame, vocabulary: Vocabulary) -> pl.Series:
    """For each `id` and `name`, the vocabulary's id if the id is a bare one, or is a name."""
    names = concepts.select(pl.when(_is_its_name()).then("id")).to_series()
    return vocabulary.identify(concepts["id"]).fill_null(vocabulary.resolve(names, any_order=False))


def described(concepts: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """Concepts (id, name, type) with `vocabulary_id` and what `Vocabulary.describe` gives.

    A concept that the vocabulary lacks by id is sought by its name. It has its own types as well
    as the vocabulary's, and `type` becomes the first of them all.
    """
    in_id = pl.col("id").str.extract(_TYPE_IN_ID)
    # A gene's symbol is often the name of something else too.
    names = concepts.select(pl.when(in_id.is_null()).then("name")).to_series()
    ids = standard_ids(concepts, vocabulary)
    ids = ids.fill_null(vocabulary.resolve(names.set(ids.is_not_null(), None), any_order=False))
    known = vocabulary.describe(ids).rename({"id": "vocabulary_id", "name": "heading"})
    types = pl.concat_list(split_types(pl.col("type")), "types", in_id).list.drop_nulls()
    return (
        concepts.hstack(known)
        .with_columns(
            name=pl.coalesce("name", "heading"), types=types.list.unique(maintain_order=True)
        )
        .with_columns(type=pl.col("types").list.first())
        .drop("heading")
    )


def lacks_mesh(concepts: pl.DataFrame, vocabulary: Vocabulary) -> bool:
    """Whether some concepts are MeSH's and have no type, for want of MeSH itself."""
    in_mesh = pl.col("id").str.starts_with(MESH) | pl.col("id").str.contains(BARE_MESH_ID)
    # MEDLINE text names its headings and gives no ids.
    in_mesh |= optional("origin").eq_missing(MEDLINE)
    return not vocabulary.has_mesh and len(concepts.filter(in_mesh, pl.col("type").is_null())) > 0
