"""The accuracy figures of docs/ranking.md: 30 members of a class are given, and the rest sought."""

import numpy as np
from harness import public_data
from sklearn.metrics import average_precision_score

from foregraph import nodes
from foregraph.nodes.models.diffusion import Diffusion, Graphs, tune

SEEDS, DRAWS, LEAST_MEMBERS = 30, 3, 90


def precisions(name):
    files = (public_data("nodes", name, file) for file in ("nodes.csv.gz", "edges.csv.gz"))
    data = nodes.read_nodes(*files, "label", classes=True).data
    graphs, rng = Graphs(data.adjacency), np.random.default_rng(0)
    degree = np.maximum(data.adjacency.sum(axis=1), 1)
    for number, label in enumerate(data.classes):
        is_member = data.target == number
        if is_member.sum() < LEAST_MEMBERS or (name, label) == ("yeast", "U"):  # uncharacterised
            continue
        for _ in range(DRAWS):
            seeds = rng.choice(np.flatnonzero(is_member), SEEDS, replace=False)
            marks = np.isin(np.arange(len(data)), seeds)
            scores = {
                "seed neighbours": data.adjacency @ marks,
                "PageRank": nodes.Graph(data.adjacency).smooth(1.0 * marks, 0.85, "column"),
                "symmetric walk": Diffusion(0.5).spread(graphs, marks[:, None])[:, 0],
                "degree": degree,
                "ours": tune(graphs, seeds, None, rng).chosen.scores(graphs, seeds),
            }
            yield {
                m: average_precision_score(is_member[~marks], s[~marks]) for m, s in scores.items()
            }


if __name__ == "__main__":
    for name in ("yeast", "cora", "citeseer"):
        rows = list(precisions(name))
        print(
            name, {m: round(float(np.mean([r[m] for r in rows])), 3) for m in rows[0]}, flush=True
        )
