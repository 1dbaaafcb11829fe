"""The sentences that a forecast's summary and its page share."""

import polars as pl

from foregraph.corpus.features.dated import count_until
from foregraph.corpus.formats.batch import KEYWORD, optional
from foregraph.corpus.store.keywords import KEYWORDS_FILE
from foregraph.links.data.history import History
from foregraph.links.ranking import filters
from foregraph.links.ranking.rate import Rate
from foregraph.links.ranking.sampling import is_large
from foregraph.links.ranking.survival import Ranking
from foregraph.tables.spelling import lookalike_notes, spelling_key


def counts(history: History) -> dict[str, int]:
    snapshot, corpus = history.present, history.corpus
    papers = {"papers": count_until(corpus.paper_day, snapshot.day)} if len(corpus.papers) else {}
    return papers | {
        "concepts": snapshot.size,
        "links": len(snapshot.links),
        "unlinked pairs": snapshot.unlinked_pairs,
    }


def share_from_text(history: History) -> float:
    key = "share from text", history.origin
    return history.memo.get(key, lambda: history.corpus.text_share(history.origin))


def text_share(history: History) -> str:
    if not (share := share_from_text(history)):
        return ""
    amount = f"{share:.0%}" if share >= 0.01 else "Under 1%"
    return f"{amount} of the mentions were found in titles and abstracts, not given by an indexer."


def left_out(generic: dict[str, list[str]], pairs: dict[str, int]) -> str:
    parts = [f"{kind} ({count:,})" for kind, count in pairs.items()]
    lines = [f"Pairs not listed: {'; '.join(parts)}."] if parts else []
    if parts := [f"{reason} ({len(names):,})" for reason, names in generic.items()]:
        lines.insert(0, f"Concepts not listed: {'; '.join(parts)}.")
    if generic or pairs.keys() & filters.DEFAULT:
        lines.append("--unfiltered turns the default filters off.")
    return " ".join(lines)


def expected_links(rate: Rate, horizons: dict[str, float]) -> str:
    horizon, steps = next(iter(horizons.items()))
    low, expected, high = rate.within(steps)
    return (
        f"About {expected:,.0f} new links are expected in all within {horizon} (80% interval "
        f"{low:,.0f} to {high:,.0f}); every probability rises or falls with that number."
    )


def _lookalikes(concepts: pl.DataFrame) -> list[str]:
    """Keywords become concepts anew at each import, so only their own file can merge them."""
    is_keyword = optional("origin").eq_missing(KEYWORD)
    has_keyword = is_keyword.any().over(spelling_key(concepts["name"]))
    merge = f"give them one concept in the corpus's {KEYWORDS_FILE}, and import it again"
    return [
        *lookalike_notes(concepts.filter(has_keyword)["name"], "the keywords", merge),
        *lookalike_notes(concepts.filter(~has_keyword)["name"], "the concepts"),
    ]


def list_notes(
    history: History, table: pl.DataFrame, ranking: Ranking | None, is_tested: bool
) -> list[str]:
    """What a reader should know of the list. Given pairs have no `ranking`."""
    corpus = history.corpus
    concepts = corpus.concepts.head(history.present.size)
    notes = list(history.memo.get(("lookalikes", history.origin), lambda: _lookalikes(concepts)))
    if history.min_papers > 1:
        notes.append(f"A new link counts once {history.min_papers} papers have made it.")
    if ranking and corpus.advice:
        notes.append(f"Vague headings cannot be told from topics. {corpus.advice}")
    is_screened = is_large(history.present)
    if ranking and (ranking.loses_much or is_screened):
        notes.append(
            f"Screening chose {ranking.shortlisted:,} pairs to be scored in full. By a weighted "
            f"sample of the rest, it missed about {ranking.share_missed:.0%} of the true top "
            f"{len(ranking.pairs):,}.{' --set shortlisted=N scores more.' * ranking.loses_much}"
        )
    if is_tested and is_screened:
        notes.append("On a graph of this size, the backtest's baselines rank a shortlist too.")
    if "linked_since" in table.columns:
        notes.append(
            f"{table['linked_since'].count():,} of the pairs are already linked, and have no "
            "probability."
        )
    if is_tested and not ranking:
        notes.append("The backtest is of every given source with every given target.")
    if table.is_empty():
        notes.append("No unlinked pair meets the conditions given.")
    return notes
