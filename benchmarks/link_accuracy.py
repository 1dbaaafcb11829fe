"""The default forecast against the best baseline, at several cutoffs of four public data sets.

Each list is the top 100,000 of all unlinked pairs, generic concepts included, for the next year.
The best baseline is chosen at each cutoff, with hindsight.
"""

import argparse
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from harness import measure, peer_python, public_data
from link_forecast import PEER

from foregraph.learn.metrics import average_precision
from foregraph.links import Hazard
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import History, read_history
from foregraph.links.data.pairs import Pairs
from foregraph.links.models.baselines import baselines
from foregraph.links.ranking.candidates import Candidates, best_pairs
from foregraph.links.ranking.survival import Predictor, probability
from foregraph.tables.dates import day_number

CUTOFFS = {
    "drug-reviews": range(1999, 2003),
    "long-covid": range(2022, 2025),
    "tags-ask-ubuntu": range(2013, 2016),
    "ndc-substances": range(2012, 2016),
}
TOP = 100_000


def trees(name: str, cutoff: int, whole: History) -> Pairs:
    """The list of `link_forecast`'s peer."""
    python = peer_python("lightgbm", ["lightgbm", "polars", "scipy"])
    with tempfile.TemporaryDirectory() as folder:
        measure([python, PEER, public_data("links", name), cutoff, TOP, out := Path(folder, "out")])
        ends = pl.read_csv(out, infer_schema=False)
    # An id that our cleaning dropped becomes a pair that never links.
    numbers = np.column_stack([Concepts(whole.present).numbers(end) for end in ends])
    return Pairs.of(*np.where(np.isnan(numbers).any(axis=1), 0, numbers.T).astype(np.int32))


def row(name: str, cutoff: int, whole: History, with_trees: bool) -> tuple[list[str], list[float]]:
    """The table's cells, and the average precisions: ours, the best baseline's and the trees'."""
    past = whole.until(day_number(date(cutoff, 12, 31)))
    years = max(n for n in (1, 2, 3) if n <= past.span and cutoff + n <= CUTOFFS[name].stop)
    made = [whole.new_links(past.origin, past.origin, past.day(-n)) for n in (1, years)]
    soon, later = (Pairs(links.source, links.target) for links in made)
    candidates, predictor = (
        Candidates.among(past.present.adjacency),
        Predictor(Hazard().fit(past), past, years),
    )
    ranking = predictor.rank(candidates, TOP, 1)
    hits = ranking.pairs.isin(soon)
    rivals = {
        rival: average_precision(best_pairs(scores, candidates, TOP)[0].isin(soon), len(soon))
        for rival, scores in baselines(past.present).items()
    }
    ours, rival = average_precision(hits, len(soon)), max(rivals, key=rivals.get)
    ratios = [
        probability(ranking.hazards[:10_000], n).sum() / ranking.pairs[:10_000].isin(truth).sum()
        for n, truth in ((1, soon), (years, later))
    ]
    low, _, high = predictor.rate.within(1)
    precisions = [ours, rivals[rival]]
    if with_trees:
        precisions.append(average_precision(trees(name, cutoff, whole).isin(soon), len(soon)))
    return [
        f"{name}, {cutoff}",
        f"{ours:.4f}",
        f"{rivals[rival]:.4f} `{rival}`",
        f"{ours / rivals[rival]:.2f}",
        f"{hits[:1000].mean():.2f}",
        f"{ratios[0]:.2f}",
        f"{ratios[1]:.2f} ({years}y)" if years > 1 else "",
        "yes" if low <= len(soon) <= high else "no",
        *(f"{value:.4f} trees" for value in precisions[2:]),
    ], precisions


def shortlist_loss() -> None:
    """Against a ranking that scores every pair in full."""
    past = read_history(public_data("links", "drug-reviews"), as_of=2002)
    model, candidates = Hazard().fit(past), Candidates.among(past.present.adjacency)
    predictor = Predictor(model, past, 1)

    def exact(rows, width):
        pairs = Pairs.of(np.repeat(rows, width), np.tile(np.arange(width), len(rows)))
        return predictor.hazards(pairs).reshape(len(rows), width)

    truth, _ = best_pairs(exact, candidates, TOP)
    for top in (100, 1000, 10_000, TOP):
        ranking = predictor.rank(candidates, top, 1)
        print(
            f"top {top:,}: {(~truth[:top].isin(ranking.pairs)).sum():,} lost, "
            f"{ranking.missed:,.0f} estimated"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=list(CUTOFFS), help=", ".join(CUTOFFS))
    parser.add_argument("--trees", action="store_true", help="also score the strong trees")
    parser.add_argument("--shortlist", action="store_true", help="only measure what it loses")
    asked = parser.parse_args()
    if asked.shortlist:
        shortlist_loss()
        return
    for name in asked.data:
        whole, found = read_history(public_data("links", name)), []
        for cutoff in CUTOFFS[name]:
            cells, precisions = row(name, cutoff, whole, asked.trees)
            print("|", " | ".join(cells), "|", flush=True)
            found.append(precisions)
        ours, *rivals = np.mean(found, axis=0)
        beside = " | ".join(f"{rival:.4f} | {ours / rival:.2f}" for rival in rivals)
        print(f"| {name}, mean | {ours:.4f} | {beside} |", flush=True)


if __name__ == "__main__":
    main()
