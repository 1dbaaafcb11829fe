"""BYM2 on 3,085 US counties' homicides, against the same model and priors in PyMC with nutpie.

Both sides start from arrays in memory. The peer is timed on sampling alone: two chains, one a core.
Ours is timed from the bare graph to every rate's mean and limits, loading compiled code included.
Two more ratios treat compiled code alike: counted on both sides, and on neither (our second fit).
The benchmark fails unless the chains converge and the means agree within Monte Carlo error.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import finish, in_turn, measure, peer_python, public_data

DRAWS = 2000  # of each chain, which gives the variances an effective sample size of about 400

# NumPy is imported only in child processes, because their peak memory starts from this one's.


def write(folder: Path) -> None:
    import numpy as np

    from foregraph.nodes import read_nodes

    files = (public_data("nodes", "homicide", f"{name}.csv.gz") for name in ("nodes", "edges"))
    data = read_nodes(*files, "count", exposure="exposure").data
    graph = {"starts": data.adjacency.indptr, "neighbours": data.adjacency.indices}
    np.savez(folder / "counts.npz", counts=data.target, exposure=data.exposure, **graph)


def ours(folder: Path) -> None:
    import numpy as np
    import scipy.sparse as sp

    from foregraph.nodes import BYM2, NodeData

    given = dict(np.load(folder / "counts.npz"))
    ones = np.ones(len(given["neighbours"]), np.float32)
    adjacency = sp.csr_array((ones, given["neighbours"], given["starts"]))
    seconds = {}
    for name in ("seconds", "again"):
        start = time.perf_counter()
        data = NodeData(adjacency=adjacency, target=given["counts"], exposure=given["exposure"])
        estimate = BYM2().fit(data).predict(data)
        limits = estimate.rate_interval(0.9)
        seconds[name] = time.perf_counter() - start
    np.savez(folder / "ours.npz", mean=estimate.rate, limits=limits)
    print(json.dumps(seconds))


def judge(folder: Path) -> None:
    """Differences between the rates, in posterior sds and in the peer's Monte Carlo errors."""
    import numpy as np

    peer, own = (np.load(folder / f"{side}.npz") for side in ("peer", "ours"))
    gaps = own["mean"] - peer["mean"]
    figures = {
        "mean_rms_in_sds": np.sqrt(np.mean((gaps / peer["sd"]) ** 2)),
        "mean_most_in_sds": np.abs(gaps / peer["sd"]).max(),
        "mean_rms_in_errors": np.sqrt(np.mean((gaps / peer["error"]) ** 2)),
        "mean_most_in_errors": np.abs(gaps / peer["error"]).max(),
        "limits_rms_in_sds": np.sqrt(np.mean(((own["limits"] - peer["limits"]) / peer["sd"]) ** 2)),
    }
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=DRAWS, help="of each chain")
    options = parser.parse_args()
    python = peer_python("pymc", ["pymc==5.28.5", "nutpie==0.16.8"])
    script = Path(__file__).parent / "peers" / "pymc_bym2.py"
    with tempfile.TemporaryDirectory() as name:
        folder, step = Path(name), [sys.executable, __file__, "step"]
        measure([*step, "write", folder])
        own = in_turn({"ours": partial(measure, [*step, "ours", folder], 2)})["ours"]
        theirs = [
            python,
            "-W",
            "ignore",
            script,
            folder / "counts.npz",
            folder / "peer.npz",
            options.draws,
        ]
        [peer] = in_turn({"PyMC": partial(measure, theirs, 2)}, repeats=1)["PyMC"]
        checks = measure([*step, "judge", folder]).reported
    chains = peer.reported
    if chains["r_hat"] > 1.05 or min(chains["least_ess"].values()) < 100:
        sys.exit(f"The chains have not converged. Give more --draws: {chains}")
    # Noise alone gives a root mean square of 1, and of 3,085 errors a largest of about 3.7.
    if checks["mean_rms_in_errors"] > 1.2 or checks["mean_most_in_errors"] > 5:
        sys.exit(f"The two sides disagree: {checks}")
    sampling = chains.pop("seconds")
    first, again = ([run.reported[name] for run in own] for name in ("seconds", "again"))
    finish(
        [sampling],
        first,
        ratio_with_compiled_code=round(
            (sampling + chains["compile_seconds"]) / statistics.median(first), 1
        ),
        ratio_without_compiled_code=round(sampling / statistics.median(again), 1),
        peak_gb={"peer": round(peer.peak_gb, 2), "ours": round(own[-1].peak_gb, 2)},
        draws=2 * options.draws,
        **chains,
        **checks,
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["step", name, folder]:
            {"write": write, "ours": ours, "judge": judge}[name](Path(folder))
        case _:
            main()
