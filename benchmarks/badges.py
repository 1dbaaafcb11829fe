"""Stack Overflow's badges and EasyTPP, as the benchmarks of event models use them."""

import math
from pathlib import Path

import numpy as np
import polars as pl
from harness import peer_python, public_data

from foregraph import events
from foregraph.events.process.likelihood import score_histories

PEER = Path(__file__).parent / "peers" / "easytpp_train.py"
TEST_FOLD = 0
TRAINING, VALIDATION, TEST = range(3)
_ONE_VALIDATED_IN = 25


def easytpp() -> Path:
    return peer_python(
        "torch",
        ["torch==2.13.0", "numpy"],
        ["--no-deps", "easy-tpp==0.3.0", "PyYAML", "omegaconf", "antlr4-python3-runtime==4.9.3"],
    )


def write_badges(folder: str) -> Path:
    """The arrays that both sides read: each badge's type, and the days since its user's first.

    There are no dates, which our default would learn from and the peer cannot.
    """
    rows = pl.read_csv(public_data("events", "stackoverflow", "events.csv.gz"))
    sequence = pl.col("sequence").rank("dense")
    rows = rows.sort("sequence", "time").select(
        sequence=sequence,
        time=(pl.col("time") - pl.col("time").min().over("sequence")) / 86400,
        type=pl.col("type").rank("dense") - 1,
        part=pl.when(fold=TEST_FOLD)
        .then(TEST)
        .when(sequence % _ONE_VALIDATED_IN == 0)
        .then(VALIDATION)
        .otherwise(TRAINING),
    )
    path = Path(folder, "badges.npz")
    np.savez(path, **rows.to_dict())
    return path


def histories(path: str, part: int) -> events.Histories:
    return events.read_histories(pl.DataFrame(dict(np.load(path))).filter(part=part).drop("part"))


def log_likelihood(model: events.EventModel, held: events.Histories) -> float:
    """For each event after a sequence's first, as the peer gives it."""
    return float(score_histories(model, held).log_likelihood / held.scored.sum())


def in_months(per_day: float) -> float:
    """A log-likelihood in the unit of the published ones, 30 days."""
    return round(per_day + math.log(30), 3)
