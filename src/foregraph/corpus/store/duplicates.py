"""Finds the records that are one paper under different ids, as several databases give it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import polars as pl

from foregraph.corpus.corpus import StoredTable, is_marked
from foregraph.corpus.formats.batch import TABLE, is_pmid, optional
from foregraph.corpus.formats.identifiers import (
    DATABASE_PREFIXES,
    DOI,
    SEPARATOR,
    TEXT_ID,
    doi_in,
    plain_words,
)
from foregraph.corpus.store.same_paper import Record, clusters

# Each call reads all the records of papers again, some thousands at a time, with at least the
# columns that a pattern names.
Records = Callable[[str], Iterator[pl.DataFrame]]
_ID_COLUMNS = "^(id|origin|pmid|doi|other_ids|cord_uid)$"

# A paper goes by the first of these kinds of id that it has.
_PMID, _OWN, _DOI, _DATABASE, _TEXT = range(5)
_ABSTRACT_START = 300  # characters, which are enough to compare
_NO_ALIASES = pl.DataFrame(schema={"id": pl.String, "paper": pl.String})


def find_aliases(records: Records) -> pl.DataFrame:
    """The `paper` that each `id` belongs to, for the ids that are not a paper's own.

    The commonest kind of record that cannot be a duplicate of its own kind is held in memory only
    where it may be the same as one of the others.
    """
    is_settled = _settled(records(_ID_COLUMNS))
    if is_settled is None:
        return _NO_ALIASES
    shared = _by_shared_ids(records)
    matched = _by_doi_and_title(
        lambda: (_described(frame, shared) for frame in records("*")), is_settled
    )
    chained = shared.with_columns(renamed(pl.col("paper"), matched))
    return (
        pl.concat([chained, matched])
        .filter(pl.col("id") != pl.col("paper"))
        .unique("id", keep="last")
    )


def aliases_after(
    new: pl.DataFrame, held: StoredTable, named: pl.Series, cited: pl.Series
) -> tuple[pl.DataFrame, pl.Series]:
    """The aliases once `new` records join the `held` papers, and the papers that were compared.

    Those are the papers that any chain of ids, DOIs and titles leads to from the new records or
    the `named` ids, and those that have a `cited` id among their others.
    """
    known = held.lazy().select(_ID_COLUMNS)
    if _settled(chain([new], known.collect_batches())) is None:
        return _NO_ALIASES, named.clear()
    keys = _all_keys(held.lazy()).collect(engine="streaming")
    sought = pl.concat([_all_keys(new.lazy()).collect()["key"], named.hash()])
    is_other_id = pl.col("key").is_in(cited.hash().implode()) & (pl.col("key") != pl.col("paper"))
    related = sought.clear()
    while len(sought):
        found = keys.filter(pl.col("key").is_in(sought.implode()))["paper"].unique()
        found = found.filter(~found.is_in(related.implode()))
        related = pl.concat([related, found])
        sought = keys.filter(pl.col("paper").is_in(found.implode()))["key"]
    related = pl.concat([related, keys.filter(is_other_id)["paper"]])
    ids = held.lazy().select("id").filter(pl.col("id").hash().is_in(related.implode())).collect()
    records = held.of_papers(ids["id"]).collect()
    return find_aliases(lambda _: iter([records, new])), records["id"]


def _all_keys(records: pl.LazyFrame) -> pl.LazyFrame:
    """A row for each id, DOI and title (`key`) of each `paper`, both as hashes."""
    others = pl.concat_str(
        *map(optional, ("other_ids", "cord_uid")), separator=SEPARATOR, ignore_nulls=True
    )
    listed = records.select("id", key=others).filter(pl.col("key") != "")
    listed = listed.with_columns(pl.col("key").str.split(SEPARATOR)).explode("key")
    described = (records.select("id", key=key) for key in ("id", _doi(), _title_key()))
    keys = pl.concat([listed, *described]).drop_nulls("key")
    return keys.select(paper=pl.col("id").hash(), key=pl.col("key").hash())


def _settled(records: Iterable[pl.DataFrame]) -> pl.Expr | None:
    """Which records are never one paper with each other, or None if that is all of them.

    Two PMIDs are always two papers, and so are two of the user's own ids that have no DOI.
    """
    kinds = pl.col("kind") == _PMID, (pl.col("kind") == _OWN) & pl.col("doi").is_null()
    has_one_id = optional("other_ids").is_null() & optional("cord_uid").is_null()
    counts = pl.concat(
        frame.select(_kind(), optional("doi"), has_one_id=has_one_id).select(
            pmids=kinds[0].sum(), own=kinds[1].sum(), one_id=pl.sum("has_one_id"), all=pl.len()
        )
        for frame in records
    )
    pmids, own, one_id, every = counts.sum().row(0)
    return None if max(pmids, own) == one_id == every else kinds[own > pmids]


def renamed(ids: pl.Expr, aliases: pl.DataFrame) -> pl.Expr:
    return ids.replace(aliases["id"], aliases["paper"])


def _kind() -> pl.Expr:
    """A number in a user's own table is a PMID only if its column said so."""
    key = pl.col("id")
    is_known = (pl.col("origin") != TABLE) | (optional("pmid") == key).fill_null(False)
    return (
        pl.when(is_pmid("id") & is_known).then(_PMID)
        .when(key.str.starts_with(TEXT_ID)).then(_TEXT)
        .when(key.str.contains(f"^({'|'.join(DATABASE_PREFIXES)})")).then(_DATABASE)
        .when(key.str.contains(rf"(?i)^(\S*doi\.org/|doi: ?)?{DOI}$")).then(_DOI)
        .otherwise(_OWN)
        .alias("kind")
    )  # fmt: skip


def _all_ids() -> pl.Expr:
    others = optional("other_ids").str.split(SEPARATOR).fill_null([])
    return pl.concat_list("id", others, optional("cord_uid")).list.drop_nulls()


def _doi() -> pl.Expr:
    return doi_in(pl.coalesce(optional("doi"), pl.when(_kind() == _DOI).then("id")))


def _title_key() -> pl.Expr:
    return plain_words(pl.col("title")).str.replace_all(" ", "", literal=True)


def _by_shared_ids(records: Records) -> pl.DataFrame:
    """Join the ids that any one record has together."""
    pairs = (
        frame.select("id", other=_all_ids()).explode("other") for frame in records(_ID_COLUMNS)
    )
    links = pl.concat(frame.filter(pl.col("id") != pl.col("other")) for frame in pairs)
    if not len(links):
        return _NO_ALIASES
    involved = pl.col("id").is_in(pl.concat(links).unique().implode())
    kinds = pl.concat(
        frame.filter(involved).select("id", _kind()) for frame in records(_ID_COLUMNS)
    )
    best = kinds.sort("kind", "id").unique("id", keep="first", maintain_order=True)
    best = best.with_row_index("label")
    links = pl.concat([links, links.select("id", other="id")]).unique().join(best, on="id")
    # The ids of two records join if each has the other, or both have a third.
    while True:
        lowest = links.with_columns(pl.col("label").min().over("other"))
        lowest = lowest.with_columns(pl.col("label").min().over("id"))
        owners = best.select(other="id", own="label")
        lowest = lowest.join(owners, on="other", how="left", maintain_order="left")
        lowest = lowest.with_columns(pl.min_horizontal("label", "own")).drop("own")
        if lowest["label"].equals(links["label"]):
            break
        links = lowest
    found = links.select(id="other", paper=pl.lit(best["id"]).gather(pl.col("label"))).unique()
    return found.join(best.filter(kind=_PMID), on="id", how="anti")


def _described(records: pl.DataFrame, shared: pl.DataFrame) -> pl.LazyFrame:
    """The fields of `Record`, and the kind of id."""
    kind, pmid = _kind(), optional("pmid")
    databases = _all_ids().list.filter(
        pl.element().str.contains(f"^({'|'.join(DATABASE_PREFIXES)})")
    )
    return records.lazy().select(
        paper=renamed(pl.col("id"), shared),
        # A record that has been given another's id says nothing of that id's kind.
        kind=pl.when(pl.col("id").is_in(shared["id"].implode())).then(_TEXT).otherwise(kind),
        origin="origin",
        pmid=pl.when(kind == _PMID).then("id").otherwise(pmid),
        own_id=pl.when(kind == _OWN).then("id"),
        doi=_doi(),
        title_key=_title_key(),
        database_ids=databases.list.join(" "),
        title=plain_words(pl.col("title")),
        abstract=plain_words(pl.col("abstract").str.slice(0, _ABSTRACT_START)),
        date="date",
        author=plain_words(optional("first_author")),
        page=optional("pages").str.extract(r"(\d+)"),
        is_erratum=is_marked("erratum"),
    )


def _keys(described: pl.LazyFrame) -> pl.DataFrame:
    title = pl.col("title_key")
    hashed = pl.when(title.is_not_null()).then(title.hash())
    return described.select("paper", "kind", "doi", title=hashed).collect()


def _by_doi_and_title(
    described: Callable[[], Iterator[pl.LazyFrame]], is_settled: pl.Expr
) -> pl.DataFrame:
    keys = pl.concat(_keys(frame.filter(~is_settled)) for frame in described())
    if not len(keys):
        return _NO_ALIASES
    is_rival = pl.any_horizontal(
        pl.col(c).is_in(keys[c].drop_nulls().unique().implode()) for c in ("doi", "title")
    )
    rivals = (_keys(frame.filter(is_settled)).filter(is_rival) for frame in described())
    keys = pl.concat([keys, *rivals])
    is_shared = pl.any_horizontal(
        pl.col(c).is_not_null() & (pl.col("paper").n_unique().over(c) > 1) for c in ("doi", "title")
    )
    involved = pl.col("paper").is_in(keys.filter(is_shared)["paper"].unique().implode())
    details = pl.concat(frame.filter(involved).collect() for frame in described())
    kinds = dict(details.group_by("paper").agg(pl.col("kind").min()).iter_rows())
    groups = clusters(map(Record._make, details.drop("kind", "title_key").iter_rows()))
    best = [min(group, key=lambda paper: (kinds[paper], paper)) for group in groups]
    pairs = [(paper, chosen) for group, chosen in zip(groups, best, strict=True) for paper in group]
    matched = pl.DataFrame(pairs, _NO_ALIASES.schema, orient="row")
    by_doi = _under_dois(keys.with_columns(renamed(pl.col("paper"), matched)))
    matched = matched.with_columns(renamed(pl.col("paper"), by_doi))
    return pl.concat([matched, by_doi]).unique("id", keep="last")


def _under_dois(keys: pl.DataFrame) -> pl.DataFrame:
    """Papers take their DOIs as ids, where they have none better and no other paper has it."""
    keys = keys.with_columns(pl.col("kind").min().over("paper")).drop_nulls("doi")
    keys = keys.unique(["paper", "doi"]).filter(pl.col("doi").is_unique(), pl.col("kind") > _DOI)
    return keys.group_by(id="paper").agg(pl.col("doi").min()).rename({"doi": "paper"})
