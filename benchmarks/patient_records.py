"""One-year risks of 22 outcomes on a simulated record system, against a LightGBM model for each.

The outcomes are admission, death and the 20 diagnoses that most patients have. Both sides learn
from one set of patients, in MEDS, and forecast another from a year before its records end. Each is
timed from start to finish on two cores. Ours is the two commands with their default settings, so it
includes the other types' risks, the held-out checks, the drivers and both reports. The ratio is for
our second run; the first also compiles whatever is not cached yet.
Usage: patient_records.py [PATIENTS [CODES]]
"""

import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from harness import Measured, finish, measure, peer_python
from sklearn.metrics import roc_auc_score

CONDITIONS, MONTHS, MONTH = 60, 72, 30
CORES = 2
FIRST_DAY = date(2015, 1, 1)
END = FIRST_DAY + timedelta(MONTHS * MONTH)
ORIGIN = END - timedelta(365)
ADMISSION, DEATH, DIAGNOSES = "HOSPITAL_ADMISSION", "MEDS_DEATH", 20


def record_system(patients: int, codes: int, seed: int) -> pl.DataFrame:
    """Hidden chronic conditions accrue with age. They bring visits, codes, admission and death."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    onset = 0.004 / np.arange(1, CONDITIONS + 1) ** 0.7
    admitting, fatal = world.exponential(0.45, (2, CONDITIONS)) * (world.random(CONDITIONS) < 0.6)
    fatal = (admitting + 2 * fatal) / 2
    usual = 1 / np.arange(5, codes + 5)
    # A row for each condition, which has a few codes of its own, and a last row for no condition.
    by_cause = np.vstack(
        [world.dirichlet(np.full(codes, 8 / codes), CONDITIONS), usual / usual.sum()]
    )
    by_cause = (np.arange(CONDITIONS + 1)[:, None] + by_cause.cumsum(1)).ravel()
    names = pl.Series(
        [f"{('DX', 'RX', 'PX')[k % 3]}//{k // 30}.{k % 30 // 3}" for k in range(codes)]
    )

    age, male = rng.uniform(30, 88, patients), rng.random(patients) < 0.5
    frailty, kidney = rng.normal(0, 0.4, patients), rng.normal(0, 1, patients)
    entry = rng.integers(0, MONTHS - 24, patients) * (rng.random(patients) < 0.5)
    ageing = np.exp((age - 60) / 25 + frailty)[:, None]
    has = rng.random((patients, CONDITIONS)) < 60 * onset * ageing
    alive, lately, parts = np.ones(patients, bool), np.zeros(patients), []

    def record(who: np.ndarray, day: np.ndarray, code: object, value: object = None) -> None:
        rows = pl.DataFrame({"subject_id": who, "day": day})
        parts.append(
            rows.with_columns(code=pl.lit(code), numeric_value=pl.lit(value).cast(pl.Float32))
        )

    for month in range(MONTHS):
        has |= rng.random(has.shape) < onset * ageing
        kidney += 0.02 * has[:, 2] + rng.normal(0, 0.06, patients)
        years, present = age + month / 12, alive & (entry <= month)
        shared = frailty + 0.3 * np.maximum(kidney, 0) + 0.6 * (has[:, 0] & has[:, 1]) + lately
        death = -7.9 + 0.03 * (years - 60) + 0.04 * np.maximum(years - 75, 0) + 0.3 * male
        dies = (
            present
            & (entry < month)
            & (rng.random(patients) < np.exp(death + shared + has @ fatal))
        )
        admission = np.exp(-5.5 + 0.01 * (years - 60) + shared + has @ admitting)
        admitted = np.flatnonzero(present & ~dies & (rng.random(patients) < admission))
        count = rng.poisson(np.exp(frailty) * (0.1 + 0.05 * has.sum(1))) + (entry == month)
        who = np.r_[admitted, np.arange(patients).repeat(count * (present & ~dies))]
        day = month * MONTH + rng.integers(0, MONTH, len(who))
        visit = np.arange(len(who)).repeat(1 + rng.poisson(2.5, len(who)))
        weights = np.c_[has, np.full(patients, 1.5)].cumsum(1)[who[visit]]
        cause = (weights < rng.random((len(visit), 1)) * weights[:, -1:]).sum(1)
        code = np.searchsorted(by_cause, cause + rng.random(len(visit))) % codes
        record(who[visit], day[visit], names.gather(code))
        record(admitted, day[: len(admitted)], ADMISSION)
        tested = rng.random(len(who)) < 0.3
        creatinine = np.exp(0.25 * (kidney[who] + rng.normal(0, 0.3, len(who))))
        record(who[tested], day[tested], "LAB//2160-0", pl.Series(creatinine[tested]))
        record(np.flatnonzero(dies), month * MONTH + rng.integers(0, MONTH, dies.sum()), DEATH)
        alive, lately = alive & ~dies, 0.8 * lately
        lately[admitted] = 0.7
    record(np.arange(patients), (-365.25 * age).astype(int), "MEDS_BIRTH")
    record(
        np.arange(patients), np.zeros(patients, int), pl.Series(np.where(male, "SEX//M", "SEX//F"))
    )
    time = pl.lit(FIRST_DAY).cast(pl.Datetime("us")) + pl.duration(days="day")
    is_timed = ~pl.col("code").str.starts_with("SEX//")
    rows = pl.concat(parts).select(
        "subject_id", pl.when(is_timed).then(time).alias("time"), "code", "numeric_value"
    )
    return rows.unique(["subject_id", "time", "code"], keep="first").sort(
        "subject_id", "time", "code"
    )


def accuracy(records: pl.DataFrame, risks: pl.DataFrame, outcomes: list[str]) -> dict[str, float]:
    """Of admission and death, and the means over all outcomes."""
    later, rows = records.filter(pl.col("time") > ORIGIN), []
    for name in outcomes:
        happened = risks["sequence"].is_in(later.filter(code=name)["subject_id"].implode())
        risk = risks[f"risk_of_{name}"]
        ratio, brier = risk.sum() / happened.sum(), ((risk - happened) ** 2).mean()
        rows.append((roc_auc_score(happened, risk), ratio, abs(ratio - 1), brier))
    auc, ratio, error, brier = np.array(rows).T
    figures = {
        "mean_auc": auc.mean(),
        "mean_error_of_predicted_over_observed": error.mean(),
        "mean_brier": brier.mean(),
        "admission_auc": auc[0],
        "admission_predicted_over_observed": ratio[0],
        "death_auc": auc[1],
        "death_predicted_over_observed": ratio[1],
    }
    return {name: round(value, 4) for name, value in figures.items()}


def write_records(work: Path, patients: int, codes: int) -> tuple[pl.DataFrame, list[str]]:
    """Both sets. Returns the tested one, and the outcomes."""
    fitted, tested = (record_system(patients, codes, seed) for seed in (1, 2))
    fitted.write_parquet(work / "fitted.parquet")
    tested.write_parquet(work / "tested.parquet")
    diagnoses = fitted.filter(pl.col("code").str.starts_with("DX//"))
    counts = diagnoses.group_by("code").agg(pl.col("subject_id").n_unique())
    commonest = counts.sort("subject_id", "code", descending=True)["code"][:DIAGNOSES]
    return tested, [ADMISSION, DEATH, *commonest]


def ours(work: Path, outcomes: list[str]) -> list[Measured]:
    named = [word for name in outcomes for word in ("--outcome", name)]
    fit = "fit", "fitted.parquet", *named, "--out", "model"
    ahead = "forecast", "model", "tested.parquet", "--as-of", ORIGIN, "--out", "ahead"
    command, shared = (
        (sys.executable, "-m", "foregraph", "events"),
        ("--end", END, "--within", "365d"),
    )
    return [measure([*command, *job, *shared], CORES, work) for job in (fit, ahead)]


def main(patients: int = 20_000, codes: int = 1500) -> None:
    python = peer_python("lightgbm", ["lightgbm", "polars", "scipy"])
    script = Path(__file__).resolve().parent / "peers" / "boosted_records.py"
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        tested, outcomes = write_records(work, patients, codes)
        first = ours(work, outcomes)
        peer = measure([python, script, ORIGIN, *outcomes], CORES, work)
        fit, ahead = ours(work, outcomes)
        theirs = pl.read_csv(work / "peer.csv")
        own = pl.read_csv(work / "ahead" / "forecast.csv", infer_schema_length=None)
    own = own.filter(status="at risk")
    if set(own["sequence"]) != set(theirs["sequence"]):
        sys.exit("The two sides did not forecast the same patients.")
    finish(
        [peer.seconds],
        [fit.seconds + ahead.seconds],
        records=len(tested),
        our_fit_seconds=round(fit.seconds, 1),
        our_first_seconds=round(sum(run.seconds for run in first), 1),
        our_cpu_seconds=round(fit.cpu_seconds + ahead.cpu_seconds),
        peer_cpu_seconds=round(peer.cpu_seconds),
        our_peak_gb=round(max(fit.peak_gb, ahead.peak_gb), 1),
        ours=accuracy(tested, own, outcomes),
        peer=accuracy(tested, theirs, outcomes),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
