"""Tags papers with the concepts that they name, as nearly as may be as their indexers would.

Indexers seldom assign "Role" where the word appears, and nearly always assign "Analgesics, Opioid"
where "morphine" does. Both are learnt by counting, in papers that came with concepts.
"""

from functools import cached_property

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.corpus.formats.batch import CUI, MESH, TABLE, UMLS
from foregraph.corpus.vocabulary.finding import Finder, incidence, spellings
from foregraph.corpus.vocabulary.mesh import BRANCHES
from foregraph.corpus.vocabulary.vocabulary import MESH_SOURCE, Vocabulary

# How often indexers must agree, for a name to tag its concept and to imply another
MIN_AGREEMENT, MIN_IMPLIED = 0.2, 0.6
# A drug or a disease is tagged until this many papers have shown what indexers do with its name.
MIN_TRIALS = 5
ALWAYS = np.iinfo(np.int32).min
_ONCE, _REPEATED, _IN_TITLE = _PLACES = range(3)
_SPECIFIC, _BROAD = ["Chemical", "Disease"], ["Anatomy", "Process", "Treatment", "Technique"]
_OUTSIDE_TREE = "check tag"
_VAGUE = sorted({*BRANCHES, _OUTSIDE_TREE} - {*_SPECIFIC, *_BROAD, "Organism", "Place"})
# How often NLM assigns a heading whose name is in each place. MEDLINE of the 1970s and drug
# trials of the 1990s give nearly the same figures, which stand in until a corpus has its own.
_USUAL, _OF_BROAD, _OF_VAGUE = (0.25, 0.35, 0.7), (0.15, 0.25, 0.5), (0.04, 0.1, 0.25)
# How many papers an expectation is worth, against those seen
_TYPE_WEIGHT, _NAME_WEIGHT = 50, 3


def tagging_names(vocabulary: Vocabulary, own: pl.DataFrame) -> pl.DataFrame:
    """What to tag with, from a vocabulary and a corpus's `own` concepts (id, name, since).

    Returns:
        id, name, type, `since` (the first day on which it may be used), `rank` (the least wins a
        shared spelling) and `is_trusted`, which spares the user's own names any trial.
    """
    rows = vocabulary.names
    if own["id"].str.contains(CUI).sum() * 2 < len(own):
        rows = rows.with_columns(id=pl.coalesce("mesh", "id"))
    else:
        rows = rows.filter((pl.col("source") != UMLS) | ~pl.col("id").str.starts_with(MESH))
    own = own.drop_nulls("name")
    # A listed name without an id means the concept of that name, in the corpus or in MeSH.
    known = pl.concat(
        [own.select("id", "name"), rows.filter(pl.col("source") != TABLE)["id", "name"]]
    )
    if len(listed := rows.filter(source=TABLE)):
        known = known.with_columns(pl.col("name").str.to_lowercase()).unique("name", keep="first")
        is_bare = (pl.col("source") == TABLE) & ~pl.col("id").is_in(own["id"].implode())
        key = pl.when(is_bare).then("id").str.to_lowercase()
        same = key.replace_strict(known["name"], known["id"], default=None, return_dtype=pl.String)
        rows = rows.with_columns(id=pl.coalesce(same, "id"))
    names = rows.select(
        "id",
        "name",
        since=pl.lit(ALWAYS, pl.Int32),
        rank=2 * pl.col("priority") + pl.col("is_synonym"),
        is_trusted=pl.col("source") == TABLE,
    )
    if not len(rows) or len(listed) < len(rows):  # a list of the user's alone is all that they want
        others = own.join(names, on="id", how="anti", maintain_order="left")
        others = others.select(
            "id", "name", "since", rank=names["rank"].max() or 0, is_trusted=False
        )
        names = pl.concat([names, others], how="vertical_relaxed")
    in_mesh = pl.when(source=MESH_SOURCE).then(pl.lit(_OUTSIDE_TREE))
    types = vocabulary.table.select("id", type=pl.col("types").list.first().fill_null(in_mesh))
    types = types.drop_nulls()
    return names.join(types.unique("id", keep="first"), on="id", how="left", maintain_order="left")


class Tagger:
    """Tags from `tagging_names`. It knows only the papers that it has been given to learn from."""

    def __init__(self, names: pl.DataFrame, concepts: pl.Series) -> None:
        """`concepts` are the ids that the papers to be learnt from may have."""
        self._names = names
        self._ids = pl.concat([names["id"], concepts]).unique().sort()
        self._trials = pl.DataFrame(
            schema={"spelling": pl.UInt32, "kind": pl.UInt32, "place": pl.Int32}
            | dict.fromkeys(["named", "assigned"], pl.UInt32)
        )
        size = len(self._ids)
        # In how many papers each concept was prominent, and each other was then assigned
        self._prominent, self._assigned = np.zeros(size), sp.csr_array((size, size))

    def learn(self, papers: pl.DataFrame) -> None:
        """Count what the indexers of some papers (day, title, abstract, concepts) assigned."""
        found = self._candidates(papers)
        truth = papers.select(concept="concepts").with_row_index("row").explode("concept")
        truth = truth.select(pl.col("row").cast(pl.Int32), self._number("concept"), assigned=1)
        tried = found.filter(~pl.col("is_trusted")).join(truth, on=["row", "concept"], how="left")
        trials = tried.select("spelling", "kind", "place", named=1, assigned="assigned")
        trials = pl.concat([self._trials, trials], how="vertical_relaxed")
        self._trials = trials.group_by("spelling", "kind", "place").sum()
        prominent = self._prominence(found, len(papers))
        self._prominent += prominent.sum(axis=0)
        self._assigned += prominent.T @ incidence(truth, prominent.shape)

    def tag(self, papers: pl.DataFrame) -> pl.DataFrame:
        """Mentions (paper, concept) in some papers (id, day, title, abstract)."""
        found = self._candidates(papers)
        is_new = pl.col("type").is_in(_SPECIFIC) & (pl.col("trials") < MIN_TRIALS)
        is_likely = pl.col("agreement") >= MIN_AGREEMENT
        named = self._with_agreement(found).filter(pl.col("is_trusted") | is_new | is_likely)
        counts = self._assigned.tocoo()
        is_implied = counts.data >= MIN_IMPLIED * (self._prominent[counts.row] + _NAME_WEIGHT)
        cells = counts.row[is_implied], counts.col[is_implied]
        rules = sp.csr_array((counts.data[is_implied], cells), counts.shape)
        implied = (self._prominence(found, len(papers)) @ rules).sorted_indices().nonzero()
        tags = named.select("row", "concept")
        tags = pl.concat([tags, pl.DataFrame(list(implied), tags.schema, orient="col")])
        row, concept = tags.unique(maintain_order=True).sort("row", maintain_order=True)
        return pl.DataFrame(
            {"paper": papers["id"].gather(row), "concept": self._ids.gather(concept)}
        )

    def _number(self, column: str) -> pl.Expr:
        return pl.lit(self._ids).search_sorted(pl.col(column)).cast(pl.Int32).alias("concept")

    @cached_property
    def _finder(self) -> Finder:
        names = self._names.with_columns(
            self._number("id"), kind=pl.col("type").fill_null("").rank("dense")
        )
        sought = spellings(names.drop("id"))
        # A name as it is written comes before another's plural or uninverted form.
        rank = pl.col("form").cast(pl.Int64) * (1 << 16) + pl.col("rank")
        return Finder(sought.with_columns(rank=rank, spelling=pl.col("key").rank("dense")))

    def _candidates(self, papers: pl.DataFrame) -> pl.DataFrame:
        """A row for each concept that each paper names, with the name's spelling and place."""
        span, rank = ["row", "start", "end"], pl.col("rank")
        places = self._finder.places(papers)
        places = places.filter(pl.col("since") <= pl.lit(papers["day"]).gather(pl.col("row")))
        # A name within a longer one is not meant, and nor is one that two concepts share.
        places = places.sort("row", "start", -pl.col("end"), "rank")
        places = places.filter(pl.col("end") == pl.col("end").cum_max().over("row"))
        places = places.filter(pl.col("start") == pl.col("start").min().over("row", "end"))
        places = places.filter(rank == rank.min().over(span))
        places = places.unique([*span, "concept"], keep="first", maintain_order=True)
        places = places.unique(span, keep="none", maintain_order=True)
        place = pl.when(pl.col("in_title").any()).then(_IN_TITLE).when(pl.len() > 1).then(_REPEATED)
        return places.group_by("row", "concept", maintain_order=True).agg(
            pl.col("spelling", "kind", "type").first(),
            pl.col("is_trusted").any(),
            place=place.otherwise(_ONCE),
        )

    def _prominence(self, found: pl.DataFrame, papers: int) -> sp.csr_array:
        return incidence(found.filter(pl.col("place") > _ONCE), (papers, len(self._ids)))

    def _with_agreement(self, found: pl.DataFrame) -> pl.DataFrame:
        """The share of each name's papers that get its concept, shrunk towards its type's."""
        named, assigned, place = pl.col("named"), pl.col("assigned"), pl.col("place")

        def counted(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
            counts = self._trials.group_by(*keys).agg(named.sum(), assigned.sum())
            rows = rows.drop("named", "assigned", strict=False)
            rows = rows.join(counts, on=keys, how="left", maintain_order="left")
            return rows.with_columns(named.fill_null(0), assigned.fill_null(0))

        def shrunk(expected: pl.Expr, weight: float) -> pl.Expr:
            return (assigned + weight * expected) / (named + weight)

        usual = (
            pl.when(pl.col("type").is_in(_VAGUE)).then(place.replace_strict(_PLACES, _OF_VAGUE))
            .when(pl.col("type").is_in(_BROAD)).then(place.replace_strict(_PLACES, _OF_BROAD))
            .otherwise(place.replace_strict(_PLACES, _USUAL))
        )  # fmt: skip
        rows = counted(found, "kind", "place").with_columns(agreement=shrunk(usual, _TYPE_WEIGHT))
        rows = counted(rows, "spelling", "place").with_columns(
            agreement=shrunk(pl.col("agreement"), _NAME_WEIGHT)
        )
        return counted(rows, "spelling").rename({"named": "trials"})
