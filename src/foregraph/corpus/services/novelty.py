"""Whether a pair that is new to a corpus is also new to PubMed."""

import re
from datetime import date
from functools import cache

import polars as pl

from foregraph.corpus.corpus import Corpus
from foregraph.corpus.formats.batch import CODE, MESH
from foregraph.corpus.services.pubmed import FIRST_DAY, Period, PubMed
from foregraph.errors import check_range
from foregraph.run import log

MAX_PAIRS = 10_000


def count_elsewhere(corpus: Corpus, pairs: pl.DataFrame, as_of: date) -> pl.Series:
    """For each pair, the PubMed records up to `as_of`, outside the corpus, with both concepts.

    `pairs` has source, target, source_name and target_name. A record has a concept if it has that
    heading or substance, or the name in its title or abstract. The count is null where a concept
    has no name, or one that PubMed does not know. Past 9,999 records, only the corpus's papers
    among the first 9,999 are subtracted.
    """
    check_range("The number of pairs to check in PubMed", len(pairs), 0, MAX_PAIRS)
    ids = corpus.scan("papers").select(pl.col("^(id|pmid)$")).collect()
    own = {pmid for column in ids for pmid in column}
    period = Period("pdat", FIRST_DAY, as_of)
    with PubMed() as pubmed:

        @cache
        def is_known(term: str) -> bool:
            return pubmed.search(term, limit=0).count > 0

        def count(first: str | None, second: str | None) -> int | None:
            if first is None or second is None:
                return None
            found = pubmed.search(f"{first} AND {second}", period)
            # PubMed drops phrases that it does not know, and would count the other concept alone.
            if (found.ignored or found.unquoted) and not (is_known(first) and is_known(second)):
                return None
            return found.count - len(own.intersection(found.ids))

        counts: list[int | None] = []
        for pair in pairs.iter_rows(named=True):
            log.info(f"Checking novelty in PubMed: {len(counts):,} of {len(pairs):,} pairs")
            counts.append(count(*(_term(pair[e], pair[f"{e}_name"]) for e in ("source", "target"))))
    return pl.Series("elsewhere", counts, pl.Int64)


def _term(concept: str, name: str | None) -> str | None:
    """A search for one concept, in which its name is only ever a quoted phrase."""
    name = name or concept
    phrase = " ".join(re.sub(r"[^\w,.'+/-]", " ", name).split())
    if re.match(CODE, name) or not re.search(r"\w", phrase):
        return None
    # A heading from MEDLINE text has its name for an id.
    is_heading = concept == name or re.match(rf"{MESH}|[CD]\d{{6}}$|D\d{{9}}$", concept)
    # Unless its words must be adjacent, a phrase that PubMed does not know is taken apart.
    in_text = "tiab:~0" if " " in phrase else "tiab"
    fields = ["mh:noexp", "nm", in_text] if is_heading else [in_text]
    return "(" + " OR ".join(f'"{phrase}"[{field}]' for field in fields) + ")"
