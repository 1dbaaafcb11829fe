"""One training step of MTL-Recurrent GCN on a graph of the paper's size, in CPU seconds.

The ratio is against a fused PyTorch version that leaves out all the work that ours does. From the
same weights, with dropout off, the two must give the same loss before and after an Adam update.
PyG Temporal's GConvLSTM, the ready-made layer, takes one step, and must give the same first loss.
"""

import json
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax
from harness import finish, in_turn, measure, peer_python

from foregraph.graph.product import SymmetricOperator
from foregraph.learn.graph_layers import chebyshev_basis
from foregraph.learn.training import make_step
from foregraph.links import MultiTaskRecurrentGcn

BATCH, BETA = 1024, 0.6


def starting_weights():
    model = MultiTaskRecurrentGcn(dropout=0)
    model.state = {"encoder": True, "structure": False}
    return model, model._initial(np.random.default_rng(0), 7)


def write_problem(path: Path) -> None:
    from paper_size import paper_sized_corpus

    from foregraph.links.data.history import read_history
    from foregraph.links.data.whole_graph import WholeGraph

    history, rng = read_history(paper_sized_corpus()), np.random.default_rng(0)
    graph = WholeGraph(history, None, True, 1, True, np.inf)
    operators = [graph.at(history.day(back))[0] for back in (2, 1, 0)]
    weights = jax.tree_util.tree_leaves_with_path(starting_weights()[1])
    lead, nodes = rng.integers(5, size=BATCH), len(operators[0].row_starts) - 1
    print(f"{nodes:,} nodes, {len(operators[0].values) // 2:,} edges")
    np.savez(
        path,
        values=[operator.values for operator in operators],
        columns=operators[0].columns,
        row_starts=operators[0].row_starts,
        features=rng.standard_normal((nodes, 32), np.float32),
        ends=rng.integers(history.present.size, size=2 * BATCH),
        lead=lead,
        **{".".join(part.key for part in name): value for name, value in weights},
    )


def our_steps(path: str) -> None:
    data, (model, params) = np.load(path), starting_weights()
    pattern = jax.device_put((data["columns"], data["row_starts"]))
    operators = [SymmetricOperator(jax.device_put(values), *pattern) for values in data["values"]]
    inputs = [(operator, chebyshev_basis(operator, data["features"], 3)) for operator in operators]
    labels = (data["lead"] < 4).astype(np.float32), data["lead"], np.zeros(BATCH), np.ones(BATCH)
    optimiser = optax.adam(0.001)
    step = make_step(partial(model.loss, BETA, False), optimiser)
    state, key, losses, seconds = optimiser.init(params), jax.random.key(0), [], []
    for _ in range(8):
        start = time.process_time()
        params, state, key, loss = jax.block_until_ready(
            step(params, state, (inputs, data["ends"], labels), key)
        )
        seconds.append(time.process_time() - start)
        losses.append(float(loss))
    print(json.dumps({"losses": losses[:2], "step_seconds": statistics.median(seconds[1:])}))


def main() -> None:
    python = peer_python(
        "torch",
        ["torch==2.13.0", "torch-geometric==2.8.1", "scipy"],
        ["--no-deps", "torch-geometric-temporal"],
    )
    peer = [python, Path(__file__).parent / "peers" / "torch_gcn_lstm.py"]
    with tempfile.TemporaryDirectory() as name:
        problem = Path(name) / "problem.npz"
        # In a process of its own, because a child's peak memory starts from its parent's.
        print(measure([sys.executable, __file__, "write", problem]).output, end="")
        commands = {"fused": [*peer, "fused"], "ours": [sys.executable, __file__, "ours"]}
        runs = in_turn(
            {side: partial(measure, [*command, problem], 1) for side, command in commands.items()}
        )
        runs |= in_turn({"pyg": partial(measure, [*peer, "pyg", problem], 1)}, repeats=1)
    for side in ("pyg", "fused"):
        losses = runs[side][0].reported["losses"]
        np.testing.assert_allclose(losses, runs["ours"][0].reported["losses"][: len(losses)], 1e-4)
    seconds = {side: [run.reported["step_seconds"] for run in each] for side, each in runs.items()}
    finish(
        seconds["fused"],
        seconds["ours"],
        pyg_seconds=round(seconds["pyg"][0], 1),
        pyg_ratio=round(seconds["pyg"][0] / statistics.median(seconds["ours"])),
        **{f"{side}_peak_gb": round(each[0].peak_gb, 2) for side, each in runs.items()},
    )


if __name__ == "__main__":
    if len(sys.argv) == 3:
        {"write": write_problem, "ours": our_steps}[sys.argv[1]](sys.argv[2])
    else:
        main()
