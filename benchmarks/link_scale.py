"""The default forecast on large simulated graphs, and a check of the loss that it states.

dense    65,000 concepts and 18 million dated edges
sparse   500,000 concepts and 3 million, whose pairs are too many to visit
loss     a sparse graph small enough to score every pair, forecast as if it were not
cut      a hundredth of the simulated field, backtested with and without its rows cut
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
from simulated_field import write_field

from foregraph import links
from foregraph.links.data.history import NO_LIMITS, Limits, read_history
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking.candidates import Candidates
from foregraph.links.ranking.survival import Predictor, probability

# concepts, edges, and how many concepts apart the ends of a short edge are
GRAPHS = {
    "dense": (65_000, 18_000_000, 650),
    "sparse": (500_000, 3_000_000, 20),
    "loss": (5_000, 30_000, 20),
}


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
    if cautions := record["summary"]["cautions"]:
        sys.exit(f"The backtest found fault with the forecast: {' '.join(cautions)}")


def check_loss(edges: Path) -> None:
    """Lists from pairs that are drawn at random, against the best of all by the same model."""
    history = replace(read_history(edges), limits=Limits(visits=0))
    model, snapshot = links.Hazard().fit(history), history.present
    candidates, predictor = Candidates.among(snapshot.adjacency), Predictor(model, history, 1)
    every = Pairs.of(*np.tri(snapshot.size, dtype=bool).nonzero())
    every = every[candidates.holds(every)]
    best = every[np.argsort(-probability(predictor.hazards(every), 1))]
    print(f"All {len(every):,} pairs were scored.")
    figures = []
    for top in (1000, 3000, 10_000):
        ranking = predictor.rank(candidates, top, 1)
        missed = top - int(ranking.pairs.isin(best[:top]).sum())
        found = {"scored": ranking.shortlisted, "stated": round(ranking.missed), "true": missed}
        figures.append({"top": top, **found})
    print(json.dumps({"missed": figures}))


def check_cut(folder: Path) -> None:
    """The limits keep a twelfth of the entries and a 25th of the papers, as in the whole field."""
    write_field(folder, share=0.01)
    history, figures = read_history(folder), {}
    cut = Limits(entries=2 * len(history.present.links) // 12, papers=2000)
    for name, limits in {"whole": NO_LIMITS, "cut": cut}.items():
        model = links.Hazard().fit(replace(read_history(folder), limits=limits))
        scores = links.forecast(folder, model=model).backtest.scores
        figures[name] = dict(scores.select("method", pl.col("average_precision").round(4)).rows())
    print(json.dumps({"average_precision": figures}))


def main(case: str, folder: Path) -> None:
    if case == "cut":
        return check_cut(folder)
    edges = folder / "edges.parquet"
    # In a process of its own, because a child's peak memory starts from its parent's.
    measure([sys.executable, __file__, case, "--write", edges])
    return check_loss(edges) if case == "loss" else forecast(edges, folder / "out")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", nargs="?", choices=[*GRAPHS, "cut"], default="dense")
    parser.add_argument("--write", type=Path, help="only write the edges, to this Parquet file")
    options = parser.parse_args()
    if options.write:
        write_edges(options.write, options.case)
    else:
        with tempfile.TemporaryDirectory() as name:
            main(options.case, Path(name))
