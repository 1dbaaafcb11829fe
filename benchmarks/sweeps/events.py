"""Event histories: a clinic, one long sequence, many short ones, and a wide table."""

from pathlib import Path

from sweeps import Job, Shape

MANY_TYPES, MANY_COVARIATES = 200, 100
WIDE = [f"x{number}" for number in range(MANY_COVARIATES)]


def clinic(folder: Path, patients: int) -> None:
    from foregraph import events

    visits, subjects = events.simulated_clinic(patients)
    visits.write_csv(folder / "events.csv")
    subjects.write_csv(folder / "subjects.csv")


def histories(folder: Path, sequences: int, each: float, types: int, covariates: int = 0) -> None:
    """Events a day apart on average. Sequences differ in pace, and each has a favourite type."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    values = rng.normal(size=(covariates, sequences)).round(3)
    pace = rng.gamma(4, 1 / 4, sequences) if sequences > 1 else np.ones(1)
    sequence = np.arange(sequences).repeat(rng.poisson(each * pace * np.exp(values[:1].sum(0) / 4)))
    popularity = 1 / np.arange(1, types + 1)
    kind = rng.choice(types, len(sequence), p=popularity / popularity.sum())
    kind = np.where(
        rng.random(len(kind)) < 0.3, rng.integers(types, size=sequences)[sequence], kind
    )
    time = rng.uniform(0, each, len(sequence))
    pl.DataFrame({"sequence": sequence, "time": time, "type": kind}).write_csv(
        folder / "events.csv"
    )
    subjects = {"sequence": range(sequences), "end": each, **dict(zip(WIDE, values, strict=False))}
    pl.DataFrame(subjects).write_csv(folder / "subjects.csv")


def one_long(folder: Path, events: int) -> None:
    histories(folder, 1, events, 3)


def many_short(folder: Path, sequences: int) -> None:
    histories(folder, sequences, 2, 3)


def wide(folder: Path, sequences: int) -> None:
    histories(folder, sequences, 8, MANY_TYPES, MANY_COVARIATES)


def job(verb: str, *inputs: str, **options: str | int | list[str]) -> Job:
    """A command on the subjects table, which writes to a folder named after it."""
    options["subjects"] = "subjects.csv"
    flags = (
        f"--{name.replace('_', '-')} {','.join(value) if isinstance(value, list) else value}"
        for name, value in options.items()
    )
    return Job(
        f"events {verb} {' '.join([*inputs, *flags])} --out {verb}",
        f"foregraph.events.{verb}(*{inputs!r}, **{options!r}).save({verb!r})",
    )


FIT = job("fit", "events.csv")
PATIENTS = {"covariates": ["age", "treatment"], "terminal": "death", "time_unit": "d"}
# Every network compiles afresh at each size, so those of `compare` are left to the fits to time.
COMPARE = Job(
    "events compare events.csv --subjects subjects.csv --model hawkes --terminal death "
    "--out compare",
    "foregraph.events.compare('events.csv', 'subjects.csv', models='hawkes', terminal='death')"
    ".save('compare')",
)
CLINIC_JOBS = [
    job("fit", "events.csv", **PATIENTS),
    job("score", "fit", "events.csv", grid="1w"),
    job("forecast", "fit", "events.csv", within="90d"),
    job("simulate", "fit"),
    COMPARE,
]
SHAPES = [
    Shape("clinic", "patients", 100, 400, clinic, CLINIC_JOBS),
    Shape("one long sequence", "events", 300, 10_000, one_long, [FIT]),
    Shape("many short sequences", "sequences", 300, 10_000, many_short, [FIT]),
    Shape(
        "200 types, 100 covariates",
        "sequences",
        20,
        100,
        wide,
        [job("fit", "events.csv", covariates=WIDE)],
    ),
]
