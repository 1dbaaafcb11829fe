"""A simulated clinic, for the demo and for trying things out."""

from pathlib import Path

import numpy as np
import polars as pl

from foregraph.events.data.encoding import Encoding, Term
from foregraph.events.models.classical.hawkes import Hawkes
from foregraph.events.simulating import simulate
from foregraph.files import output_folder
from foregraph.report.result import run_file
from foregraph.run import RunRecord
from foregraph.tables.write import write_csv

COVARIATES = ["age", "treatment"]
_TYPES = ["infection", "heart failure", "admission", "death"]
_YEARLY_RATES = [0.7, 0.3, 0.15, 0.03]
# A row for each type: how many of it one event of each type sets off.
_EXCITATION = [[0.3, 0, 0.15, 0], [0.05, 0.35, 0, 0], [0.2, 0.45, 0.05, 0], [0, 0.03, 0.06, 0]]
# Log rate ratios, for ten years of age and for the drug.
_EFFECTS = [[0.1, 0.5, 0.2, 0.7], [-0.8, 0, 0, 0]]


def simulated_clinic(patients: int = 800, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Events and subjects, in days. A drug prevents infections, and illness leads to admission."""
    rng = np.random.default_rng(seed)
    subjects = pl.DataFrame(
        {
            "sequence": [f"P{number + 1:04}" for number in range(patients)],
            "end": rng.integers(180, 1460, patients),
            "age": rng.normal(68, 10, patients).round().astype(int),
            "treatment": rng.choice(["control", "drug"], patients),
        }
    )
    encoding = Encoding(
        _TYPES,
        terminal=["death"],
        levels={"age": None, "treatment": ["control", "drug"]},
        terms=[Term("age", centre=68, scale=10), Term("treatment", "drug")],
        unit="d",
    )
    truth = Hawkes().with_parameters(
        rate=np.divide(_YEARLY_RATES, 365), excitation=_EXCITATION, decay=1 / 30
    )
    truth.state |= {"encoding": encoding.to_state(), "effects": np.array(_EFFECTS)}
    drawn = simulate(truth, subjects, seed=seed)
    return (
        drawn.table.with_columns(pl.col("time").ceil().cast(int)).unique(maintain_order=True),
        drawn.subjects.drop("start").with_columns(pl.col("end").ceil().cast(int), subjects["age"]),
    )


def save_clinic(out: Path, seed: int) -> tuple[Path, Path]:
    """Write the clinic's two tables to a folder, and return their paths."""
    names = "events.csv", "subjects.csv"
    with output_folder(out, run_file(RunRecord("demo events", seed))) as folder:
        for table, name in zip(simulated_clinic(seed=seed), names, strict=True):
            write_csv(table, folder / name)
    return out / names[0], out / names[1]
