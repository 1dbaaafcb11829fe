"""Whole models on large simulated graphs: time, peak memory and skill on the hidden nodes.

products: Correct & Smooth on a graph of ogbn-products' size.
million: the default model on a million nodes, with a numeric target.
"""

import json
import resource
import sys
import time

import numpy as np
from planted import planted_graph

from foregraph.nodes import Auto, CorrectSmooth, Graph, NodeData
from foregraph.nodes.validation.estimate import skill


def products(rng):
    nodes, classes = 2_449_029, 47
    adjacency, truth = planted_graph(nodes, 61_859_140, classes, 0.3, rng)
    columns = {
        f"x{i}": rng.normal(0, 0.2, classes).astype("f4")[truth] + rng.standard_normal(nodes, "f4")
        for i in range(100)
    }
    target = np.where(rng.random(nodes) < 0.08, truth, np.nan)
    names = [str(number) for number in range(classes)]
    data = NodeData(adjacency=adjacency, target=target, classes=names, columns=columns)
    return CorrectSmooth(correct_alpha=0.9, smooth_alpha=0.5), data, truth


def million(rng):
    nodes = 1_000_000
    adjacency, groups = planted_graph(nodes, 10 * nodes, 1000, 0.8, rng)
    x = rng.standard_normal((10, nodes))
    around = Graph(adjacency).smooth(x[3], 0.8)
    truth = x[0] + x[1] * x[2] + around / around.std() + rng.standard_normal(1000)[groups]
    truth += rng.normal(0, 0.5, nodes)
    target = np.where(rng.random(nodes) < 0.3, truth, np.nan)
    columns = {f"x{i}": column for i, column in enumerate(x)}
    return Auto(), NodeData(adjacency=adjacency, target=target, columns=columns), truth


def main(case: str) -> None:
    model, data, truth = {"products": products, "million": million}[case](np.random.default_rng(0))
    start, cpu_start = time.perf_counter(), time.process_time()
    estimate, hidden = model.fit(data).predict(data), ~data.known
    figures = {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        "skill": skill(truth[hidden], estimate.value[hidden], classes=bool(data.classes)),
    }
    if not data.classes:
        lower, upper = estimate.interval()
        figures["coverage"] = ((lower <= truth) & (truth <= upper))[hidden].mean()
    print(json.dumps({"case": case} | {name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "million")
