"""Event histories: a clinic, MEDS, start-stop rows, and tables that are long, many or wide."""

from functools import partial
from pathlib import Path

from sweeps import Job, Shape

MANY_TYPES, MANY_COVARIATES = 200, 100
WIDE = [f"x{number}" for number in range(MANY_COVARIATES)]
_FLAGS = {"models": "model", "outcomes": "outcome"}  # which the command repeats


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


def meds(folder: Path, patients: int) -> None:
    """A record system of 4,000 codes, in four shards."""
    import polars as pl
    from patient_records import record_system

    (folder / "meds" / "data").mkdir(parents=True)
    records = record_system(patients, 4000, seed=3)
    for (shard,), rows in records.group_by(pl.col("subject_id") % 4):
        rows.write_parquet(folder / "meds" / "data" / f"{shard}.parquet")


def trial(folder: Path, patients: int) -> None:
    """Relapses in two arms at 20 centres. A row ends at each visit, where a marker is measured."""
    import numpy as np
    import polars as pl

    rng, shape = np.random.default_rng(0), (patients, 8)
    treated, frailty = rng.random((patients, 1)) < 0.5, rng.gamma(2, 1 / 2, (patients, 1))
    marker, planned = rng.normal(0, 0.4, shape).cumsum(1), rng.integers(60, 180, shape)
    relapse = np.ceil(rng.exponential(500, shape) / frailty / np.exp(0.4 * marker - 0.5 * treated))
    length = np.minimum(planned, relapse).astype(int)
    columns = {
        "sequence": np.arange(patients)[:, None],
        "start": length.cumsum(1) - length,
        "stop": length.cumsum(1),
        "event": (relapse <= planned).astype(int),
        "arm": np.where(treated, "drug", "placebo"),
        "centre": np.char.add("C", rng.integers(20, size=(patients, 1)).astype(str)),
        "marker": marker.round(2),
    }
    is_followed = np.arange(shape[1]) <= rng.integers(2, shape[1], (patients, 1))
    rows = {name: np.broadcast_to(values, shape)[is_followed] for name, values in columns.items()}
    pl.DataFrame(rows).write_csv(folder / "rows.csv")


def job(verb: str, *inputs: str, **options: str | int | list[str]) -> Job:
    """A command that writes to a folder named after it."""
    flags = (
        f"--{_FLAGS.get(name, name).replace('_', '-')} "
        f"{','.join(value) if isinstance(value, list) else value}"
        for name, value in options.items()
    )
    return Job(
        f"events {verb} {' '.join([*inputs, *flags])} --out {verb}",
        f"foregraph.events.{verb}(*{inputs!r}, **{options!r}).save({verb!r})",
    )


on_subjects = partial(job, subjects="subjects.csv")
FIT = on_subjects("fit", "events.csv")
PATIENTS = {"covariates": ["age", "treatment"], "terminal": "death", "time_unit": "d"}
CLINIC_JOBS = [
    on_subjects("fit", "events.csv", **PATIENTS),
    on_subjects("score", "fit", "events.csv", grid="1w"),
    on_subjects("forecast", "fit", "events.csv", within="90d"),
    on_subjects("validate", "fit", "events.csv", within="1y"),
    on_subjects("simulate", "fit"),
    # Every network compiles afresh at each size, so those of `compare` are left to the fits.
    on_subjects("compare", "events.csv", models="hawkes", **PATIENTS),
]
RECORDS = {"end": "2020-11-30", "within": "1y"}
MEDS_JOBS = [
    job("fit", "meds", outcomes="HOSPITAL_ADMISSION", **RECORDS),
    job("forecast", "fit", "meds", **RECORDS),
]
COX = {"model": "andersen-gill", "covariates": ["arm", "marker", "centre"]}
TRIAL_JOBS = [
    job("fit", "rows.csv", **COX, by="arm", time_unit="d"),
    job("validate", "fit", "rows.csv", within="180d"),
]
WIDE_FIT = on_subjects("fit", "events.csv", covariates=WIDE)
SHAPES = [
    Shape("clinic", "patients", 100, 400, clinic, CLINIC_JOBS),
    Shape("meds", "patients", 100, 300, meds, MEDS_JOBS),
    Shape("start-stop", "patients", 200, 2000, trial, TRIAL_JOBS),
    Shape("one long sequence", "events", 300, 3000, one_long, [FIT]),
    Shape("many short sequences", "sequences", 300, 5000, many_short, [FIT]),
    Shape("200 types, 100 covariates", "sequences", 20, 100, wide, [WIDE_FIT]),
]
