"""Label propagation and Correct & Smooth against PyTorch Geometric's, on a simulated graph.

Both sides start from a CSR matrix in memory and are timed on the propagation alone; memory is the
whole process's peak. PyG runs a fixed number of sweeps. We run to a tolerance, and the benchmark
fails unless our answer is at least as converged as PyG's. PyG runs once as its manual shows,
and then in a leaner way, and the ratios are against whichever was faster.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import finish, in_turn, measure, peer_python

CLASSES, ALPHA, SMOOTH_ALPHA, SWEEPS = 16, 0.9, 0.8, 25
TASKS = ("labels", "correct-smooth")

# NumPy is imported only in child processes, because their peak memory starts from this one's.


def simulate(folder: Path, nodes: int) -> None:
    import numpy as np
    from planted import planted_graph
    from scipy.special import softmax

    rng = np.random.default_rng(0)
    adjacency, classes = planted_graph(nodes, 10 * nodes, CLASSES, 0.7, rng)
    logits = rng.standard_normal((nodes, CLASSES), np.float32)
    logits[np.arange(nodes), classes] += 1.5
    arrays = {"starts": adjacency.indptr, "neighbours": adjacency.indices, "classes": classes}
    arrays |= {"known": rng.random(nodes) < 0.1, "base": softmax(logits, axis=1)}
    np.savez(folder / "graph.npz", **arrays)


def _load(folder: Path):
    import numpy as np
    import scipy.sparse as sp

    from foregraph.nodes import Graph

    data = np.load(folder / "graph.npz")
    neighbours, known = data["neighbours"], data["known"]
    adjacency = sp.csr_array((np.ones(len(neighbours), np.float32), neighbours, data["starts"]))
    return data, Graph(adjacency), known, np.eye(CLASSES, dtype=np.float32)[data["classes"][known]]


def ours(folder: Path, task: str) -> None:
    import numpy as np

    from foregraph.nodes.data.graph import correct

    data, graph, known, labels = _load(folder)
    seconds = 0.0
    if task == "correct-smooth":
        values, start = data["base"], time.perf_counter()
        values = correct(graph, values, labels, known, ALPHA)
        seconds += time.perf_counter() - start
        np.save(folder / "ours-corrected.npy", values)
    else:
        values = np.zeros((len(known), CLASSES), np.float32)
    start = time.perf_counter()
    values[known] = labels
    graph.smooth(values, ALPHA if task == "labels" else SMOOTH_ALPHA, overwrite=True)
    seconds += time.perf_counter() - start
    np.save(folder / f"ours-{task}.npy", values)
    print(json.dumps({"seconds": seconds}))


def judge(folder: Path) -> None:
    """Label propagation's residual, by SciPy, and the error of C&S's first step.

    PyG clamps the second step to [0, 1] at every sweep, so there only the classes are compared.
    """
    import numpy as np

    from foregraph.nodes.data.graph import correct

    data, graph, known, labels = _load(folder)
    source = np.zeros((len(known), CLASSES))
    source[known] = (1 - ALPHA) * labels
    exact, figures, answers = (
        correct(graph, data["base"].astype(float), labels, known, ALPHA),
        {},
        [],
    )
    for side in ("peer", "ours"):
        x, smoothed, corrected = (
            np.load(folder / f"{side}-{n}.npy") for n in (*TASKS, "corrected")
        )
        residual = source - x + ALPHA * (graph.normalised @ x)
        figures[f"{side}_residual"] = np.linalg.norm(residual) / np.linalg.norm(source)
        figures[f"{side}_cs_error"] = np.linalg.norm(corrected - exact) / np.linalg.norm(exact)
        answers.append([x.argmax(axis=1), smoothed.argmax(axis=1)])
    figures["same_class"] = np.equal(*answers).mean(axis=1).min()
    print(json.dumps({name: float(f"{value:.4g}") for name, value in figures.items()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cores", type=int, default=None)
    options = parser.parse_args()
    python = peer_python("torch", ["torch==2.13.0", "numpy"], ["torch-geometric==2.8.1"])
    peer = Path(__file__).parent / "peers" / "pyg_propagation.py"
    with tempfile.TemporaryDirectory() as folder:
        step = [sys.executable, __file__, "step"]
        measure([*step, "simulate", folder, options.nodes])
        usual, sides = {}, {}
        for task in TASKS:
            theirs = [python, peer, folder, task, ALPHA, SMOOTH_ALPHA, SWEEPS]
            usual[f"PyG {task}"] = partial(measure, [*theirs, "usual"], options.cores)
            sides[f"lean PyG {task}"] = partial(measure, [*theirs, "lean"], options.cores)
            sides[f"ours {task}"] = partial(measure, [*step, "ours", folder, task], options.cores)
        runs = in_turn(usual, 1) | in_turn(sides, options.repeats)
        checks = measure([*step, "judge", folder]).reported
    if any(checks[f"ours_{name}"] > checks[f"peer_{name}"] for name in ("residual", "cs_error")):
        sys.exit(f"Our answer is the less converged: {checks}")
    if checks["same_class"] < 0.99:
        sys.exit(f"The two sides disagree: {checks}")
    seconds = {name: [run.reported["seconds"] for run in each] for name, each in runs.items()}
    medians = {name: round(statistics.median(each), 2) for name, each in seconds.items()}
    fastest = {task: min(f"PyG {task}", f"lean PyG {task}", key=medians.get) for task in TASKS}
    finish(
        seconds[fastest["labels"]],
        seconds["ours labels"],
        correct_smooth_ratio=round(medians[fastest[TASKS[1]]] / medians["ours correct-smooth"], 2),
        seconds=medians,
        peak_gb={name: round(max(run.peak_gb for run in each), 2) for name, each in runs.items()},
        **checks,
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["step", "simulate", folder, nodes]:
            simulate(Path(folder), int(nodes))
        case ["step", "ours", folder, task]:
            ours(Path(folder), task)
        case ["step", "judge", folder]:
            judge(Path(folder))
        case _:
            main()
