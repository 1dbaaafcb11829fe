"""The default forecast on large simulated graphs, and a check of the loss that it states.

dense    65,000 concepts and 18 million dated edges
sparse   500,000 concepts and 3 million, whose pairs are too many to visit
loss     a sparse graph small enough to score every pair, forecast as if it were not
"""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from harness import measure

# concepts, edges, and how many concepts apart the ends of a short edge are
GRAPHS = {
    "dense": (65_000, 18_000_000, 650),
    "sparse": (500_000, 3_000_000, 20),
    "loss": (5_000, 30_000, 20),
}
TOP = 1000


def write_edges(path: str | Path, case: str = "dense") -> None:
    """Concepts of uneven popularity on a ring; most edges are short, and output grows."""
    (concepts, edges, reach), rng = GRAPHS[case], np.random.default_rng(0)
    popularity = rng.lognormal(0, 1, concepts).cumsum()
    place, is_short = rng.random(edges), rng.random(edges) < 0.8
    near = (place + rng.laplace(0, reach / concepts, edges)) % 1
    other = np.where(is_short, near, rng.random(edges))
    source, target = (np.searchsorted(popularity, end * popularity[-1]) for end in (place, other))
    growth = 1.08 ** np.arange(15)
    years = 2005 + rng.choice(len(growth), edges, p=growth / growth.sum())
    pl.DataFrame({"source": source, "target": target, "time": years}).write_parquet(path)


def forecast(edges: Path, out: Path) -> None:
    run = measure([sys.executable, "-m", "foregraph", "links", "forecast", edges, "--out", out])
    record = json.loads((out / "run.json").read_text())
    figures = {key: record["summary"][key] for key in ("concepts", "unlinked pairs", "shortlist")}
    used = {"seconds": round(run.seconds), "peak_gb": round(run.peak_gb, 1)}
    print(run.output, json.dumps(used | figures | record["timings"]), sep="\n")


def check_loss(edges: Path) -> None:
    """Shortlists drawn from the walks, against the best of all pairs by the same model.

    The shortest is two pairs a concept, as in the sparse case.
    """
    from foregraph.links import Hazard
    from foregraph.links.data.history import Limits, read_history
    from foregraph.links.data.pairs import Pairs
    from foregraph.links.ranking.candidates import Candidates
    from foregraph.links.ranking.sampling import screened
    from foregraph.links.ranking.survival import estimate_missed

    history = replace(read_history(edges), limits=Limits(visits=1))
    model, snapshot = Hazard().fit(history), history.present
    candidates, every = (
        Candidates.among(snapshot.adjacency),
        Pairs.of(*np.tri(snapshot.size).nonzero()),
    )
    every = every[candidates.holds(every)]
    best = every[np.argsort(-model.log_odds(snapshot, every)[:, 0])[:TOP]]
    figures = {}
    for size in (2 * snapshot.size, 8 * snapshot.size, 32 * snapshot.size):
        stated, true = [], []
        for seed in range(5):
            sample = screened(snapshot, candidates, size, seed)
            listed = np.argsort(-model.log_odds(snapshot, sample.pairs)[:, 0])[:TOP]
            stated.append(round(estimate_missed(sample.chance[listed], TOP)))
            true.append(TOP - int(sample.pairs[listed].isin(best).sum()))
        figures[size] = {"stated": stated, "true": true}
    print(json.dumps({"pairs": len(every), "top": TOP, "missed_by_shortlist": figures}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", nargs="?", choices=GRAPHS, default="dense")
    parser.add_argument("--write", type=Path, help="only write the edges, to this Parquet file")
    options = parser.parse_args()
    if options.write:
        sys.exit(write_edges(options.write, options.case))
    with tempfile.TemporaryDirectory() as name:
        file = Path(name) / "edges.parquet"
        # In a process of its own, because a child's peak memory starts from its parent's.
        measure([sys.executable, __file__, options.case, "--write", file])
        check_loss(file) if options.case == "loss" else forecast(file, Path(name) / "out")
